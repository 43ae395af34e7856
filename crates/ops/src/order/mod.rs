//! Operators that sort or rank: ArgMax, ArgMin, TopK, Unique and NonMaxSuppression.

pub(crate) mod extreme;
pub(crate) mod nms;
pub(crate) mod top_k;
pub(crate) mod unique;

pub use extreme::ArgExtreme;
use sardonyx_tensor::{Number, TypeClass};
pub(crate) use unique::Unique;

/// An integer that sorts as the number does. The two zeros are equal, and so are all NaNs, which come last.
#[inline]
fn sort_key<T: Number>(number: T) -> u64 {
    const SIGN: u64 = 1 << 63;
    match T::DTYPE.class() {
        TypeClass::Unsigned => number.to_i64() as u64,
        TypeClass::Signed => number.to_i64() as u64 ^ SIGN,
        _ if number.to_f64().is_nan() => u64::MAX,
        _ => {
            let bits = (number.to_f64() + 0.0).to_bits();
            bits ^ ((bits as i64 >> 63) as u64 | SIGN)
        }
    }
}
