//! Raises each kind of error as its class in `sardonyx.errors`.

use pyo3::prelude::*;
use sardonyx::{Error, ErrorKind};

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Ours(Error),
    Python(PyErr),
}

impl Failure {
    pub fn input(message: impl Into<String>) -> Self {
        Self::Ours(Error::new(ErrorKind::Input, message))
    }

    /// Says where one of our errors happened.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Ours(error) => Self::Ours(error.at(place)),
            python => python,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let error = match failure {
            Failure::Ours(error) => error,
            Failure::Python(error) => return error,
        };
        let class = match error.kind() {
            ErrorKind::Io => "FileError",
            ErrorKind::Format => "FormatError",
            ErrorKind::Invalid => "InvalidModelError",
            ErrorKind::Unsupported => "UnsupportedError",
            ErrorKind::Input => "InputError",
            ErrorKind::OutOfMemory => "OutOfMemoryError",
            ErrorKind::Interrupted => "InterruptedRunError",
            _ => "Error",
        };
        Python::attach(|py| {
            let made = py.import("sardonyx.errors").and_then(|m| m.call_method1(class, (error.to_string(),)));
            made.map_or_else(|failure| failure, PyErr::from_value)
        })
    }
}
