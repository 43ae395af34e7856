//! The address of a model or a session, which Java holds as a `long`.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr;

/// A box that Java owns.
///
/// Only the JVM makes one from a `long`, as it calls a native method. The class `sardonyx.Handle` guarantees that the
/// address came from [`new`](Self::new), and that it is freed once, after every other use has returned.
#[repr(transparent)]
pub struct Handle<T>(i64, PhantomData<T>);

impl<T: Send + Sync> Handle<T> {
    pub fn new(value: T) -> Self {
        Self(Box::into_raw(Box::new(value)).expose_provenance() as i64, PhantomData)
    }

    pub fn free(self) {
        // SAFETY: The address is that of a box, and this is its last use.
        drop(unsafe { Box::<T>::from_raw(ptr::with_exposed_provenance_mut(self.0 as usize)) });
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The address is that of a box, which is not freed while a native method uses it.
        unsafe { &*ptr::with_exposed_provenance(self.0 as usize) }
    }
}

/// What a native method returns along with an exception. Java discards it.
impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}
