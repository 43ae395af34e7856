//! The types that exported functions take in the place of C's pointers and enums.

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;

use ort_sys::*;
use sardonyx::DType;

use crate::status::{Result, status};

/// What is wrong with an argument, as the end of a sentence.
type Fault = &'static str;

const NULL: Fault = "is null";

/// An object that C knows only by an opaque pointer.
pub trait Handle {
    type Opaque;

    fn lend(&self) -> *const Self::Opaque {
        ptr::from_ref(self).cast()
    }
}

/// A parameter that the header declares as `C`. A reference is valid only during the call.
pub trait Argument<C>: Sized {
    /// It has the ABI of `C`, but is valid for any bits that a caller may pass.
    type Raw;

    /// # Safety
    /// A pointer must be null, or be what the header says.
    unsafe fn new(raw: Self::Raw) -> Result<Self, Fault>;
}

macro_rules! arguments {
    ($([$($generics:tt)*] $ours:ty: $theirs:ty $(as $bits:ty)? = |$raw:ident| $convert:expr;)*) => {$(
        impl<$($generics)*> Argument<$theirs> for $ours {
            type Raw = arguments!(@first $($bits,)? $theirs);

            #[inline]
            #[allow(unused_unsafe)]
            unsafe fn new($raw: Self::Raw) -> Result<Self, Fault> {
                // SAFETY: the caller of `new` vouches for a pointer.
                unsafe { $convert }
            }
        }
    )*};
    (@first $first:ty $(, $rest:ty)?) => { $first };
}

arguments! {
    [T: Handle] &T: *const T::Opaque = |raw| raw.cast::<T>().as_ref().ok_or(NULL);
    [T: Handle] &T: *mut T::Opaque = |raw| raw.cast::<T>().as_ref().ok_or(NULL);
    [T: Handle] &mut T: *mut T::Opaque = |raw| raw.cast::<T>().as_mut().ok_or(NULL);
    [T: Handle] Option<&T>: *const T::Opaque = |raw| Ok(raw.cast::<T>().as_ref());
    // To release an object. Null is allowed.
    [T: Handle] Option<Box<T>>: *mut T::Opaque = |raw| Ok((!raw.is_null()).then(|| Box::from_raw(raw.cast())));
    [T: Handle] Option<Arc<T>>: *mut T::Opaque = |raw| Ok((!raw.is_null()).then(|| Arc::from_raw(raw.cast())));
    // To keep an object that `New::share` made.
    [T: Handle] Arc<T>: *const T::Opaque = |raw| shared(raw.cast());
    [T: Handle] Arc<T>: *mut T::Opaque = |raw| shared(raw.cast());

    [] &CStr: *const c_char = |raw| NonNull::new(raw.cast_mut()).map(|_| CStr::from_ptr(raw)).ok_or(NULL);
    [] &str: *const c_char = |raw| c_text(raw);
    [] Option<&str>: *const c_char = |raw| (!raw.is_null()).then(|| c_text(raw)).transpose();
    [] PathBuf: *const os_char = |raw| path(raw);

    [T] Out<T>: *mut T = |raw| NonNull::new(raw).map(Out).ok_or(NULL);
    [T: Handle] New<T>: *mut *mut T::Opaque = |raw| NonNull::new(raw.cast()).map(|out| New(Out(out))).ok_or(NULL);
    [T: Handle] Lent<T>: *mut *const T::Opaque = |raw| NonNull::new(raw.cast()).map(|out| Lent(Out(out))).ok_or(NULL);
    [E: Enum] OutCode: *mut E = |raw| NonNull::new(raw.cast()).map(Out).map(OutCode).ok_or(NULL);
    [T] Array<T>: *const T = |raw| Ok(Array(raw));
    [T] ArrayMut<T>: *mut T = |raw| Ok(ArrayMut(raw));
    [] Array<u8>: *const c_void = |raw| Ok(Array(raw.cast()));
    [] ArrayMut<u8>: *mut c_void = |raw| Ok(ArrayMut(raw.cast()));
    [T] Raw<*const T>: *const T = |raw| Ok(Raw(raw));
    [T] Raw<*mut T>: *mut T = |raw| Ok(Raw(raw));
    [F] Option<Raw<F>>: Option<F> = |raw| Ok(raw.map(Raw));
    [] Raw<OrtLoggingFunction>: OrtLoggingFunction as Option<OrtLoggingFunction> = |raw| raw.map(Raw).ok_or(NULL);
    [] Raw<Task>: Task as Option<Task> = |raw| raw.map(Raw).ok_or(NULL);

    [] usize: usize = |raw| Ok(raw);
    [] u32: u32 = |raw| Ok(raw);
    [] i32: i32 = |raw| Ok(raw);
    [] i64: i64 = |raw| Ok(raw);
    [] bool: bool as u8 = |raw| Ok(raw != 0);
    [E: Enum] Code: E as i32 = |raw| Ok(Code(raw));
    [] DType: ONNXTensorElementDataType as i32 = |raw| DType::from_code(raw.into()).ok_or("is no element type");
}

type Task = unsafe extern "C" fn(*mut c_void, usize);

unsafe fn shared<T>(raw: *const T) -> Result<Arc<T>, Fault> {
    NonNull::new(raw.cast_mut()).ok_or(NULL)?;
    // SAFETY: the pointer is from `Arc::into_raw`, and the caller's own count is left as it is.
    unsafe {
        Arc::increment_strong_count(raw);
        Ok(Arc::from_raw(raw))
    }
}

/// # Safety
/// `raw` must be null, or a string that ends in NUL and outlives the result.
pub unsafe fn c_text<'a>(raw: *const c_char) -> Result<&'a str, Fault> {
    // SAFETY: as the caller promises.
    unsafe { <&CStr>::new(raw) }?.to_str().map_err(|_| "is not UTF-8")
}

