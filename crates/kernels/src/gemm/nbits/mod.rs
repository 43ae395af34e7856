//! Weight-only quantised GEMM (MatMulNBits): B has 2, 4 or 8 bits, with a scale for each block of a column. B stays
//! quantised in memory, and the arithmetic is `f32` unless a caller asks for [`int8`].

mod int8;

use std::ops::Range;

use sardonyx_tensor::{Buffer, Result};

use super::Epilogue;
use super::gemv::{Gemv, Sums};
use super::strips::{self, AHEAD, STRIP, Strips};
use crate::simd::{Vector, unrolled};
use crate::{Cpu, Isa};

/// A block-quantised matrix, with elements `(code - zero point) * scale`. Its slices are column-major.
pub struct Blocks<'a> {
    pub bits: usize,
    pub columns: usize,
    /// The block index of each row.
    pub row_blocks: Vec<u32>,
    /// The codes, packed from the low bits of each byte. Every column takes the same whole number of bytes.
    pub codes: &'a [u8],
    pub scales: &'a [f32],
    /// The default zero point is the middle of the codes' range.
    pub zero_points: Option<&'a [f32]>,
}

/// A block-quantised B, packed in strips. Each 32-bit word holds the codes of several rows of one column.
pub struct PackedNBits {
    words: Buffer,
    scales: Buffer,
    zero_points: Option<Buffer>,
    row_blocks: Vec<u32>,
    /// The words in a block, if all blocks are in order and have that size. The GEMV path needs this.
    block_words: Option<usize>,
    bits: usize,
    blocks: usize,
    columns: usize,
    isa: Isa,
}

/// Packs a `rows` by `columns` matrix of 32-bit words into strips.
fn pack(isa: Isa, rows: usize, columns: usize, word: impl Fn(usize, usize) -> u32) -> Result<Buffer> {
    let width = STRIP * isa.lanes();
    let mut buffer = Buffer::zeroed_for::<u32>(rows.saturating_mul(columns.next_multiple_of(width)))?;
    let words = buffer.as_mut_slice::<u32>();
    for column in 0..columns {
        let first = (column - column % width) * rows + column % width;
        (0..rows).for_each(|row| words[first + row * width] = word(row, column));
    }
    Ok(buffer)
}

impl PackedNBits {
    pub fn new(isa: Isa, source: Blocks) -> Result<Self> {
        let Blocks { bits, columns, row_blocks, codes, scales, zero_points } = source;
        let (stride, blocks) = (codes.len() / columns.max(1), scales.len() / columns.max(1));
        assert!(matches!(bits, 2 | 4 | 8) && row_blocks.iter().all(|&block| (block as usize) < blocks));
        let word = |row: usize, column: usize| {
            let bytes = codes[column * stride..][..stride].iter().skip(4 * row).take(4);
            bytes.rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
        };
        let by_block = |values: &[f32]| {
            pack(isa, blocks, columns, |block, column| values[column * blocks + block].to_bits())
        };
        let block = row_blocks.iter().take_while(|&&block| block == 0).count();
        let is_regular = block > 0
            && block.is_multiple_of(32 / bits)
            && row_blocks.len().is_multiple_of(32 / bits)
            && row_blocks.chunks(block).zip(0..).all(|(rows, index)| rows.iter().all(|&own| own == index));
        Ok(Self {
            block_words: is_regular.then_some(block / (32 / bits)),
            words: pack(isa, row_blocks.len().div_ceil(32 / bits), columns, word)?,
            scales: by_block(scales)?,
            zero_points: zero_points.map(by_block).transpose()?,
            row_blocks,
            bits,
            blocks,
            columns,
            isa,
        })
    }

    fn rows(&self) -> usize {
        self.row_blocks.len()
    }

    pub fn size_in_bytes(&self) -> usize {
        self.words.len() + self.scales.len() + self.zero_points.as_ref().map_or(0, Buffer::len)
    }

