//! The times of a session's runs and kernels, in Chrome's trace format with ONNX Runtime's event names.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use sardonyx_tensor::{Result, err};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::Step;

pub struct Trace {
    pub started: SystemTime,
    pub origin: Instant,
    is_on: AtomicBool,
    /// A channel, so that no run waits for a lock that another run holds.
    sender: Sender<Event>,
    receiver: Mutex<Receiver<Event>>,
}

#[derive(Serialize)]
struct Event {
    cat: &'static str,
    name: String,
    ph: &'static str,
    /// In microseconds, as is `dur`.
    ts: u128,
    dur: u128,
    args: Json,
    pid: u32,
    tid: u32,
}

static NEXT_THREAD: AtomicU32 = AtomicU32::new(1);

thread_local! {
    static THREAD: u32 = NEXT_THREAD.fetch_add(1, Ordering::Relaxed);
}

impl Trace {
    pub fn new() -> Self {
        let (sender, receiver) = channel();
        Self {
            started: SystemTime::now(),
            origin: Instant::now(),
            is_on: true.into(),
            sender,
            receiver: receiver.into(),
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    /// Records something that began at `start` and has just ended, with the kernels that it ran.
    pub fn record(&self, name: &str, start: Instant, steps: &[Step]) {
        let mut begin = start.duration_since(self.origin);
        self.add("Session", name.into(), begin, start.elapsed(), json!({}));
        for Step { kernel, node, shapes, time, flops, bytes, .. } in steps {
            let args = json!({
                "op_name": kernel, "shapes": shapes, "flops": flops, "bytes": bytes, "provider": "CPUExecutionProvider",
            });
            self.add("Node", format!("{node}_kernel_time"), begin, *time, args);
            begin += *time;
        }
    }

    fn add(&self, cat: &'static str, name: String, begin: Duration, time: Duration, args: Json) {
        // Rounding both ends keeps neighbours from overlapping.
        let (ts, end) = (begin.as_micros(), (begin + time).as_micros());
        let (pid, tid) = (std::process::id(), THREAD.with(|&thread| thread));
        _ = self.sender.send(Event { cat, name, ph: "X", ts, dur: end - ts, args, pid, tid });
    }

    /// Ends the trace, and writes it to the first of `STEM.json`, `STEM_1.json` and so on that does not exist.
    pub fn finish(&self, stem: &Path) -> Result<PathBuf> {
        let mut number = 0;
        loop {
            let mut path = stem.as_os_str().to_owned();
            path.push(if number == 0 { ".json".into() } else { format!("_{number}.json") });
            let path = PathBuf::from(path);
            let write = |file| self.write(file).inspect_err(|_| _ = fs::remove_file(&path));
            match File::create_new(&path).and_then(write) {
                Ok(()) => return Ok(path),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(err!(Io, "cannot write {}: {error}", path.display())),
            }
        }
    }

    fn write(&self, file: File) -> io::Result<()> {
        self.is_on.store(false, Ordering::Relaxed);
        let events: Vec<_> =
            self.receiver.lock().unwrap_or_else(PoisonError::into_inner).try_iter().collect();
        let mut writer = BufWriter::new(file);
        serde_json::to_writer(&mut writer, &events)?;
        writer.flush()
    }
}
