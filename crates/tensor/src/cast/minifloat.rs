//! Encoding and decoding of the float8, float6 and float4 formats.

use super::{PowerRounding, Rounding};
use crate::DType;

/// A format with a sign, an exponent and a mantissa, which has subnormal values.
#[derive(Clone, Copy)]
pub struct Minifloat {
    sign_bit: u8,
    mantissa_bits: i32,
    bias: i32,
    /// The code of the largest finite value.
    largest: u8,
    specials: Specials,
}

#[derive(Clone, Copy, PartialEq)]
enum Specials {
    None,
    /// The code above the largest value is NaN.
    NanOnTop,
    /// The code above the largest value is infinity, and those above that are NaN.
    Ieee,
    /// NaN has the code that negative zero would.
    NanForNegativeZero,
}

impl Minifloat {
    pub fn of(dtype: DType) -> Option<Self> {
        let (mantissa_bits, bias, largest, specials) = match dtype {
            DType::F8E4M3Fn => (3, 7, 0x7e, Specials::NanOnTop),
            DType::F8E4M3Fnuz => (3, 8, 0x7f, Specials::NanForNegativeZero),
            DType::F8E5M2 => (2, 15, 0x7b, Specials::Ieee),
            DType::F8E5M2Fnuz => (2, 16, 0x7f, Specials::NanForNegativeZero),
            DType::F6E2M3 => (3, 1, 0x1f, Specials::None),
            DType::F6E3M2 => (2, 3, 0x1f, Specials::None),
            DType::F4E2M1 => (1, 1, 0x07, Specials::None),
            _ => return None,
        };
        Some(Self { sign_bit: 1 << (dtype.bits() - 1), mantissa_bits, bias, largest, specials })
    }

    pub fn decode(self, code: u8) -> f32 {
        let unsigned = code & (self.sign_bit - 1);
        let magnitude = match self.specials {
            Specials::NanForNegativeZero if code == self.sign_bit => return f32::NAN,
            Specials::Ieee if unsigned == self.largest + 1 => f32::INFINITY,
            _ if unsigned > self.largest => f32::NAN,
            _ => {
                let exponent = (i32::from(unsigned) >> self.mantissa_bits).max(1);
                let steps = i32::from(unsigned) - ((exponent - 1) << self.mantissa_bits);
                (f64::from(steps) * power_of_two(exponent - self.bias - self.mantissa_bits)) as f32
            }
        };
        if code & self.sign_bit == 0 { magnitude } else { -magnitude }
    }

    /// Rounds to the nearest value, ties to even.
    #[inline]
    pub fn encode(self, value: f64, saturate: bool) -> u8 {
        /// A magnitude above the range of every format.
        const HUGE: f64 = 1e6;
        let sign = if value.is_sign_negative() { self.sign_bit } else { 0 };
        if value.is_nan() {
            return match self.specials {
                Specials::NanOnTop => sign | (self.largest + 1),
                Specials::Ieee => sign | (self.largest + 3),
                // In a format without NaN, this code is negative zero.
                Specials::NanForNegativeZero | Specials::None => self.sign_bit,
            };
        }
        let magnitude = value.abs().min(HUGE);
        let exponent = exponent_of(magnitude).max(1 - self.bias);
        // Adding 2^52 leaves the rounded integer in the low bits.
        let steps =
            (magnitude * power_of_two(self.mantissa_bits - exponent) + power_of_two(52)).to_bits() as i32;
        let unsigned = ((exponent + self.bias - 1) << self.mantissa_bits) + steps;
        match self.specials {
            Specials::NanForNegativeZero if unsigned == 0 => 0,
            _ if unsigned <= self.largest.into() => sign | unsigned as u8,
            _ if saturate || self.specials == Specials::None => sign | self.largest,
            _ => sign | (self.largest + 1),
        }
    }
}

const POWER_BIAS: i32 = 127;
const POWER_NAN: u8 = u8::MAX;

/// Decodes a `float8_e8m0fnu`.
pub fn decode_power(code: u8) -> f32 {
    if code == POWER_NAN { f32::NAN } else { power_of_two(i32::from(code) - POWER_BIAS) as f32 }
}

/// Encodes the magnitude of `value` as a `float8_e8m0fnu`.
#[inline]
pub fn encode_power(value: f64, rounding: Rounding) -> u8 {
    let (least, most) = (power_of_two(-POWER_BIAS), power_of_two(POWER_BIAS));
    let magnitude = if rounding.saturate { value.abs().clamp(least, most) } else { value.abs() };
    if !(least..=most).contains(&magnitude) {
        return POWER_NAN;
    }
    let exponent = exponent_of(magnitude);
    let goes_up = match rounding.to_power {
        PowerRounding::Up => magnitude > power_of_two(exponent),
        PowerRounding::Down => false,
        PowerRounding::Nearest => magnitude >= 1.5 * power_of_two(exponent),
    };
    (exponent + POWER_BIAS + i32::from(goes_up)) as u8
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[inline]
fn exponent_of(magnitude: f64) -> i32 {
    (magnitude.to_bits() >> 52) as i32 - 1023
}