    /// `output = epilogue(left * self)`, where `left` and `output` are row-major.
    pub fn multiply(&self, cpu: Cpu, left: &[f32], epilogue: Epilogue, output: &mut [f32]) -> Result<()> {
        strips::multiply(cpu, left, self, epilogue, output)
    }

    /// The packed words of a strip, starting at this row of words.
    #[inline(always)]
    fn words<V: Vector>(&self, strip: usize, row: usize) -> &[f32] {
        &self.words.as_slice()[(strip * self.rows().div_ceil(32 / self.bits) + row) * STRIP * V::LANES..]
    }

    /// The scales and zero points of one vector of a strip.
    #[inline(always)]
    fn parameters<V: Vector>(&self, strip: usize, block: usize, vector: usize) -> (V, V) {
        let at = ((strip * self.blocks + block) * STRIP + vector) * V::LANES;
        let zero_points = match &self.zero_points {
            Some(all) => V::load(&all.as_slice()[at..][..V::LANES]),
            None => V::splat((1 << (self.bits - 1)) as f32),
        };
        (V::load(&self.scales.as_slice()[at..][..V::LANES]), zero_points)
    }

    #[inline(always)]
    fn gemv_regular<V: Vector, const BITS: usize>(
        &self,
        left: &[f32],
        strip: usize,
        block_words: usize,
    ) -> [V; STRIP] {
        let (per_word, width) = (32 / BITS, STRIP * V::LANES);
        let (mut totals, mask) = ([V::zero(); STRIP], V::splat(f32::from_bits((1 << BITS) - 1)));
        let mut words = self.words::<V>(strip, 0).chunks_exact(width);
        for (block, left) in left.chunks(block_words * per_word).enumerate() {
            let parameters = [self.parameters::<V>(strip, block, 0), self.parameters::<V>(strip, block, 1)];
            let mut sums = [[V::zero(); STRIP]; 2];
            for (left, words) in left.chunks_exact(per_word).zip(&mut words) {
                unrolled!(vector < STRIP => {
                    V::prefetch(words.as_ptr().wrapping_add(vector * V::LANES).wrapping_byte_add(AHEAD));
                    let codes = V::load(&words[vector * V::LANES..]);
                    for (index, &factor) in left.iter().enumerate() {
                        let code = (codes.shift_right((index * BITS) as u32) & mask).i32_to_f32();
                        let sum = &mut sums[index % 2][vector];
                        *sum = (code - parameters[vector].1).mul_add(V::splat(factor), *sum);
                    }
                });
            }
            unrolled!(vector < STRIP => {
                totals[vector] = (sums[0][vector] + sums[1][vector]).mul_add(parameters[vector].0, totals[vector]);
            });
        }
        totals
    }
}

impl Gemv for PackedNBits {
    fn strips(&self) -> (Isa, usize, usize, usize) {
        (self.isa, self.rows(), self.columns, STRIP * self.isa.lanes())
    }

    /// Decoding takes all the registers, so the strips go one after another.
    #[inline(always)]
    fn sums<V: Vector>(&self, left: &[f32], strips: &[usize]) -> Sums<V> {
        let (block_words, mut all): (_, Sums<V>) = (self.block_words.unwrap_or(1), [[V::zero(); _]; _]);
        for (sums, &strip) in all.iter_mut().zip(strips) {
            sums[..STRIP].copy_from_slice(&match self.bits {
                2 => self.gemv_regular::<V, 2>(left, strip, block_words),
                4 => self.gemv_regular::<V, 4>(left, strip, block_words),
                _ => self.gemv_regular::<V, 8>(left, strip, block_words),
            });
        }
        all
    }
}

impl Strips for PackedNBits {
    fn has_gemv(&self) -> bool {
        self.block_words.is_some()
    }