/// # Safety
/// `raw` must be null, or a string that ends in NUL.
pub unsafe fn path(raw: *const os_char) -> Result<PathBuf, Fault> {
    NonNull::new(raw.cast_mut()).ok_or(NULL)?;
    // SAFETY: as the caller promises.
    #[cfg(unix)]
    return Ok(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(
        unsafe { CStr::from_ptr(raw) }.to_bytes(),
    )
    .into());
    // SAFETY: as the caller promises.
    #[cfg(windows)]
    return Ok(<std::ffi::OsString as std::os::windows::ffi::OsStringExt>::from_wide(unsafe {
        slice::from_raw_parts(raw, libc::wcslen(raw))
    })
    .into());
}

/// One of the header's enums. C may pass any number for it, which Rust's enum could not hold.
pub trait Enum {}

macro_rules! enums {
    ($($name:ident)*) => {$(impl Enum for $name {})*};
}

enums! {
    ExecutionMode GraphOptimizationLevel ONNXTensorElementDataType ONNXType OrtAllocatorType OrtDeviceMemoryType
    OrtErrorCode OrtExecutionProviderDevicePolicy OrtLanguageProjection OrtLoggingLevel OrtMemoryInfoDeviceType OrtMemType
}

/// The number of an enum's value.
#[derive(Clone, Copy)]
pub struct Code(pub i32);

/// An argument as C passed it.
pub struct Raw<C>(pub C);

/// Where a result goes.
pub struct Out<T>(NonNull<T>);

/// Where the number of an enum's value goes.
pub struct OutCode(Out<i32>);

/// Where a new object goes, which the caller will release.
pub struct New<T>(Out<*const T>);

/// Where a pointer goes to an object that belongs to another.
pub struct Lent<T>(Out<*const T>);

impl<T> Out<T> {
    #[inline]
    pub fn set(&self, value: T) {
        // SAFETY: the caller passed a place for this type.
        unsafe { self.0.write(value) }
    }
}

impl Out<usize> {
    /// Gives the size of a result, and returns the room that the caller had put here.
    pub fn exchange(&self, size: usize) -> usize {
        // SAFETY: the header has the caller initialise such a parameter.
        unsafe { self.0.replace(size) }
    }
}

impl OutCode {
    pub fn set(&self, code: i32) {
        self.0.set(code);
    }
}

impl<T> New<T> {
    pub fn give(&self, object: T) {
        self.0.set(Box::into_raw(Box::new(object)));
    }

    pub fn share(&self, object: impl Into<Arc<T>>) {
        self.0.set(Arc::into_raw(object.into()));
    }
}

impl<T> Lent<T> {
    pub fn set<'a>(&self, object: impl Into<Option<&'a T>>)
    where
        T: 'a,
    {
        self.0.set(object.into().map_or(ptr::null(), ptr::from_ref));
    }
}

/// An array whose length is another argument. It may be null if that is zero.
pub struct Array<T>(*const T);

pub struct ArrayMut<T>(*mut T);

fn check_array<T>(start: *const T, len: usize) -> Result<()> {
    match start.is_null() || len > isize::MAX as usize / size_of::<T>() {
        true => Err(status!(INVALID_ARGUMENT, "an array of {len} elements is null, or cannot be so long")),
        false => Ok(()),
    }
}

impl<T> Array<T> {
    #[inline]
    pub fn get(&self, len: usize) -> Result<&[T]> {
        if len == 0 {
            return Ok(&[]);
        }
        // SAFETY: the caller passed `len` as the length of this array.
        check_array(self.0, len).map(|()| unsafe { slice::from_raw_parts(self.0, len) })
    }

    /// Converts each element, as if it were an argument.
    #[inline]
    pub fn each<A: Argument<T, Raw = T>>(
        &self,
        len: usize,
        what: &str,
    ) -> Result<impl Iterator<Item = Result<A>>>
    where
        T: Copy,
    {
        Ok(self.get(len)?.iter().enumerate().map(move |(at, &raw)| {
            // SAFETY: the header has the same rules for the elements as for an argument.
            unsafe { A::new(raw) }.map_err(|fault| status!(INVALID_ARGUMENT, "{what} {at} {fault}"))
        }))
    }
}

impl<T> ArrayMut<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0
    }

    pub fn as_const(&self) -> Array<T> {
        Array(self.0)
    }

    /// Writes the start of the array, whose length the caller gave as `room`.
    #[inline]
    pub fn fill(&self, room: usize, items: impl ExactSizeIterator<Item = T>) -> Result<()> {
        let len = items.len();
        if len > room {
            return Err(status!(
                INVALID_ARGUMENT,
                "the buffer has room for {room} elements, but {len} are needed"
            ));
        } else if len > 0 {
            check_array(self.0, len)?;
        }
        // SAFETY: the array has room for them.
        items.take(len).enumerate().for_each(|(at, item)| unsafe { self.0.add(at).write(item) });
        Ok(())
    }

    /// The header's convention for a result of unknown size: a null buffer asks only for the size.
    pub fn fill_or_measure(&self, size: &Out<usize>, items: impl ExactSizeIterator<Item = T>) -> Result<()> {
        if self.is_null() {
            size.set(items.len());
            return Ok(());
        }
        self.fill(size.exchange(items.len()), items)
    }
}

impl ArrayMut<c_char> {
    pub fn fill_or_measure_text(&self, size: &Out<usize>, text: &[u8]) -> Result<()> {
        self.fill_or_measure(size, [text, &[0]].concat().into_iter().map(|byte| byte as c_char))
    }
}
