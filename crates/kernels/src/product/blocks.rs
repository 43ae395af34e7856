//! Weights of 2, 4 or 8 bits, with a scale for each block of a column.
//!
//! They stay that narrow in memory, and become floats a pass at a time. The products are those of `f32`.

use sardonyx_tensor::{Buffer, Result};

use super::Epilogue;
use super::driver::{Product, Right, Rows};
use super::tile::Arithmetic;
use crate::simd::Vector;
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

/// A matrix whose element is `(code - zero point) * scale`. Everything here is column by column.
pub struct Blocks<'a> {
    pub bits: usize,
    pub columns: usize,
    /// For each row, the block that it is in.
    pub row_blocks: Vec<u32>,
    /// The low bits of a byte come first. Each column has as many whole bytes.
    pub codes: &'a [u8],
    pub scales: &'a [f32],
    /// By default, the middle of the codes' range.
    pub zero_points: Option<&'a [f32]>,
}

/// Panels in which a word holds the codes of several rows of one column.
pub struct PackedBlocks {
    words: Buffer,
    scales: Buffer,
    zero_points: Option<Buffer>,
    row_blocks: Vec<u32>,
    bits: usize,
    blocks: usize,
    columns: usize,
    isa: Isa,
}

/// Lays out `rows` by `columns` words in panels.
fn pack(isa: Isa, rows: usize, columns: usize, word: impl Fn(usize, usize) -> u32) -> Result<Buffer> {
    let padded = columns.next_multiple_of(isa.lanes());
    let mut buffer = Buffer::zeroed_for::<u32>(rows.saturating_mul(padded))?;
    let words = buffer.as_mut_slice::<u32>();
    for column in 0..columns {
        let first = column - column % isa.tile_width();
        let width = isa.tile_width().min(padded - first);
        (0..rows).for_each(|row| words[first * rows + row * width + column - first] = word(row, column));
    }
    Ok(buffer)
}

impl PackedBlocks {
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
        Ok(Self {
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

    pub fn rows(&self) -> usize {
        self.row_blocks.len()
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn size_in_bytes(&self) -> usize {
        self.words.len() + self.scales.len() + self.zero_points.as_ref().map_or(0, Buffer::len)
    }

    /// `output = epilogue(left * self)`, where `left` and `output` are row-major.
    pub fn multiply(&self, cpu: Cpu, left: &[f32], epilogue: Epilogue, output: &mut [f32]) -> Result<()> {
        let rows = Rows::dense(output.len() / self.columns.max(1), self.rows(), self.columns);
        // SAFETY: dense rows do not overlap, and the output is borrowed exclusively.
        unsafe {
            Product { left, rows: &rows, right: self, epilogue, output: &Disjoint::new(output) }.run(cpu)
        }
    }
}

impl Right for PackedBlocks {
    const ARITHMETIC: Arithmetic = Arithmetic::Float;
    const UNPACKS: bool = true;

    fn layout(&self) -> (Isa, usize, usize) {
        (self.isa, self.rows(), self.columns)
    }

    #[inline(always)]
    fn words<'s, V: Vector>(
        &'s self,
        column: usize,
        width: usize,
        row: usize,
        count: usize,
        room: &'s mut [f32],
    ) -> &'s [f32] {
        let per_word = 32 / self.bits;
        let words = &self.words.as_slice::<f32>()[column * self.rows().div_ceil(per_word)..];
        let (mask, middle) =
            (V::splat(f32::from_bits((1 << self.bits) - 1)), V::splat((1 << (self.bits - 1)) as f32));
        // The rows that share a word and a block are unpacked together.
        let mut next = row;
        while next < row + count {
            let (word, block) = (next / per_word, self.row_blocks[next]);
            let end = (row + count).min((word + 1) * per_word);
            let together = self.row_blocks[next..end].iter().take_while(|&&other| other == block).count();
            let (by_block, targets) = (
                column * self.blocks + block as usize * width,
                &mut room[(next - row) * width..][..together * width],
            );
            V::prefetch(words.as_ptr().wrapping_add(word * width + 512));
            for at in (0..width).step_by(V::LANES) {
                let scale = V::load(&self.scales.as_slice()[by_block + at..][..V::LANES]);
                let zero_point = self
                    .zero_points
                    .as_ref()
                    .map_or(middle, |all| V::load(&all.as_slice()[by_block + at..][..V::LANES]));
                let mut codes = V::load(&words[word * width + at..][..V::LANES])
                    .shift_right((next % per_word * self.bits) as u32);
                for index in 0..together {
                    (((codes & mask).i32_to_f32() - zero_point) * scale)
                        .store(&mut targets[index * width + at..][..V::LANES]);
                    codes = codes.shift_right(self.bits as u32);
                }
            }
            next += together;
        }
        room
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, noise};

    #[test]
    fn matches_a_product_with_the_floats_that_it_stands_for() {
        for (bits, block, count, depth, columns) in
            [(4, 32, 1, 600, 70), (2, 16, 7, 41, 5), (8, 16, 20, 300, 33)]
        {
            let blocks = usize::div_ceil(depth, block);
            let stride = blocks * block * bits / 8;
            let codes: Vec<u8> = noise(columns * stride, 1)
                .iter()
                .map(|x| x.to_bits() as u8 ^ (x.to_bits() >> 12) as u8)
                .collect();
            let (left, scales, zeros) =
                (noise(count * depth, 2), noise(columns * blocks, 3), noise(columns * blocks, 4));
            let zero_points = (bits != 4).then_some(&zeros[..]);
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
                let packed = PackedBlocks::new(
                    cpu.isa,
                    Blocks { bits, columns, row_blocks, codes: &codes, scales: &scales, zero_points },
                );
                let mut got = vec![0.0; expected.len()];
                packed.unwrap().multiply(cpu, &left, Epilogue::default(), &mut got).unwrap();
                assert_close(&got, &expected, 1e-5, (1 << bits) as f64, (bits, cpu));
            }
        }
    }
}
