//! ONNX Runtime's operators for weight-only block quantisation, such as MatMulNBits.

pub(crate) mod bnb4;
pub(crate) mod gather;
pub(crate) mod mat_mul;

use crate::prelude::*;

/// Reads the attributes `K`, `N` and `block_size`.
fn read_sizes(node: &mut NodeReader) -> Result<[usize; 3]> {
    let mut size = |name: &str| {
        let size = node.required(name, NodeReader::int)?;
        ensure!((1..1 << 30).contains(&size), "its {name} cannot be {size}");
        Ok(size as usize)
    };
    let sizes @ [_, _, block] = [size("K")?, size("N")?, size("block_size")?];
    ensure!(
        block.is_power_of_two() && block >= 16,
        "its block_size is {block}, but must be a power of two from 16"
    );
    Ok(sizes)
}

/// The `index`th code of `bits` bits, where the low bits of a byte come first.
fn code(bytes: &[u8], bits: usize, index: usize) -> u8 {
    bytes[index * bits / 8] >> (index * bits % 8) & (u8::MAX >> (8 - bits))
}
