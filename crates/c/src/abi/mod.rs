//! Makes C entry points of Rust functions. An entry point converts the arguments, refuses null pointers, and catches
//! panics. The compiler checks each function against its declaration in `OrtApi`.

mod arguments;

use std::any::Any;
use std::ffi::CString;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use arguments::{Argument, Array, ArrayMut, Code, Handle, Lent, New, Out, OutCode, Raw};
use ort_sys::OrtStatusPtr;

use crate::status::{Result, Status, status};

/// Defines `export`, which puts each function or closure into the table under the header's name.
macro_rules! exports {
    ($($name:ident = $function:expr),* $(,)?) => {
        pub fn export(api: &mut ort_sys::OrtApi) {
            $(crate::abi::Export::export($function, named!($name), &mut api.$name);)*
        }
    };
}

/// A value whose type stands for a function's name, since an entry point can capture nothing.
macro_rules! named {
    ($name:ident) => {{
        struct Name;
        impl crate::abi::Named for Name {
            const NAME: &str = stringify!($name);
        }
        Name
    }};
}

/// Says that C knows a pointer to the first type as a pointer to the second.
macro_rules! handle {
    ($ours:ty, $theirs:ident) => {
        impl crate::abi::Handle for $ours {
            type Opaque = ort_sys::$theirs;
        }
    };
}

pub trait Named {
    const NAME: &str;
}

/// What a function returns, where the header declares `C`.
pub trait Outcome<C> {
    fn into_c(self) -> C;
    fn failure(status: Status) -> C;
}

impl Outcome<OrtStatusPtr> for Result<()> {
    #[inline]
    fn into_c(self) -> OrtStatusPtr {
        self.map_or_else(Status::into_raw, |()| OrtStatusPtr::default())
    }

    fn failure(status: Status) -> OrtStatusPtr {
        status.into_raw()
    }
}

impl Outcome<OrtStatusPtr> for () {
    #[inline]
    fn into_c(self) -> OrtStatusPtr {
        OrtStatusPtr::default()
    }

    fn failure(status: Status) -> OrtStatusPtr {
        status.into_raw()
    }
}

/// A function that returns no status has no way to report a failure.
macro_rules! plain_outcomes {
    ($($(@$generic:ident)? $ty:ty = $failed:expr),*) => {$(
        impl$(<$generic>)? Outcome<$ty> for $ty {
            fn into_c(self) -> $ty {
                self
            }

            fn failure(_: Status) -> $ty {
                $failed
            }
        }
    )*};
}

plain_outcomes! {
    () = (), bool = false, u32 = 0, @T *const T = std::ptr::null(),
    ort_sys::OrtErrorCode = Self::ORT_OK,
    ort_sys::OrtDeviceMemoryType = Self::OrtDeviceMemoryType_DEFAULT,
    ort_sys::OrtHardwareDeviceType = Self::OrtHardwareDeviceType_CPU
}

/// A function of `Arguments` that can stand behind the function pointer `Slot`.
pub trait Export<Arguments, Slot> {
    fn export<N: Named>(self, name: N, slot: &mut Slot);
}

/// A function pointer that can be pointed at a function which only says that it is not implemented.
pub trait Refuse {
    fn refuse<N: Named>(&mut self, name: N);
}

macro_rules! arity {
    ($(($position:literal $raw:ident $ours:ident $theirs:ident))*) => {
        impl<F, R, C, $($ours, $theirs),*> Export<($($ours,)*), unsafe extern "system" fn($($theirs),*) -> C> for F
        where
            F: Fn($($ours),*) -> R + Copy,
            R: Outcome<C>,
            $($ours: Argument<$theirs>),*
        {
            fn export<N: Named>(self, _: N, slot: &mut unsafe extern "system" fn($($theirs),*) -> C) {
                unsafe extern "system" fn entry<N, F, R, C, $($ours, $theirs),*>($($raw: $ours::Raw),*) -> C
                where
                    N: Named,
                    F: Fn($($ours),*) -> R + Copy,
                    R: Outcome<C>,
                    $($ours: Argument<$theirs>),*
                {
                    let call = || -> Result<R> {
                        const { assert!(size_of::<F>() == 0, "an exported closure must capture nothing") };
                        // SAFETY: the type has no bytes, and `export` was given a value of it that can be copied.
                        let function: F = unsafe { mem::zeroed() };
                        // SAFETY: the caller keeps to the header's rules for each argument.
                        Ok(function($(unsafe { $ours::new($raw) }.map_err(|fault| bad_argument(N::NAME, $position, fault))?),*))
                    };
                    let outcome = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| Err(panicked(N::NAME, panic)));
                    outcome.map_or_else(R::failure, R::into_c)
                }
                let entry: unsafe extern "system" fn($($ours::Raw),*) -> C = entry::<N, F, R, C, $($ours, $theirs),*>;
                // SAFETY: each `Raw` type has the ABI of the type that the header declares.
                *slot = unsafe { mem::transmute_copy(&entry) };
            }
        }

        impl<$($theirs),*> Refuse for unsafe extern "system" fn($($theirs),*) -> OrtStatusPtr {
            fn refuse<N: Named>(&mut self, _: N) {
                extern "system" fn entry<N: Named, $($theirs),*>($(_: $theirs),*) -> OrtStatusPtr {
                    status!(NOT_IMPLEMENTED, "sardonyx does not implement {}", N::NAME).into_raw()
                }
                *self = entry::<N, $($theirs),*>;
            }
        }
    };
}

macro_rules! arities {
    ([$($done:tt)*]) => { arity!($($done)*); };
    ([$($done:tt)*] $next:tt $($rest:tt)*) => {
        arity!($($done)*);
        arities!([$($done)* $next] $($rest)*);
    };
}

arities! {
    [] (1 a A1 C1) (2 b A2 C2) (3 c A3 C3) (4 d A4 C4) (5 e A5 C5) (6 f A6 C6) (7 g A7 C7) (8 h A8 C8) (9 i A9 C9)
    (10 j A10 C10) (11 k A11 C11) (12 l A12 C12)
}

#[cold]
fn bad_argument(function: &str, position: usize, fault: &str) -> Status {
    status!(INVALID_ARGUMENT, "argument {position} of {function} {fault}")
}

pub fn panicked(function: &str, panic: Box<dyn Any + Send>) -> Status {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    status!(
        RUNTIME_EXCEPTION,
        "{function} met a bug in sardonyx: {}",
        message.unwrap_or("it gave no message")
    )
}

/// Text for C, which cannot hold a NUL.
pub fn c_string(text: impl AsRef<str>) -> CString {
    CString::new(text.as_ref().replace('\0', "\u{fffd}")).unwrap_or_default()
}
