//! `OrtEnv`, of which a process has one at a time, and its threading options.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use ort_sys::{OrtEnvCreationOptions, OrtLoggingFunction};

use crate::abi::{Argument, Code, New, Raw, c_string};
use crate::logger::{Callback, Logger, severity};
use crate::status::{Result, status};

const BUILD_INFO: &str =
    concat!("sardonyx ", env!("CARGO_PKG_VERSION"), ", with the C API of ONNX Runtime\0");

pub struct Environment {
    pub logger: Arc<Logger>,
    /// The most threads for a session that has no setting of its own.
    pub threads: usize,
}

#[derive(Default)]
pub struct ThreadingOptions {
    threads: usize,
}

handle!(Environment, OrtEnv);
handle!(ThreadingOptions, OrtThreadingOptions);

static CURRENT: Mutex<Weak<Environment>> = Mutex::new(Weak::new());

pub fn current() -> Option<Arc<Environment>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner).upgrade()
}

/// While an environment lives, creating another gives the same one, as the header says.
fn create(
    callback: Option<Callback>,
    level: Code,
    id: Option<&str>,
    threading: Option<&ThreadingOptions>,
    out: New<Environment>,
) -> Result<()> {
    let id: CString = c_string(id.unwrap_or_default());
    let (logger, threads) =
        (Logger::new(callback, id, severity(level)?), threading.map_or(0, |options| options.threads));
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    let environment = current.upgrade().unwrap_or_else(|| Arc::new(Environment { logger, threads }));
    *current = Arc::downgrade(&environment);
    out.share(environment);
    Ok(())
}

fn create_with_options(Raw(options): Raw<*const OrtEnvCreationOptions>, out: New<Environment>) -> Result<()> {
    // SAFETY: the struct and what it points to are as the header says.
    let (options, id, threading) = unsafe {
        let options = options
            .as_ref()
            .ok_or_else(|| status!(INVALID_ARGUMENT, "the environment's options are null"))?;
        (
            options,
            Argument::new(options.log_id).unwrap_or(None),
            options.threading_options.cast::<ThreadingOptions>().as_ref(),
        )
    };
    let callback =
        options.custom_logging_function.map(|function| Callback(function, options.custom_logging_param));
    create(callback, Code(options.logging_severity_level), id, threading, out)
}

/// Clients pass 0 or -1 for all cores.
pub fn thread_count(count: i32) -> usize {
    count.try_into().unwrap_or(0)
}

type Function = Raw<OrtLoggingFunction>;
type Data = Raw<*mut c_void>;

exports![
    CreateEnv = |level: Code, id: Option<&str>, out: New<Environment>| create(None, level, id, None, out),
    CreateEnvWithCustomLogger =
        |function: Function, data: Data, level: Code, id: Option<&str>, out: New<Environment>| create(
            Some(Callback(function.0, data.0)),
            level,
            id,
            None,
            out
        ),
    CreateEnvWithGlobalThreadPools =
        |level: Code, id: Option<&str>, threading: &ThreadingOptions, out: New<Environment>| create(
            None,
            level,
            id,
            Some(threading),
            out
        ),
    CreateEnvWithCustomLoggerAndGlobalThreadPools =
        |function: Function,
         data: Data,
         level: Code,
         id: Option<&str>,
         threading: &ThreadingOptions,
         out: New<Environment>| create(
            Some(Callback(function.0, data.0)),
            level,
            id,
            Some(threading),
            out
        ),
    CreateEnvWithOptions = create_with_options,
    UpdateEnvWithCustomLogLevel = |environment: &Environment, level: Code| severity(level)
        .map(|level| environment.logger.set_severity(level)),
    ReleaseEnv = drop::<Option<Arc<Environment>>>,
    GetBuildInfoString = || BUILD_INFO.as_ptr().cast::<c_char>(),
    // Nothing is sent anywhere.
    EnableTelemetryEvents = |_: &Environment| (),
    DisableTelemetryEvents = |_: &Environment| (),
    SetLanguageProjection = |_: &Environment, _: Code| (),
    CreateThreadingOptions = |out: New<ThreadingOptions>| out.give(ThreadingOptions::default()),
    SetGlobalIntraOpNumThreads =
        |options: &mut ThreadingOptions, count: i32| options.threads = thread_count(count),
    SetGlobalInterOpNumThreads = |_: &ThreadingOptions, _: i32| (),
    SetGlobalSpinControl = |_: &ThreadingOptions, _: i32| (),
    SetGlobalIntraOpThreadAffinity = |_: &ThreadingOptions, _: &CStr| (),
    ReleaseThreadingOptions = drop::<Option<Box<ThreadingOptions>>>,
];
