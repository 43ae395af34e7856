//! Integer arithmetic on the bits of a [`Vector`](super::Vector). All of it wraps around.

use super::Lanes;

/// A register read as `i32` lanes, as twice as many `i16`, or as four times as many bytes.
pub trait Integers: Lanes<Element = f32> {
    /// Whether [`pair_products`](Self::pair_products) is one instruction.
    const HAS_PAIR_PRODUCTS: bool = false;

    /// Like `outlined`, with the instruction for [`dot_bytes`](Self::dot_bytes) enabled too.
    ///
    /// # Safety
    /// The processor must [have it](crate::Isa::byte_dot).
    #[inline(always)]
    unsafe fn outlined_with_dot(body: impl FnOnce()) {
        Self::outlined(body);
    }

    /// Widens `2 * LANES` signed bytes to `i16`.
    ///
    /// # Safety
    /// That many bytes must be readable, here and in `read_u8`.
    unsafe fn read_i8(from: *const i8) -> Self;
    unsafe fn read_u8(from: *const u8) -> Self;

    /// Converts `LANES` unsigned bytes to `f32`.
    ///
    /// # Safety
    /// That many bytes must be readable.
    unsafe fn read_bytes(from: *const u8) -> Self;

    /// Rounds four vectors of floats to integers, ties to even, adds `offset` and packs them into bytes, in order. The
    /// results must be from 0 to 255.
    fn to_bytes(values: [Self; 4], offset: i16) -> Self;

    fn add_i16(self, other: Self) -> Self;
    fn sub_i16(self, other: Self) -> Self;
    fn times_i16(self, factor: i16) -> Self;
    fn add_i32(self, other: Self) -> Self;
    fn sub_i32(self, other: Self) -> Self;
    fn times_i32(self, factor: i32) -> Self;
    /// Shifts each lane right by less than 32, filling with zeros.
    fn shift_right(self, count: u32) -> Self;
    fn shift_right_signed(self, count: u32) -> Self;
    fn i32_to_f32(self) -> Self;

    /// Adds to each `i32` the dot product of the `i16` pairs of `a` and `b` in that lane.
    fn dot_s16s16(self, a: Self, b: Self) -> Self;

    #[inline(always)]
    fn splat_bits(bits: u32) -> Self {
        Self::splat(f32::from_bits(bits))
    }

    /// For each `i16`, the dot product of two `u8` of `a` and two `i8` of `b`. It must fit.
    #[inline(always)]
    fn pair_products(_a: Self, _b: Self) -> Self {
        unreachable!("this instruction set has no such instruction")
    }

    /// Adds [`pair_products`](Self::pair_products) to each `i16`.
    #[inline(always)]
    fn add_pair_products(self, a: Self, b: Self) -> Self {
        self.add_i16(Self::pair_products(a, b))
    }

    /// Adds to each `i32` the dot product of four `u8` of `a` and four `i8` of `b`. The
    /// [`pair_products`](Self::pair_products) must fit an `i16`.
    #[inline(always)]
    fn dot_u8s8(self, a: Self, b: Self) -> Self {
        self.dot_s16s16(Self::pair_products(a, b), Self::splat_bits(ONES))
    }

    /// Two steps of [`dot_u8s8`](Self::dot_u8s8), with one multiplication fewer. The sum of their pair products must fit
    /// an `i16`.
    #[inline(always)]
    fn dot_u8s8_twice(self, a: [Self; 2], b: [Self; 2]) -> Self {
        self.dot_s16s16(Self::pair_products(a[0], b[0]).add_pair_products(a[1], b[1]), Self::splat_bits(ONES))
    }

    /// Adds to each `i32` the dot product of four bytes of `a` and four `i8` of `b`, of any values.
    /// [`Isa::byte_dot`](crate::Isa::byte_dot) says whether those of `a` are signed.
    ///
    /// # Safety
    /// Call this only inside [`outlined_with_dot`](Self::outlined_with_dot).
    #[inline(always)]
    unsafe fn dot_bytes(self, _a: Self, _b: Self) -> Self {
        unreachable!("this instruction set has no such instruction")
    }
}

/// A pair of `i16` ones.
pub const ONES: u32 = 0x0001_0001;
