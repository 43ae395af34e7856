//! An answer that is an error.

use hyper::StatusCode;
use sardonyx_tensor::{Error, ErrorKind};

#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn busy(why: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("the server is busy: {why}; try again later"))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            // The model loaded, so a node that fails has met values that it cannot take.
            ErrorKind::Input | ErrorKind::Format | ErrorKind::Invalid | ErrorKind::Unsupported => {
                StatusCode::BAD_REQUEST
            }
            ErrorKind::OutOfMemory => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::Interrupted => StatusCode::GATEWAY_TIMEOUT,
            _ => {
                // Such a message may name the server's files, which are none of a client's business.
                log::warn!(target: "sardonyx::serve", "a run failed: {error}");
                return Self::new(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "the run failed; the server's log has the cause",
                );
            }
        };
        Self::new(status, error.to_string())
    }
}