    #[inline(always)]
    fn unpack<V: Vector>(
        &self,
        strip: usize,
        vectors: usize,
        rows: Range<usize>,
        scratch: &mut [f32],
        stride: usize,
    ) {
        let (per_word, mask) = (32 / self.bits, V::splat(f32::from_bits((1 << self.bits) - 1)));
        // The rows that share a word and a block are unpacked together.
        let mut next = rows.start;
        while next < rows.end {
            let (words, block) = (self.words::<V>(strip, next / per_word), self.row_blocks[next]);
            let end = rows.end.min((next + 1).next_multiple_of(per_word));
            let together = self.row_blocks[next..end].iter().take_while(|&&other| other == block).count();
            for vector in 0..vectors {
                let (scales, zero_points) = self.parameters::<V>(strip, block as usize, vector);
                let words = &words[vector * V::LANES..][..V::LANES];
                V::prefetch(words.as_ptr().wrapping_byte_add(AHEAD));
                let mut codes = V::load(words).shift_right((next % per_word * self.bits) as u32);
                for row in next - rows.start..next - rows.start + together {
                    let target = &mut scratch[row * stride + vector * V::LANES..][..V::LANES];
                    (((codes & mask).i32_to_f32() - zero_points) * scales).store(target);
                    codes = codes.shift_right(self.bits as u32);
                }
            }
            next += together;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, noise};

    #[test]
    fn matches_a_product_with_the_floats_that_it_stands_for() {
        for (bits, block, count, depth, columns) in [
            (4, 32, 1, 600, 70),
            (2, 16, 1, 48, 5),
            (8, 16, 1, 44, 33),
            (4, 16, 1, 41, 9),
            (2, 16, 7, 41, 5),
            (8, 16, 20, 300, 33),
            (4, 32, 1, 96, 150),
            (4, 16, 7, 48, 21),
            (4, 64, 134, 160, 40),
        ] {
            let blocks = usize::div_ceil(depth, block);
            let stride = blocks * block * bits / 8;
            let codes: Vec<u8> = noise(columns * stride, 1)
                .iter()
                .map(|x| x.to_bits() as u8 ^ (x.to_bits() >> 12) as u8)
                .collect();
            // Each block of A has the greatest code, so rounding A to 8 bits changes nothing.
            let step = |(at, x): (usize, f32)| if at % 16 == 5 { 127.0 } else { (x * 127.0).round() } / 128.0;
            let left: Vec<f32> = noise(count * depth, 2).into_iter().enumerate().map(step).collect();
            let (scales, zeros) = (noise(columns * blocks, 3), noise(columns * blocks, 4));
            let zero_points = (bits != 4 || block == 16).then_some(&zeros[..]);
            let weight = |row: usize, column: usize| {
                let code = u32::from(codes[column * stride + row * bits / 8]) >> (row * bits % 8)
                    & ((1 << bits) - 1);
                let at = column * blocks + row / block;
                (f64::from(code) - zero_points.map_or(8.0, |all| all[at].into())) * f64::from(scales[at])
            };
            let sum = |at: usize| {
                (0..depth)
                    .map(|row| f64::from(left[at / columns * depth + row]) * weight(row, at % columns))
                    .sum()
            };
            let expected: Vec<f64> = (0..count * columns).map(sum).collect();
            for cpu in Cpu::all_variants() {
                let row_blocks = (0..depth).map(|row| (row / block) as u32).collect();
                let packed = PackedNBits::new(
                    cpu.isa,
                    Blocks { bits, columns, row_blocks, codes: &codes, scales: &scales, zero_points },
                );
                let packed = packed.unwrap();
                for multiply in [PackedNBits::multiply, PackedNBits::multiply_in_8_bits] {
                    let mut got = vec![0.0; expected.len()];
                    multiply(&packed, cpu, &left, Epilogue::default(), &mut got).unwrap();
                    assert_close(&got, &expected, 1e-5, (1 << bits) as f64, (bits, cpu));
                }
            }
        }
    }
}
