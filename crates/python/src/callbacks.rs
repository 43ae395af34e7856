//! Python code that runs in the middle of a Rust call, and the exceptions that it raises there.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use sardonyx::{Error, ErrorKind};

use crate::errors::{Failure, Result};

/// The interval between checks for signals. Each check takes the GIL, and may have to wait for it.
const SIGNAL_MILLISECONDS: u32 = 100;

thread_local! {
    /// The exception behind the error that is on its way up through the Rust call.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Makes an error that ends the Rust call, and that [`resumed`] turns back into this exception.
pub fn pass_through(exception: PyErr) -> Error {
    RAISED.set(Some(exception));
    Error::new(ErrorKind::Interrupted, "an exception was raised")
}

/// Makes a sardonyx error that will have this exception as its `__cause__`. `KeyboardInterrupt` and its like pass
/// through.
pub fn caused_by(py: Python, failure: Failure) -> Error {
    match failure {
        Failure::Ours(error) => error,
        Failure::Python(exception) if !exception.is_instance_of::<PyException>(py) => pass_through(exception),
        Failure::Python(exception) => {
            let error = Error::new(ErrorKind::Invalid, format!("its Python function raised {exception}"));
            RAISED.set(Some(exception));
            error
        }
    }
}

pub fn resumed<T>(outcome: sardonyx::Result<T>) -> Result<T> {
    match (outcome, RAISED.take()) {
        (Err(error), Some(exception)) if error.kind() == ErrorKind::Interrupted => Err(exception.into()),
        (Err(error), cause @ Some(_)) => {
            let ours = PyErr::from(Failure::Ours(error));
            Python::attach(|py| ours.set_cause(py, cause));
            Err(ours.into())
        }
        (outcome, _) => Ok(outcome?),
    }
}

/// Calls into Python, which also lets Ctrl-C through.
pub fn attached<T>(call: impl FnOnce(Python) -> PyResult<T>) -> sardonyx::Result<T> {
    Python::attach(|py| py.check_signals().and_then(|()| call(py))).map_err(pass_through)
}

/// Makes a call with the GIL released.
pub fn detached<T: Send>(py: Python, call: impl FnOnce() -> sardonyx::Result<T> + Send) -> Result<T> {
    resumed(py.detach(call))
}

/// Runs Python's signal handlers now and then, and says whether one raised, as that of Ctrl-C does.
pub fn signal_watch() -> impl Fn() -> bool + Send + Sync + 'static {
    let (start, due) = (Instant::now(), AtomicU32::new(SIGNAL_MILLISECONDS));
    let calls = AtomicU32::new(0);
    move || {
        // Reading the clock costs as much as a tenth of a small step. One thread calls this, so no count is lost.
        let count = calls.load(Ordering::Relaxed).wrapping_add(1);
        calls.store(count, Ordering::Relaxed);
        if !count.is_multiple_of(4) {
            return false;
        }
        let elapsed = start.elapsed().as_millis() as u32;
        if elapsed < due.load(Ordering::Relaxed) {
            return false;
        }
        due.store(elapsed.wrapping_add(SIGNAL_MILLISECONDS), Ordering::Relaxed);
        // A daemon thread may still be running as the interpreter ends.
        Python::try_attach(|py| py.check_signals().map_err(pass_through).is_err()).unwrap_or(false)
    }
}
