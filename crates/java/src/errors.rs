//! Throws each error, and each panic, as a Java exception.

use std::any::Any;

use jni::Env;
use jni::errors::{ErrorPolicy, JniError};
use jni::objects::JThrowable;
use sardonyx::{Error, ErrorKind};

use crate::classes::JSardonyxException;

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Ours(Error),
    Jni(jni::errors::Error),
}

impl Failure {
    /// Says where one of our errors happened.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Ours(error) => Self::Ours(error.at(place)),
            jni => jni,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl From<jni::errors::Error> for Failure {
    fn from(error: jni::errors::Error) -> Self {
        match error {
            jni::errors::Error::JniCall(JniError::NoMemory) => Self::Ours(
                Error::new(ErrorKind::OutOfMemory, "Java's heap is full")
                    .with_hint("raise its limit with -Xmx"),
            ),
            other => Self::Jni(other),
        }
    }
}

/// The error policy of every native method.
pub struct Throw;

impl<T: Default> ErrorPolicy<T, Failure> for Throw {
    type Captures<'local: 'method, 'method> = ();

    fn on_error<'local: 'method, 'method>(
        env: &mut Env<'local>,
        _: &mut (),
        failure: Failure,
    ) -> jni::errors::Result<T> {
        match failure {
            Failure::Ours(error) => throw(env, constant_for(error.kind()), &error.to_string()),
            Failure::Jni(error) => throw(env, "INTERNAL", &format!("a call to the JVM failed: {error}")),
        }
    }

    fn on_panic<'local: 'method, 'method>(
        env: &mut Env<'local>,
        _: &mut (),
        payload: Box<dyn Any + Send>,
    ) -> jni::errors::Result<T> {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        throw(env, "INTERNAL", &format!("this is a bug in sardonyx: {message}"))
    }
}

/// The name of a constant of `SardonyxException.Kind`.
fn constant_for(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Io => "IO",
        ErrorKind::Format => "FORMAT",
        ErrorKind::Invalid => "INVALID",
        ErrorKind::Unsupported => "UNSUPPORTED",
        ErrorKind::Input => "INPUT",
        ErrorKind::OutOfMemory => "OUT_OF_MEMORY",
        ErrorKind::Interrupted => "INTERRUPTED",
        _ => "INTERNAL",
    }
}

/// Always leaves an exception pending, so that Java never sees the default value that is returned.
fn throw<T: Default>(env: &mut Env, kind: &str, message: &str) -> jni::errors::Result<T> {
    let throw_ours = |env: &mut Env| {
        let (kind, message) = (env.new_string(kind)?, env.new_string(message)?);
        let exception = JSardonyxException::new(env, kind, message)?;
        env.throw(JThrowable::from(exception))
    };
    // Throwing reports an error even when it succeeds, so only a pending exception shows that it did.
    if !env.exception_check() {
        let _ = throw_ours(env);
    }
    if !env.exception_check() {
        let _ = env.throw(message);
    }
    Ok(T::default())
}
