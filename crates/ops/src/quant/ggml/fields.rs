//! Readers for the bit fields of a GGML block.

use sardonyx_tensor::f16;

/// The bytes of one block. Each method reads a field, or an array of them, that starts at the byte `start`.
#[derive(Clone, Copy)]
pub struct Block<'a>(pub &'a [u8]);

impl Block<'_> {
    #[inline]
    pub fn half(self, start: usize) -> f32 {
        f16::from_le_bytes([self.0[start], self.0[start + 1]]).to_f32()
    }

    #[inline]
    pub fn byte(self, start: usize) -> i32 {
        self.0[start].into()
    }

    #[inline]
    pub fn signed(self, start: usize) -> f32 {
        (self.0[start] as i8).into()
    }

    /// Reads `count` bits, at most 16, from bit `first` of a stream whose least significant bit comes first.
    #[inline]
    pub fn bits(self, start: usize, first: usize, count: usize) -> i32 {
        let bytes = &self.0[start + first / 8..start + (first + count).div_ceil(8)];
        bytes.iter().rev().fold(0, |word, &byte| word << 8 | i32::from(byte)) >> (first % 8)
            & ((1 << count) - 1)
    }

    /// Element `at` of an array that fills the lowest `bits` of `run` bytes, then their next `bits`, and so on.
    #[inline]
    pub fn layered(self, start: usize, bits: usize, run: usize, at: usize) -> i32 {
        let (layer, layers) = (at / run, 8 / bits);
        self.byte(start + layer / layers * run + at % run) >> (layer % layers * bits) & ((1 << bits) - 1)
    }
}
