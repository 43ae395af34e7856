//! The integer micro-kernel: accumulates a tile of `i32` sums in registers.

use crate::simd::{Vector, once, unrolled};

/// The codes in the 32-bit words of A and B, and the instructions that multiply them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dot {
    /// Pairs of `i16`, by `pmaddwd`. It suits any weights on any processor.
    S16S16,
    /// Four `u8` by four `i8`, by `pmaddubsw`. Each pair of products must fit an `i16`.
    U8S8,
    /// The same for two words at once, a third faster. Each pair, with that of the next word, must fit an `i16`.
    U8S8Twice,
    /// Four bytes by four, with VNNI or NEON's `sdot`.
    Bytes,
}

impl Dot {
    const ALL: [Self; 4] = [Self::S16S16, Self::U8S8, Self::U8S8Twice, Self::Bytes];

    pub fn codes_per_word(self) -> usize {
        if self == Self::S16S16 { 2 } else { 4 }
    }
}

/// More rows of one vector of B, for `pmaddubsw`: the word of A that each multiplies, and the rows.
pub type ExtraRows<'a> = (&'a [u32], *const f32);

pub const MAX_VECTORS: usize = 4;
pub const NO_EXTRA_ROWS: [ExtraRows; MAX_VECTORS] = [(&[], std::ptr::null()); MAX_VECTORS];

/// The product of some rows of A with one K block of one panel of B.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    /// A, whose rows are `left_stride` bytes apart. It need not be aligned.
    pub left: *const u8,
    pub left_stride: usize,
    pub rows: usize,
    /// K. It is even unless the dot product is S16S16.
    pub words: usize,
    /// B, with a row of `width` words, in whole vectors, for each word of K.
    pub right: *const f32,
    pub width: usize,
    /// For each vector. Their words are counted from before `first_word`.
    pub extras: [ExtraRows<'a>; MAX_VECTORS],
    pub first_word: usize,
    pub sums: *mut f32,
    pub sums_stride: usize,
    /// Whether the sums hold those of an earlier K block.
    pub accumulates: bool,
    /// The bytes that the tiles prefetch between them.
    pub upcoming: *const [i8],
}

impl Block<'_> {
    /// Runs the micro-kernel over the rows, in tiles of nearly equal height.
    ///
    /// # Safety
    /// A, B and the sums must be valid for these sizes, and the processor must have the instructions of `dot`.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(&self, dot: Dot) {
        let tiles = self.rows.div_ceil(if dot == Dot::U8S8Twice { 4 } else { 6 });
        let (height, taller) = (self.rows / tiles, self.rows % tiles);
        let (vectors, step) =
            (self.width / V::LANES, self.upcoming.len().div_ceil(tiles * self.words.div_ceil(2).max(1)));
        // SAFETY: the caller's promise.
        unsafe {
            if taller > 0 {
                select_kernel::<V>(dot, height + 1, vectors)(self, [0, 0], taller, step);
            }
            select_kernel::<V>(dot, height, vectors)(
                self,
                [taller, taller * (height + 1)],
                tiles - taller,
                step,
            );
        }
    }
}

/// Takes the index and the first row of the first tile, the number of tiles, and the bytes to prefetch in two steps of K.
type Microkernel = unsafe fn(&Block, [usize; 2], usize, usize);

#[inline(always)]
fn select_kernel<V: Vector>(dot: Dot, height: usize, vectors: usize) -> Microkernel {
    macro_rules! select_kernel {
        ($($height:literal),*) => {
            match (height, vectors) {
                $(($height, 1) => kernel_for_tile::<V, $height, 1>(dot),
                ($height, 2) => kernel_for_tile::<V, $height, 2>(dot),
                ($height, 3) if const { V::TILE_VECTORS > 2 } => kernel_for_tile::<V, $height, 3>(dot),
                ($height, 4) if const { V::TILE_VECTORS > 2 } => kernel_for_tile::<V, $height, 4>(dot),)*
                _ => unreachable!("no tile is {height} by {vectors}"),
            }
        };
    }
    select_kernel!(1, 2, 3, 4, 5, 6)
}

#[inline(always)]
fn kernel_for_tile<V: Vector, const ROWS: usize, const VECTORS: usize>(dot: Dot) -> Microkernel {
    match dot {
        Dot::S16S16 => tiles::<V, ROWS, VECTORS, { Dot::S16S16 as usize }>,
        Dot::U8S8 if const { V::HAS_PAIR_PRODUCTS } => tiles::<V, ROWS, VECTORS, { Dot::U8S8 as usize }>,
        Dot::U8S8Twice if const { V::HAS_PAIR_PRODUCTS && ROWS <= 4 } => {
            tiles::<V, ROWS, VECTORS, { Dot::U8S8Twice as usize }>
        }
        Dot::Bytes if const { V::HAS_FMA } => tiles::<V, ROWS, VECTORS, { Dot::Bytes as usize }>,
        _ => unreachable!("this instruction set has no {dot:?} tile of {ROWS} rows"),
    }
}

