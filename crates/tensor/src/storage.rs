use std::sync::Weak;

use crate::buffer::AppendOnlyBuffer;
use crate::{Buffer, BufferCache, Element};

/// Memory that something else owns, which a tensor can read without a copy. It is never written.
pub trait ForeignMemory: Send + Sync + 'static {
    /// Returns the memory. Every call must return the same bytes.
    fn bytes(&self) -> &[u8];
}

impl<T: Element> ForeignMemory for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// The backing storage that a tensor's clones and views share.
pub(crate) enum Storage {
    Owned(Owned),
    Foreign(Box<dyn ForeignMemory>),
    AppendOnlyBuffer(AppendOnlyBuffer),
    Strings(Vec<String>),
}

pub(crate) struct Owned {
    /// `None` only after the buffer has been taken out for reuse.
    pub buffer: Option<Buffer>,
    pub home: Weak<BufferCache>,
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let (Some(buffer), Some(home)) = (self.buffer.take(), self.home.upgrade()) {
            home.put(buffer);
        }
    }
}

impl Storage {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Storage::Owned(owned) => owned.buffer.as_ref().map_or(&[], Buffer::bytes),
            Storage::Foreign(memory) => memory.bytes(),
            Storage::AppendOnlyBuffer(growing) => growing.bytes(),
            Storage::Strings(_) => &[],
        }
    }
}
