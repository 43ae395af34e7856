//! `OrtLogger`, and the bridge from the `log` crate, through which the library reports.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_void};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use log::{Level, LevelFilter, Log, Metadata, Record};
use ort_sys::OrtLoggingFunction;
use ort_sys::OrtLoggingLevel::{self, *};

use crate::abi::{Code, OutCode, c_string};
use crate::environment;
use crate::status::{Result, status};

/// A caller's logging function, and the pointer that it wants back.
#[derive(Clone, Copy)]
pub struct Callback(pub OrtLoggingFunction, pub *mut c_void);

// SAFETY: ONNX Runtime calls such a function from any thread too.
unsafe impl Send for Callback {}
// SAFETY: as above.
unsafe impl Sync for Callback {}

pub struct Logger {
    /// Without one, messages go to standard error.
    pub callback: Option<Callback>,
    pub id: CString,
    severity: AtomicI32,
}

handle!(Logger, OrtLogger);

thread_local! {
    /// The logger of the session that this thread is building.
    static CURRENT: RefCell<Option<Arc<Logger>>> = const { RefCell::new(None) };
}

pub fn severity(Code(number): Code) -> Result<OrtLoggingLevel> {
    let all = [
        ORT_LOGGING_LEVEL_VERBOSE,
        ORT_LOGGING_LEVEL_INFO,
        ORT_LOGGING_LEVEL_WARNING,
        ORT_LOGGING_LEVEL_ERROR,
        ORT_LOGGING_LEVEL_FATAL,
    ];
    all.into_iter()
        .find(|&level| level as i32 == number)
        .ok_or_else(|| status!(INVALID_ARGUMENT, "a severity is from 0 to 4, not {number}"))
}

impl Logger {
    pub fn new(callback: Option<Callback>, id: CString, severity: OrtLoggingLevel) -> Arc<Self> {
        let logger = Arc::new(Self { callback, id, severity: 0.into() });
        logger.set_severity(severity);
        logger
    }

    pub fn severity(&self) -> i32 {
        self.severity.load(Ordering::Relaxed)
    }

    pub fn set_severity(&self, severity: OrtLoggingLevel) {
        self.severity.store(severity as i32, Ordering::Relaxed);
        let wanted = match severity {
            ORT_LOGGING_LEVEL_VERBOSE => LevelFilter::Debug,
            ORT_LOGGING_LEVEL_INFO => LevelFilter::Info,
            _ => LevelFilter::Off,
        };
        // This fails only if the bridge is installed already.
        _ = log::set_logger(&Bridge);
        log::set_max_level(log::max_level().max(wanted));
    }

    pub fn log(&self, severity: OrtLoggingLevel, place: &str, message: &str) {
        if (severity as i32) < self.severity() {
            return;
        }
        let Some(Callback(function, data)) = self.callback else {
            _ = writeln!(
                io::stderr(),
                "[{}:sardonyx:{}, {place}] {message}",
                char::from(b"VIWEF"[severity as usize]),
                self.id.to_string_lossy()
            );
            return;
        };
        let (place, message) = (c_string(place), c_string(message));
        // SAFETY: these are the arguments that the header declares.
        unsafe {
            function(data, severity, c"sardonyx".as_ptr(), self.id.as_ptr(), place.as_ptr(), message.as_ptr())
        }
    }

    /// Takes what the library logs on this thread during `work`.
    pub fn during<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Arc<Logger>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }
}

struct Bridge;

impl Log for Bridge {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("sardonyx::")
    }

    fn log(&self, record: &Record) {
        let logger =
            CURRENT.with_borrow(Clone::clone).or_else(|| Some(environment::current()?.logger.clone()));
        if let Some(logger) = logger.filter(|_| self.enabled(record.metadata())) {
            let severity = if record.level() <= Level::Info {
                ORT_LOGGING_LEVEL_INFO
            } else {
                ORT_LOGGING_LEVEL_VERBOSE
            };
            logger.log(severity, record.target(), &record.args().to_string());
        }
    }

    fn flush(&self) {}
}

fn log_message(
    logger: &Logger,
    level: Code,
    message: &CStr,
    file: PathBuf,
    line: i32,
    function: &CStr,
) -> Result<()> {
    let place =
        format!("{}:{line} {}", file.file_name().unwrap_or_default().display(), function.to_string_lossy());
    severity(level).map(|severity| logger.log(severity, &place, &message.to_string_lossy()))
}

exports![
    Logger_LogMessage = log_message,
    Logger_GetLoggingSeverityLevel = |logger: &Logger, out: OutCode| out.set(logger.severity()),
];
