//! The float arithmetic that vectors of `f32` and of `f64` share.

use std::ops::{Add, BitAnd, BitXor, Div, Mul, Neg, Sub};

use sardonyx_tensor::Number;

use super::{MAX_LANES, Vector};

/// `f32` or `f64`.
pub trait Float:
    Number
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The vector of this type in the instruction set of `V`.
    #[doc(hidden)]
    type Lanes<V: Vector>: Lanes<Element = Self>;
}

impl Float for f32 {
    type Lanes<V: Vector> = V;
}

impl Float for f64 {
    type Lanes<V: Vector> = V::Doubles;
}

/// A register of floats.
pub trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
{
    type Element: Float;
    type Mask: Copy;

    const LANES: usize;
    /// Whether [`mul_add`](Self::mul_add) rounds once.
    const HAS_FMA: bool = true;
    const IS_DOUBLE: bool = size_of::<Self::Element>() == 8;

    /// Runs `body` in a non-inlined function that is compiled with this instruction set's target features.
    fn outlined<R>(body: impl FnOnce() -> R) -> R;

    fn splat(value: Self::Element) -> Self;

    /// # Safety
    /// `LANES` elements must be readable. They need not be aligned.
    #[inline(always)]
    unsafe fn read(from: *const Self::Element) -> Self {
        // SAFETY: the caller's promise, and a vector is nothing but its lanes.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// `LANES` elements must be writable. They need not be aligned.
    #[inline(always)]
    unsafe fn write(self, to: *mut Self::Element) {
        // SAFETY: as in `read`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Reads `count <= LANES` elements, and leaves zeros in the other lanes.
    ///
    /// # Safety
    /// `count` elements must be readable.
    #[inline(always)]
    unsafe fn read_first(from: *const Self::Element, count: usize) -> Self {
        let mut lanes = Self::zero().to_array();
        // SAFETY: the caller's promise, and no vector has more lanes than the array.
        unsafe {
            copy_few::<Self>(from, lanes.as_mut_ptr(), count);
            Self::read(lanes.as_ptr())
        }
    }

    /// The first four columns of `LANES` rows that are `stride` apart.
    ///
    /// # Safety
    /// Those elements must be readable. They need not be aligned.
    #[inline(always)]
    unsafe fn read_columns(from: *const Self::Element, stride: usize) -> [Self; 4] {
        let mut columns = [Self::zero(); 4];
        super::unrolled!(column < 4 => {
            // SAFETY: the caller's promise.
            columns[column] = Self::zero().map_lanes(|row, _| unsafe { from.add(row * stride + column).read_unaligned() });
        });
        columns
    }

    /// AVX2 uses this default too, since its masked store is microcoded on AMD's processors.
    ///
    /// # Safety
    /// `count <= LANES` elements must be writable.
    #[inline(always)]
    unsafe fn write_first(self, to: *mut Self::Element, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { copy_few::<Self>((&raw const self).cast(), to, count) }
    }

    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;

    /// `a * b + self`, for an accumulator of a register tile.
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }

    /// `if self < other { self } else { other }`: a NaN in `other` survives, and one in `self` does not.
    fn min(self, other: Self) -> Self;
    /// `if self > other { self } else { other }`.
    fn max(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    /// Rounds to the nearest integer, ties to even.
    fn round(self) -> Self;

    fn less(self, other: Self) -> Self::Mask;
    fn at_most(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn all(mask: Self::Mask) -> bool;

    /// The sum of the lanes.
    fn sum(self) -> Self::Element;

    /// The horizontal maximum. No lane may be NaN.
    #[inline(always)]
    fn greatest(self) -> Self::Element {
        let lanes = self.to_array();
        lanes[1..Self::LANES].iter().fold(lanes[0], |a, &b| if b > a { b } else { a })
    }

    /// Shifts each lane's bits left by the width of the mantissa, which moves its low bits into the exponent field.
    fn shift_into_exponent(self) -> Self;
    /// Shifts each lane's bits right by the width of the mantissa.
    fn shift_from_exponent(self) -> Self;

    /// A constant, rounded to the element type.
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::splat(Self::Element::from_f64(value))
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::of(0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.flip_sign(self)
    }

    #[inline(always)]
    fn neg(self) -> Self {
        self ^ Self::of(-0.0)
    }

    /// Negates the lanes in which `sign` has its sign bit set.
    #[inline(always)]
    fn flip_sign(self, sign: Self) -> Self {
        self ^ (sign & Self::of(-0.0))
    }

    /// Loads the first `LANES` elements, padding with zeros if the slice is shorter.
    #[inline(always)]
    fn load(from: &[Self::Element]) -> Self {
        // SAFETY: no more is read than the slice has.
        unsafe { Self::read_up_to(from.as_ptr(), from.len()) }
    }

    /// # Safety
    /// `count` elements must be readable, or `LANES` if those are fewer.
    #[inline(always)]
    unsafe fn read_up_to(from: *const Self::Element, count: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { if count >= Self::LANES { Self::read(from) } else { Self::read_first(from, count) } }
    }

    /// Like [`load`](Self::load), with `filler` in place of the zeros.
    #[inline(always)]
    fn load_or(from: &[Self::Element], filler: Self) -> Self {
        Self::select(Self::first_lanes(from.len()), Self::load(from), filler)
    }

    /// The mask of the first `count` lanes.
    #[inline(always)]
    fn first_lanes(count: usize) -> Self::Mask {
        let indexes = Self::zero().map_lanes(|lane, _| Self::Element::from_u64(lane as u64));
        indexes.less(Self::splat(Self::Element::from_i64(count.min(Self::LANES) as i64)))
    }

    /// Writes as many lanes as fit.
    #[inline(always)]
    fn store(self, to: &mut [Self::Element]) {
        // SAFETY: no more is written than the slice has.
        unsafe { self.write_up_to(to.as_mut_ptr(), to.len()) }
    }

    /// # Safety
    /// `count` elements must be writable, or `LANES` if those are fewer.
    #[inline(always)]
    unsafe fn write_up_to(self, to: *mut Self::Element, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { if count >= Self::LANES { self.write(to) } else { self.write_first(to, count) } }
    }

    /// Applies a scalar function to each lane, given its index and value.
    #[inline(always)]
    fn map_lanes(self, function: impl Fn(usize, Self::Element) -> Self::Element) -> Self {
        let mut lanes = self.to_array();
        for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
            *lane = function(index, *lane);
        }
        Self::load(&lanes)
    }

    /// Prefetches the cache line at `address`, which need not be valid.
    #[inline(always)]
    fn prefetch(address: *const Self::Element) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
        let _ = address;
    }

    #[inline(always)]
    fn to_array(self) -> [Self::Element; 4 * MAX_LANES] {
        let mut lanes = [Self::Element::default(); 4 * MAX_LANES];
        // SAFETY: not even a pair of pairs has more lanes than the array.
        unsafe { self.write(lanes.as_mut_ptr()) };
        lanes
    }
}

/// Copies `count <= V::LANES` elements with one move for each bit of the count, and so without a call.
///
/// # Safety
/// That many elements must be valid on both sides.
#[inline(always)]
unsafe fn copy_few<V: Lanes>(from: *const V::Element, to: *mut V::Element, count: usize) {
    super::unrolled!(bit < 5 => if 1 << bit <= V::LANES && count & (1 << bit) != 0 {
        let at = count >> (bit + 1) << (bit + 1);
        // SAFETY: the caller's promise.
        unsafe { to.add(at).copy_from_nonoverlapping(from.add(at), 1 << bit) };
    });
}

/// Two vectors as one. A long chain of dependent instructions, such as a polynomial, runs nearly twice as fast when
/// it is interleaved with another.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pair<V>(pub V, pub V);

macro_rules! pairwise {
    ($($Trait:ident::$method:ident),*) => {$(
        impl<V: Lanes> $Trait for Pair<V> {
            type Output = Self;
            pairwise! { $method(other) }
        }
    )*};
    ($($method:ident($($other:ident),*))*) => {$(
        #[inline(always)]
        fn $method(self, $($other: Self),*) -> Self {
            Self(self.0.$method($($other.0),*), self.1.$method($($other.1),*))
        }
    )*};
}

pairwise!(Add::add, Sub::sub, Mul::mul, Div::div, BitAnd::bitand, BitXor::bitxor);

impl<V: Lanes> Lanes for Pair<V> {
    type Element = V::Element;
    type Mask = [V::Mask; 2];

    const LANES: usize = 2 * V::LANES;
    const HAS_FMA: bool = V::HAS_FMA;

    pairwise! { mul_add(factor, term) min(other) max(other) sqrt() floor() round() abs() }
    pairwise! { shift_into_exponent() shift_from_exponent() }

    super::inlined! {
        fn outlined<R>(body: impl FnOnce() -> R) -> R { V::outlined(body) }
        fn splat(value: V::Element) -> Self { Self(V::splat(value), V::splat(value)) }
        fn less(self, other: Self) -> Self::Mask { [self.0.less(other.0), self.1.less(other.1)] }
        fn at_most(self, other: Self) -> Self::Mask { [self.0.at_most(other.0), self.1.at_most(other.1)] }
        fn equals(self, other: Self) -> Self::Mask { [self.0.equals(other.0), self.1.equals(other.1)] }
        fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
            Self(V::select(mask[0], yes.0, no.0), V::select(mask[1], yes.1, no.1))
        }
        fn all(mask: Self::Mask) -> bool { V::all(mask[0]) & V::all(mask[1]) }
        fn sum(self) -> V::Element { (self.0 + self.1).sum() }
        fn greatest(self) -> V::Element { self.0.max(self.1).greatest() }
    }

    #[inline(always)]
    unsafe fn read(from: *const V::Element) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(V::read(from), V::read(from.add(V::LANES))) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut V::Element) {
        // SAFETY: the caller's promise.
        unsafe {
            self.0.write(to);
            self.1.write(to.add(V::LANES));
        }
    }

    #[inline(always)]
    unsafe fn read_first(from: *const V::Element, count: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            match count > V::LANES {
                true => Self(V::read(from), V::read_first(from.add(V::LANES), count - V::LANES)),
                false => Self(V::read_first(from, count), V::zero()),
            }
        }
    }

    #[inline(always)]
    unsafe fn write_first(self, to: *mut V::Element, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if count < V::LANES {
                return self.0.write_first(to, count);
            }
            self.0.write(to);
            self.1.write_first(to.add(V::LANES), count - V::LANES);
        }
    }
}
