//! Turns each error into an R condition whose class tells its kind.

use sardonyx::{Error, ErrorKind};
use savvy::{OwnedListSexp, OwnedStringSexp, Sexp};

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Ours(Error),
    /// An error or an interrupt of R's own, which resumes once the Rust frames are gone.
    R(savvy::Error),
}

impl Failure {
    /// Says where one of our errors happened.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Ours(error) => Self::Ours(error.at(place)),
            r => r,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl From<savvy::Error> for Failure {
    fn from(error: savvy::Error) -> Self {
        Self::R(error)
    }
}

/// Gives the result of the call, or else its error as a condition.
pub fn or_condition(call: impl FnOnce() -> Result<Sexp>) -> savvy::Result<Sexp> {
    match call() {
        Ok(result) => Ok(result),
        Err(Failure::R(error)) => Err(error),
        Err(Failure::Ours(error)) => condition(&error),
    }
}

fn condition(error: &Error) -> savvy::Result<Sexp> {
    let class = match error.kind() {
        ErrorKind::Io => "sardonyx_file_error",
        ErrorKind::Format => "sardonyx_format_error",
        ErrorKind::Invalid => "sardonyx_invalid_model_error",
        ErrorKind::Unsupported => "sardonyx_unsupported_error",
        ErrorKind::Input => "sardonyx_input_error",
        ErrorKind::OutOfMemory => "sardonyx_out_of_memory_error",
        _ => "sardonyx_internal_error",
    };
    let message = error.to_string().replace('\0', "\\0");
    let mut condition = OwnedListSexp::new(1, true)?;
    condition.set_name_and_value(0, "message", OwnedStringSexp::try_from(message)?)?;
    condition.set_class([class, "sardonyx_error", "error", "condition"])?;
    Ok(condition.into())
}