/// # Safety
/// As for [`Block::run`].
unsafe fn tiles<V: Vector, const ROWS: usize, const VECTORS: usize, const DOT: usize>(
    block: &Block,
    [index, row]: [usize; 2],
    count: usize,
    step: usize,
) {
    let body = once(
        #[inline(always)]
        move || {
            for at in 0..count {
                let upcoming =
                    block.upcoming.cast::<i8>().wrapping_add((index + at) * step * block.words.div_ceil(2));
                // SAFETY: the caller's promise.
                unsafe { tile::<V, ROWS, VECTORS, DOT>(block, row + at * ROWS, upcoming, step) };
            }
        },
    );
    if const { DOT == Dot::Bytes as usize } {
        // SAFETY: the caller's promise.
        unsafe { V::outlined_with_dot(body) }
    } else {
        V::outlined(body);
    }
}

/// # Safety
/// As for [`Block::run`].
#[inline(always)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize, const DOT: usize>(
    block: &Block,
    first: usize,
    mut upcoming: *const i8,
    step: usize,
) {
    let (mut sums, mut left) = ([[V::zero(); VECTORS]; ROWS], [block.left.cast::<f32>(); ROWS]);
    // SAFETY: the caller's promise.
    unsafe {
        let target = block.sums.add(first * block.sums_stride);
        unrolled!(row < ROWS => left[row] = left[row].byte_add((first + row) * block.left_stride));
        if block.accumulates {
            unrolled!(row < ROWS => unrolled!(vector < VECTORS => {
                sums[row][vector] = V::read(target.add(row * block.sums_stride + vector * V::LANES));
            }));
        }
        let (mut at, mut right) = (0, block.right);
        while at + 2 <= block.words {
            V::prefetch(upcoming.cast());
            if const { DOT == Dot::U8S8Twice as usize } {
                let mut weights = [[V::zero(); 2]; VECTORS];
                unrolled!(word < 2 => unrolled!(vector < VECTORS => {
                    weights[vector][word] = V::read(right.add((word * VECTORS + vector) * V::LANES));
                }));
                unrolled!(row < ROWS => {
                    let words = [V::splat(left[row].add(at).read_unaligned()), V::splat(left[row].add(at + 1).read_unaligned())];
                    unrolled!(vector < VECTORS => sums[row][vector] = sums[row][vector].dot_u8s8_twice(words, weights[vector]));
                });
            } else {
                accumulate::<V, ROWS, VECTORS, DOT>(&mut sums, &left, at, right);
                accumulate::<V, ROWS, VECTORS, DOT>(&mut sums, &left, at + 1, right.add(VECTORS * V::LANES));
            }
            (at, right, upcoming) = (at + 2, right.add(2 * VECTORS * V::LANES), upcoming.wrapping_add(step));
        }
        if const { DOT == Dot::U8S8 as usize || DOT == Dot::U8S8Twice as usize } {
            unrolled!(vector < VECTORS => {
                let (words, rows) = block.extras[vector];
                for (index, &word) in words.iter().enumerate() {
                    let (at, weights) = (word as usize - block.first_word, V::read(rows.add(index * V::LANES)));
                    unrolled!(row < ROWS => {
                        sums[row][vector] = sums[row][vector].dot_u8s8(V::splat(left[row].add(at).read_unaligned()), weights);
                    });
                }
            }; 0 1 2 3);
        }
        if const { DOT == Dot::S16S16 as usize } && at < block.words {
            accumulate::<V, ROWS, VECTORS, DOT>(&mut sums, &left, at, right);
        }
        unrolled!(row < ROWS => unrolled!(vector < VECTORS => {
            sums[row][vector].write(target.add(row * block.sums_stride + vector * V::LANES));
        }));
    }
}

/// One step of K: adds the products of word `at` of each row of A with one row of B.
///
/// # Safety
/// As for [`Block::run`].
#[inline(always)]
unsafe fn accumulate<V: Vector, const ROWS: usize, const VECTORS: usize, const DOT: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    left: &[*const f32; ROWS],
    at: usize,
    right: *const f32,
) {
    let mut weights = [V::zero(); VECTORS];
    // SAFETY: the caller's promise.
    unsafe {
        unrolled!(vector < VECTORS => weights[vector] = V::read(right.add(vector * V::LANES)));
        unrolled!(row < ROWS => {
            let word = V::splat(left[row].add(at).read_unaligned());
            unrolled!(vector < VECTORS => sums[row][vector] = match const { Dot::ALL[DOT] } {
                Dot::S16S16 => sums[row][vector].dot_s16s16(word, weights[vector]),
                Dot::U8S8 | Dot::U8S8Twice => sums[row][vector].dot_u8s8(word, weights[vector]),
                Dot::Bytes => sums[row][vector].dot_bytes(word, weights[vector]),
            });
        });
    }
}
