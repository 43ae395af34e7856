//! The kernels that copy one plane: rows and columns of units, with any strides.

use std::array::from_fn;
use std::convert::identity;

use crate::simd::{Lanes, Vector, unrolled, with_vector};
use crate::strided::Axis;
use crate::{Isa, vectorized};

/// The strides and the unit are in bytes.
#[derive(Clone, Copy)]
pub struct Plane {
    pub unit: usize,
    pub rows: Axis<2>,
    pub columns: Axis<2>,
}

/// # Safety
/// The plane must be valid from both pointers on, which need not be aligned. No other thread may use the target's.
type Kernel = unsafe fn(Isa, &Plane, *const u8, *mut u8);

pub fn kernel(unit: usize) -> Kernel {
    match unit {
        1 => elements::<u8, 16>,
        2 => elements::<u16, 8>,
        4 => elements::<u32, 4>,
        8 => elements::<u64, 2>,
        3 => runs::<2>,
        5..8 => runs::<4>,
        9..=16 => runs::<8>,
        17..=32 => runs::<16>,
        33..=64 => runs::<32>,
        65..=128 => runs::<64>,
        129..=256 => runs::<128>,
        _ => runs::<0>,
    }
}

impl Plane {
    /// Calls `copy` for each unit, along the rows if the columns are too few to make a loop.
    #[inline(always)]
    fn for_units(&self, source: *const u8, target: *mut u8, copy: impl Fn(*const u8, *mut u8)) {
        /// The rows whose cache lines are still in L1 when the next column comes.
        const BAND: usize = 128;
        let line = identity(
            #[inline(always)]
            |starts: [isize; 2], Axis { size, strides }: Axis<2>| {
                for at in 0..size as isize {
                    copy(
                        source.wrapping_offset(starts[0] + at * strides[0]),
                        target.wrapping_offset(starts[1] + at * strides[1]),
                    );
                }
            },
        );
        if self.columns.size >= self.rows.size.min(8) {
            return (0..self.rows.size).for_each(
                #[inline(always)]
                |row| line(self.offsets(row, 0), self.columns),
            );
        }
        for first in (0..self.rows.size).step_by(BAND) {
            for column in 0..self.columns.size {
                line(
                    self.offsets(first, column),
                    Axis { size: BAND.min(self.rows.size - first), ..self.rows },
                );
            }
        }
    }

    #[inline(always)]
    fn offsets(&self, row: usize, column: usize) -> [isize; 2] {
        from_fn(|side| row as isize * self.rows.strides[side] + column as isize * self.columns.strides[side])
    }
}

/// Copies each unit of `HALF` to `2 * HALF` bytes as two moves that may overlap, or with a call if `HALF` is zero.
unsafe fn runs<const HALF: usize>(isa: Isa, plane: &Plane, source: *const u8, target: *mut u8) {
    let unit = plane.unit;
    vectorized!(
        isa,
        plane.for_units(
            source,
            target,
            #[inline(always)]
            |from, to| {
                // SAFETY: as for `Kernel`.
                unsafe {
                    if HALF == 0 {
                        return to.copy_from_nonoverlapping(from, unit);
                    }
                    to.copy_from_nonoverlapping(from, HALF);
                    to.add(unit - HALF).copy_from_nonoverlapping(from.add(unit - HALF), HALF);
                }
            }
        )
    );
}

