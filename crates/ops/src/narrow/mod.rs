//! ONNX Runtime's operators on weights of a few bits, which stay that narrow in memory.

mod gather;
mod mat_mul;

use crate::registry::{Entry, entry};

/// The `index`th code of `bits` bits, where the low bits of a byte come first.
fn code(bytes: &[u8], bits: usize, index: usize) -> u8 {
    bytes[index * bits / 8] >> (index * bits % 8) & (u8::MAX >> (8 - bits))
}

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<gather::GatherBlockQuantized>("GatherBlockQuantized").in_domain("com.microsoft"),
    entry::<mat_mul::MatMulNBits>("MatMulNBits").in_domain("com.microsoft"),
];
