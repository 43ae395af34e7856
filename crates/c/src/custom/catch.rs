//! Calls a caller's code, and turns a C++ exception into a status.

use std::ffi::{CStr, c_char, c_void};

use crate::status::{Result, status};

unsafe extern "C" {
    fn sardonyx_catch(
        call: unsafe extern "C-unwind" fn(*mut c_void),
        report: unsafe extern "C" fn(*mut c_void, *const c_char),
        data: *mut c_void,
    );
}

struct Call<'a> {
    work: &'a mut dyn FnMut() -> Result<()>,
    outcome: Result<()>,
}

/// `work` must not panic, and must call what may throw through a pointer whose ABI ends in `-unwind`.
pub fn catching(mut work: impl FnMut() -> Result<()>) -> Result<()> {
    unsafe extern "C-unwind" fn call(data: *mut c_void) {
        // SAFETY: the data is the `Call` below.
        let call = unsafe { &mut *data.cast::<Call>() };
        call.outcome = (call.work)();
    }
    unsafe extern "C" fn report(data: *mut c_void, message: *const c_char) {
        // SAFETY: the data is the `Call` below, and the message ends in NUL.
        unsafe {
            (*data.cast::<Call>()).outcome =
                Err(status!(FAIL, "{}", CStr::from_ptr(message).to_string_lossy()))
        }
    }
    let mut data = Call { work: &mut work, outcome: Ok(()) };
    // SAFETY: it passes the data only to these two functions.
    unsafe { sardonyx_catch(call, report, (&raw mut data).cast()) };
    data.outcome
}