/// Copies units of the type `T`, of which `SIDE` fill 16 bytes.
unsafe fn elements<T: Copy, const SIDE: usize>(isa: Isa, plane: &Plane, source: *const u8, target: *mut u8) {
    let (Plane { rows, columns, .. }, size) = (*plane, size_of::<T>() as isize);
    let is_dense = columns.strides[1] == size;
    let transposes = is_dense && rows.strides[0] == size;
    let interleaves = transposes && rows.strides[1] == size * columns.size as isize;
    let separates = transposes && columns.strides[0] == size * rows.size as isize;
    let (from, to) = (source.cast::<T>(), target.cast::<T>());
    let step =
        (is_dense && columns.size >= 8 && columns.strides[0] % size == 0).then(|| columns.strides[0] / size);
    let fills_vectors = transposes && SIDE <= 4 && columns.size >= isa.lanes() * SIDE / 4 && rows.size >= 4;
    if let Some(step @ 1..) =
        (fills_vectors && columns.strides[0] % size == 0).then(|| columns.strides[0] / size)
    {
        // SAFETY: as for `Kernel`.
        return with_vector!(isa, V => unsafe {
            match SIDE {
                4 => vector_tiles::<V>(plane, step as usize, source.cast(), target.cast()),
                _ => vector_tiles::<<V as Vector>::Doubles>(plane, step as usize, source.cast(), target.cast()),
            }
        });
    }
    // SAFETY: as for `Kernel`.
    vectorized!(isa, unsafe {
        match (columns.size, rows.size, step) {
            (2, 8.., _) if interleaves => interleave::<T, 2>(from, columns.strides[0], to, rows.size),
            (3, 8.., _) if interleaves => interleave::<T, 3>(from, columns.strides[0], to, rows.size),
            (4, 8.., _) if interleaves => interleave::<T, 4>(from, columns.strides[0], to, rows.size),
            (8.., 2, _) if separates => separate::<T, 2>(from, to, rows.strides[1], columns.size),
            (8.., 3, _) if separates => separate::<T, 3>(from, to, rows.strides[1], columns.size),
            (8.., 4, _) if separates => separate::<T, 4>(from, to, rows.strides[1], columns.size),
            _ if transposes && rows.size >= SIDE && columns.size >= SIDE => {
                tiles::<SIDE>(plane, source, target)
            }
            (.., Some(0)) => lines::<T, 0>(plane, from, to),
            (.., Some(-1)) => lines::<T, -1>(plane, from, to),
            (.., Some(2)) => lines::<T, 2>(plane, from, to),
            _ => plane.for_units(
                source,
                target,
                #[inline(always)]
                |from, to| {
                    to.cast::<T>().write_unaligned(from.cast::<T>().read_unaligned());
                },
            ),
        }
    });
}

/// Copies dense target rows, whose source elements are `STEP` apart.
#[inline(always)]
unsafe fn lines<T: Copy, const STEP: isize>(plane: &Plane, source: *const T, target: *mut T) {
    let (rows, count) = (plane.rows, plane.columns.size as isize);
    for row in 0..rows.size as isize {
        // SAFETY: as for `Kernel`.
        unsafe {
            let (from, to) =
                (source.byte_offset(row * rows.strides[0]), target.byte_offset(row * rows.strides[1]));
            let first = from.read_unaligned();
            for at in 0..count {
                to.offset(at).write_unaligned(if STEP == 0 {
                    first
                } else {
                    from.offset(at * STEP).read_unaligned()
                });
            }
        }
    }
}

/// Interleaves `N` lines of `len` elements, which are `stride` bytes apart.
#[inline(always)]
unsafe fn interleave<T: Copy, const N: usize>(source: *const T, stride: isize, target: *mut T, len: usize) {
    for at in 0..len {
        // SAFETY: as for `Kernel`.
        unsafe {
            let pixel: [T; N] =
                from_fn(|line| source.byte_offset(line as isize * stride).add(at).read_unaligned());
            unrolled!(line < N => target.add(at * N + line).write_unaligned(pixel[line]));
        }
    }
}

/// The inverse of [`interleave`].
#[inline(always)]
unsafe fn separate<T: Copy, const N: usize>(source: *const T, target: *mut T, stride: isize, len: usize) {
    for at in 0..len {
        // SAFETY: as for `Kernel`.
        unsafe {
            let pixel: [T; N] = from_fn(|line| source.add(at * N + line).read_unaligned());
            unrolled!(line < N => target.byte_offset(line as isize * stride).add(at).write_unaligned(pixel[line]));
        }
    }
}

