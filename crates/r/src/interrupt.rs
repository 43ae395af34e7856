//! Lets Ctrl-C and `setTimeLimit` stop a run.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use sardonyx::RunOptions;
use savvy::{NullSexp, Sexp};

use crate::errors::Result;

/// The interval between checks. Each lets a GUI handle its events, which can take long.
const INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    /// When to check next. Only R's own thread ever has a time, so no other calls R.
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The jump out of the check, which was held up to let the run end.
    static JUMP: RefCell<Option<savvy::Error>> = const { RefCell::new(None) };
}

unsafe extern "C" {
    fn R_CheckUserInterrupt();
}

/// Makes a call whose runs stop at an interrupt, which then goes on as if R's own code had been running.
pub fn interruptible<T>(call: impl FnOnce(RunOptions) -> sardonyx::Result<T>) -> Result<T> {
    DUE.set(Some(Instant::now() + INTERVAL));
    let outcome = call(RunOptions::new().stop_if(is_interrupted));
    match JUMP.take() {
        Some(jump) => Err(jump.into()),
        None => Ok(outcome?),
    }
}

fn is_interrupted() -> bool {
    if JUMP.with_borrow(Option::is_none) && DUE.get().is_some_and(|due| due <= Instant::now()) {
        // SAFETY: This is R's thread. `unwind_protect` catches the jump, which skips no frame that has a destructor.
        let checked = unsafe {
            savvy::unwind_protect(|| {
                R_CheckUserInterrupt();
                Sexp::from(NullSexp).0
            })
        };
        JUMP.set(checked.err());
        DUE.set(Some(Instant::now() + INTERVAL));
    }
    JUMP.with_borrow(Option::is_some)
}
