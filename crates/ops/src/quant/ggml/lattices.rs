//! GGML's codebook formats (IQ1, IQ2 and IQ3), in which a code selects four or eight elements.
//!
//! Each function gives element `at` of a block. `scripts/make_codebooks.py` writes the codebooks.

use sardonyx_tensor::f16;

use super::fields::Block;

/// Rows of signed bytes.
struct Codebook<const WIDTH: usize>(&'static [u8]);

const IQ1_S: Codebook<8> = Codebook(include_bytes!("codebooks/iq1s.bin"));
const IQ2_XXS: Codebook<8> = Codebook(include_bytes!("codebooks/iq2xxs.bin"));
const IQ2_XS: Codebook<8> = Codebook(include_bytes!("codebooks/iq2xs.bin"));
const IQ2_S: Codebook<8> = Codebook(include_bytes!("codebooks/iq2s.bin"));
const IQ3_XXS: Codebook<4> = Codebook(include_bytes!("codebooks/iq3xxs.bin"));
const IQ3_S: Codebook<4> = Codebook(include_bytes!("codebooks/iq3s.bin"));

impl<const WIDTH: usize> Codebook<WIDTH> {
    fn get(&self, row: i32, at: usize) -> f32 {
        (self.0[row as usize * WIDTH + at % WIDTH] as i8).into()
    }
}

fn sign(bit: i32) -> f32 {
    (1 - 2 * bit) as f32
}

/// The sign of element `at`. Seven bits give eight signs, as the eighth makes the number of negatives even.
fn even_sign(seven: i32, at: usize) -> f32 {
    sign((if at % 8 == 7 { seven.count_ones() as i32 } else { seven >> (at % 8) }) & 1)
}

/// Decodes a sub-block scale, which is always an odd multiple of the block's unit.
fn odd(code: i32) -> f32 {
    (2 * code + 1) as f32
}

/// The signed scale of element `at`. Each 32 elements share a word with four 7-bit sign groups and a 4-bit scale.
fn signed_scale(block: Block, word: usize, at: usize) -> f32 {
    block.half(0) * odd(block.bits(word, 28, 4)) * even_sign(block.bits(word, at / 8 % 4 * 7, 7), at)
}

pub fn iq1_s(block: Block, at: usize) -> f32 {
    let word = 34 + at / 32 * 2;
    let row = 256 * block.bits(word, at / 8 % 4 * 3, 3) + block.byte(2 + at / 8);
    block.half(0) * odd(block.bits(word, 12, 3)) * (IQ1_S.get(row, at) + sign(block.bits(word, 15, 1)) / 8.0)
}

/// The block's scale is spread over the top bits of four words.
pub fn iq1_m(block: Block, at: usize) -> f32 {
    let unit =
        f16::from_bits((0..4).map(|word| block.bits(48 + 2 * word, 12, 4) << (4 * word)).sum::<i32>() as u16);
    let scale = unit.to_f32() * odd(block.bits(48 + at / 64 * 2, at / 16 % 4 * 3, 3));
    let row = 256 * block.bits(32, at / 8 * 4, 3) + block.byte(at / 8);
    scale * (IQ1_S.get(row, at) + sign(block.bits(32, at / 8 * 4 + 3, 1)) / 8.0)
}

pub fn iq2_xxs(block: Block, at: usize) -> f32 {
    let run = 2 + at / 32 * 8;
    signed_scale(block, run + 4, at) / 8.0 * IQ2_XXS.get(block.byte(run + at / 8 % 4), at)
}

pub fn iq2_xs(block: Block, at: usize) -> f32 {
    let (word, scale) = (2 + at / 8 * 2, block.half(0) * odd(block.bits(66, at / 16 * 4, 4)) / 8.0);
    scale * IQ2_XS.get(block.bits(word, 0, 9), at) * even_sign(block.bits(word, 9, 7), at)
}

pub fn iq2_s(block: Block, at: usize) -> f32 {
    let row = 256 * block.bits(66, at / 8 * 2, 2) + block.byte(2 + at / 8);
    block.half(0) * odd(block.bits(74, at / 16 * 4, 4)) / 8.0
        * IQ2_S.get(row, at)
        * sign(block.bits(34, at, 1))
}

pub fn iq3_xxs(block: Block, at: usize) -> f32 {
    signed_scale(block, 66 + at / 32 * 4, at) / 4.0 * IQ3_XXS.get(block.byte(2 + at / 4), at)
}

pub fn iq3_s(block: Block, at: usize) -> f32 {
    let row = 256 * block.bits(66, at / 4, 1) + block.byte(2 + at / 4);
    block.half(0) * odd(block.bits(106, at / 32 * 4, 4)) * IQ3_S.get(row, at) * sign(block.bits(74, at, 1))
}
