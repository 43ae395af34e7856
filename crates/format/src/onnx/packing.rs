//! Elements narrower than a byte, which files pack low bits first.

use std::borrow::Cow;

use sardonyx_tensor::{DType, Result, Tensor, element_count, ensure};

/// The bytes that this many elements take in a file.
pub fn packed_len(dtype: DType, count: usize) -> u64 {
    (count as u128 * dtype.bits() as u128).div_ceil(8) as u64
}

/// A tensor's elements as they lie in a file.
pub fn pack(tensor: &Tensor) -> Cow<'_, [u8]> {
    let bits = tensor.dtype().bits();
    if bits >= 8 {
        return tensor.bytes().into();
    }
    let mut packed = vec![0; packed_len(tensor.dtype(), tensor.len()) as usize];
    for (index, &element) in tensor.bytes().iter().enumerate() {
        let (byte, shift) = (index * bits / 8, index * bits % 8);
        let [low, high] = (u16::from(element) << shift).to_le_bytes();
        packed[byte] |= low;
        if shift + bits > 8 {
            packed[byte + 1] |= high;
        }
    }
    packed.into()
}

/// The tensor whose elements lie in a file as these bytes.
pub fn unpack(dtype: DType, shape: &[usize], packed: &[u8]) -> Result<Tensor> {
    if dtype.bits() >= 8 {
        return Tensor::from_bytes(dtype, shape, packed);
    }
    let (needed, len) = (packed_len(dtype, element_count(shape)?), packed.len());
    ensure!(needed == len as u64, "{dtype}{shape:?} takes {needed} bytes, not {len}");
    let mut tensor = Tensor::zeros(dtype, shape)?;
    let bytes = tensor.bytes_mut()?;
    bytes[..len].copy_from_slice(packed);
    unpack_in_place(bytes, dtype.bits());
    Ok(tensor)
}

/// Unpacks in place: the packed elements at the start of `bytes` become one element in each byte.
pub(crate) fn unpack_in_place(bytes: &mut [u8], bits: usize) {
    // From the end, so that no element is overwritten before it is read.
    for index in (0..bytes.len()).rev() {
        let (byte, shift) = (index * bits / 8, index * bits % 8);
        let high = if shift + bits > 8 { bytes[byte + 1] } else { 0 };
        bytes[index] = (u16::from_le_bytes([bytes[byte], high]) >> shift) as u8 & ((1 << bits) - 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_as_the_specification_says() {
        let cases: [(DType, &[u8], &[u8]); 3] = [
            (DType::U4, &[1, 2, 15], &[0x21, 0x0f]),
            (DType::I2, &[1, 2, 3, 0, 3], &[0b0011_1001, 0b11]),
            (DType::F6E2M3, &[1, 0x3f, 0x15, 0x2a, 7], &[0xc1, 0x5f, 0xa9, 7]),
        ];
        for (dtype, elements, packed) in cases {
            assert_eq!(pack(&Tensor::from_bytes(dtype, &[elements.len()], elements).unwrap()), packed);
            assert_eq!(unpack(dtype, &[elements.len()], packed).unwrap().bytes(), elements);
        }
    }
}