/// Transposes in tiles of four rows by one vector, for source lines that are `step` elements apart. The last tile of each
/// axis overlaps the one before it.
#[inline(always)]
unsafe fn vector_tiles<V: Lanes>(
    plane: &Plane,
    step: usize,
    source: *const V::Element,
    target: *mut V::Element,
) {
    // A block uses up whole cache lines on both sides, so that no stride can evict them before that.
    let (Plane { rows, columns, .. }, line) = (*plane, 64 / size_of::<V::Element>());
    let band = 4 * line;
    for top in (0..rows.size).step_by(band) {
        for first in (0..columns.size).step_by(line) {
            for row in (top..rows.size.min(top + band)).step_by(4).map(|row| row.min(rows.size - 4)) {
                unrolled!(vector < 4 => if vector * V::LANES < line && first + vector * V::LANES < columns.size {
                    let column = (first + vector * V::LANES).min(columns.size - V::LANES);
                    // SAFETY: as for `Kernel`.
                    unsafe {
                        let (four, to) = (V::read_columns(source.add(column * step + row), step), target.add(column));
                        unrolled!(at < 4 => four[at].write(to.byte_offset((row + at) as isize * rows.strides[1])));
                    }
                });
            }
        }
    }
}

/// Transposes in square tiles of 16 bytes a side, in registers. The last tile of each axis overlaps the one before it.
#[inline(always)]
unsafe fn tiles<const SIDE: usize>(plane: &Plane, source: *const u8, target: *mut u8) {
    /// The rows that are done together, so that each cache line of the source is read once.
    const BAND: usize = 16;
    let Plane { rows, columns, .. } = *plane;
    for band in (0..rows.size).step_by(BAND) {
        for column in (0..columns.size).step_by(SIDE) {
            for row in (band..rows.size.min(band + BAND)).step_by(SIDE) {
                let [from, to] = plane.offsets(row.min(rows.size - SIDE), column.min(columns.size - SIDE));
                let mut tile = [[0; 16]; SIDE];
                for (line, bytes) in tile.iter_mut().enumerate() {
                    // SAFETY: as for `Kernel`.
                    *bytes = unsafe {
                        source.offset(from + line as isize * columns.strides[0]).cast::<[u8; 16]>().read()
                    };
                }
                // A perfect shuffle, repeated once for each bit of an index, swaps the rows with the columns.
                unrolled!(round < 4 => if 1 << round < SIDE {
                    let old = tile;
                    unrolled!(line < 8 => if line < SIDE / 2 {
                        [tile[2 * line], tile[2 * line + 1]] = zip::<SIDE>(old[line], old[line + SIDE / 2]);
                    });
                });
                for (line, bytes) in tile.into_iter().enumerate() {
                    // SAFETY: as for `Kernel`.
                    unsafe {
                        target.offset(to + line as isize * rows.strides[1]).cast::<[u8; 16]>().write(bytes)
                    };
                }
            }
        }
    }
}

/// Alternates the `SIDE` elements of `a` with those of `b`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn zip<const SIDE: usize>(a: [u8; 16], b: [u8; 16]) -> [[u8; 16]; 2] {
    use std::arch::x86_64::*;
    let [a, b]: [__m128i; 2] = bytemuck::cast([a, b]);
    // SAFETY: every x86-64 processor has SSE2.
    bytemuck::cast(unsafe {
        match SIDE {
            16 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
            8 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
            4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
            _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
        }
    })
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn zip<const SIDE: usize>(a: [u8; 16], b: [u8; 16]) -> [[u8; 16]; 2] {
    let size = 16 / SIDE;
    from_fn(|half| from_fn(|at| [a, b][at / size % 2][8 * half + at / size / 2 * size + at % size]))
}
