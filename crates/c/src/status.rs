//! `OrtStatus`: an error's code and message.

use std::ffi::{CStr, CString};
use std::fmt;

use ort_sys::{OrtErrorCode, OrtStatusPtr};
use sardonyx::{Error, ErrorKind};

use crate::abi::{Code, c_string};

pub type Result<T, E = Status> = std::result::Result<T, E>;

pub mod code {
    use ort_sys::OrtErrorCode::{self, *};

    pub const FAIL: OrtErrorCode = ORT_FAIL;
    pub const INVALID_ARGUMENT: OrtErrorCode = ORT_INVALID_ARGUMENT;
    pub const MODEL_LOAD_CANCELED: OrtErrorCode = ORT_MODEL_LOAD_CANCELED;
    pub const NOT_IMPLEMENTED: OrtErrorCode = ORT_NOT_IMPLEMENTED;
    pub const RUNTIME_EXCEPTION: OrtErrorCode = ORT_RUNTIME_EXCEPTION;
}

macro_rules! status {
    ($code:ident, $($message:tt)*) => {
        crate::status::Status::new(crate::status::code::$code, format!($($message)*))
    };
}
pub(crate) use status;

pub struct Status {
    code: OrtErrorCode,
    message: CString,
}

handle!(Status, OrtStatus);

impl Status {
    #[cold]
    pub fn new(code: OrtErrorCode, message: String) -> Self {
        Self { code, message: c_string(message) }
    }

    /// An error in building a session, where a fault of the model is one of its graph.
    pub fn of_loading(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid => Self::new(OrtErrorCode::ORT_INVALID_GRAPH, error.to_string()),
            _ => error.into(),
        }
    }

    pub fn into_raw(self) -> OrtStatusPtr {
        OrtStatusPtr(Box::into_raw(Box::new(self)).cast())
    }

    /// Takes over what a caller's function returned.
    ///
    /// # Safety
    /// It must be null, or a status that this library made.
    pub unsafe fn check(OrtStatusPtr(raw): OrtStatusPtr) -> Result<()> {
        // SAFETY: every status is from `into_raw`.
        if raw.is_null() { Ok(()) } else { Err(*unsafe { Box::from_raw(raw.cast()) }) }
    }
}

impl From<Error> for Status {
    #[cold]
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Io => OrtErrorCode::ORT_NO_SUCHFILE,
            ErrorKind::Format => OrtErrorCode::ORT_INVALID_PROTOBUF,
            ErrorKind::Unsupported => code::NOT_IMPLEMENTED,
            ErrorKind::Input => code::INVALID_ARGUMENT,
            // Clients recognise a cancelled run by this text.
            ErrorKind::Interrupted => {
                return status!(FAIL, "Exiting due to terminate flag being set to true.");
            }
            _ => code::FAIL,
        };
        Self::new(code, error.to_string())
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let kind = match status.code {
            code::INVALID_ARGUMENT => ErrorKind::Input,
            code::NOT_IMPLEMENTED => ErrorKind::Unsupported,
            _ => ErrorKind::Invalid,
        };
        Error::new(kind, status.to_string())
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.to_string_lossy().fmt(f)
    }
}

fn create(Code(number): Code, message: &CStr) -> Result<()> {
    use OrtErrorCode::*;
    const CODES: [OrtErrorCode; 16] = [
        ORT_OK,
        ORT_FAIL,
        ORT_INVALID_ARGUMENT,
        ORT_NO_SUCHFILE,
        ORT_NO_MODEL,
        ORT_ENGINE_ERROR,
        ORT_RUNTIME_EXCEPTION,
        ORT_INVALID_PROTOBUF,
        ORT_MODEL_LOADED,
        ORT_NOT_IMPLEMENTED,
        ORT_INVALID_GRAPH,
        ORT_EP_FAIL,
        ORT_MODEL_LOAD_CANCELED,
        ORT_MODEL_REQUIRES_COMPILATION,
        ORT_NOT_FOUND,
        ORT_DEVICE_RESET,
    ];
    let code = CODES.into_iter().find(|&code| code as i32 == number).unwrap_or(ORT_FAIL);
    Err(Status { code, message: message.into() })
}

exports![
    CreateStatus = create,
    GetErrorCode = |status: &Status| status.code,
    GetErrorMessage = |status: Option<&Status>| status.map_or(c"", |status| &status.message).as_ptr(),
    ReleaseStatus = drop::<Option<Box<Status>>>,
];
