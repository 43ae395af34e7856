use std::fmt::Debug;

use bytemuck::Pod;
use sardonyx_tensor::Number;

/// A float that trees can test.
pub trait Feature: Number {
    type Key: Pod + Debug + Default + Eq + Into<u64> + Send + Sync;

    /// Zero for NaN. The keys of numbers sort as they do, and are far from both ends of their range.
    fn key(self) -> Self::Key;

    fn truncate(key: u64) -> Self::Key;

    /// Whether a key lies outside the range that starts at `low` and goes on for `span` more, wrapping.
    fn is_outside(key: Self::Key, low: Self::Key, span: Self::Key) -> bool;
}

macro_rules! features {
    ($($float:ty: $key:ty),*) => {$(
        impl Feature for $float {
            type Key = $key;

            #[inline(always)]
            fn key(self) -> $key {
                const SIGN: $key = 1 << (<$key>::BITS - 1);
                // The sum makes one zero of the two.
                let bits = (self + 0.0).to_bits();
                let flipped = (bits.cast_signed() >> (<$key>::BITS - 1)).cast_unsigned() | SIGN;
                if self.is_nan() { 0 } else { bits ^ flipped }
            }

            fn truncate(key: u64) -> $key {
                key as $key
            }

            #[inline(always)]
            fn is_outside(key: $key, low: $key, span: $key) -> bool {
                key.wrapping_sub(low) > span
            }
        }
    )*};
}

features!(f32: u32, f64: u64);
