use std::fmt::{self, Display};

/// The result of anything in sardonyx that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, broadly enough for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be opened, read or written.
    Io,
    /// A file is damaged, or is not what it was taken for.
    Format,
    /// The model breaks the ONNX specification, or a node cannot work on the values that it got.
    Invalid,
    /// The model is valid, but needs something that sardonyx does not have.
    Unsupported,
    /// What the caller passed does not fit the model or the function.
    Input,
    /// More memory was needed than the system would give.
    OutOfMemory,
    /// The run was cancelled, or reached its time limit.
    Interrupted,
    /// A shape rule needs a type, shape or value that is not known yet. The rule's caller handles this.
    #[doc(hidden)]
    Undetermined,
    /// An assumption of the specialised plan failed for these inputs. The runtime then runs the fallback plan.
    #[doc(hidden)]
    Assumption,
}

/// What is wrong, where, and what to do about it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Parts>);

#[derive(Clone, PartialEq, Eq)]
struct Parts {
    kind: ErrorKind,
    message: String,
    details: Vec<String>,
    hint: Option<String>,
}

impl Error {
    /// An error with a message of one line, in lower case and with no full stop.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Parts { kind, message: message.into(), details: Vec::new(), hint: None }))
    }

    /// Adds a line under the message.
    #[must_use]
    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.details.push(detail.into());
        self
    }

    /// Says what to do about the error.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Prefixes the message with the place where the error happened.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The first line, without details or hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn details(&self) -> &[String] {
        &self.0.details
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        for detail in self.details() {
            write!(f, "\n  {detail}")?;
        }
        self.hint().map_or(Ok(()), |hint| write!(f, "\n  hint: {hint}"))
    }
}

/// Reads like [`Display`], because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

/// An [`Error`] of the named kind: `err!(Invalid, "axis {axis} is out of range")`.
#[macro_export]
macro_rules! err {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`err!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::err!($($error)+))
    };
}

/// Returns an [`ErrorKind::Invalid`] error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            $crate::bail!(Invalid, $($message)+)
        }
    };
}
