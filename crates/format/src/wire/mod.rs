//! Protobuf's wire format.

mod reader;
mod writer;

pub(crate) use reader::{Field, Reader, Span};
pub(crate) use writer::Writer;

/// How a field's value is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WireType {
    Varint = 0,
    Fixed64 = 1,
    Delimited = 2,
    Fixed32 = 5,
}
