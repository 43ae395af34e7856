//! Order-preserving integer keys for the float features of decision trees.

use std::fmt::Debug;

use bytemuck::Pod;
use sardonyx_tensor::Number;

pub trait Feature: Number {
    type Key: Pod + Debug + Default + Eq + Into<u64> + Send + Sync;

    /// Maps NaN to zero, and numbers to keys in the same order that are far from both ends of the key range.
    fn key(self) -> Self::Key;

    fn truncate(key: u64) -> Self::Key;

    /// Whether `key` lies outside `low..=low + span`, in wrapping arithmetic.
    fn is_outside(key: Self::Key, low: Self::Key, span: Self::Key) -> bool;
}

macro_rules! features {
    ($($float:ty: $key:ty),*) => {$(
        impl Feature for $float {
            type Key = $key;

            #[inline(always)]
            fn key(self) -> $key {
                const SIGN: $key = 1 << (<$key>::BITS - 1);
                // Adding 0.0 turns -0.0 into 0.0.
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
