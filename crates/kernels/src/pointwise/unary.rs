//! Unary element-wise functions and activations.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
use std::slice;

use sardonyx_tensor::{DType, Number};

use crate::Isa;
use crate::simd::{Float, Lanes, Pair, Vector, math, unrolled, with_vector};

/// A function of one number. Boolean results are 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnaryFn {
    Abs,
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    Ceil,
    /// If `low > high`, the result is `high`.
    Clamp {
        low: f32,
        high: f32,
    },
    Cos,
    Cosh,
    Cube,
    Elu {
        alpha: f32,
    },
    Erf,
    Exp,
    Expm1,
    Floor,
    Gelu,
    GeluTanh,
    HardSigmoid {
        alpha: f32,
        beta: f32,
    },
    HardSwish,
    LeakyRelu {
        alpha: f32,
    },
    Linear {
        scale: f32,
        offset: f32,
    },
    Log,
    Log1p,
    Mish,
    Neg,
    Reciprocal,
    /// Ties go to the even neighbour.
    Round,
    ScaledTanh {
        alpha: f32,
        beta: f32,
    },
    Sigmoid,
    Sign,
    Silu,
    Sin,
    Sinh,
    Softplus,
    Softsign,
    Sqrt,
    Square,
    Tan,
    Tanh,
    ThresholdedRelu {
        alpha: f32,
    },
}

impl UnaryFn {
    pub const RELU: UnaryFn = UnaryFn::Clamp { low: 0.0, high: f32::INFINITY };

    /// The scalar reference implementation, in double precision.
    pub fn exact(self, x: f64) -> f64 {
        let clamp = |x: f64, low: f64, high: f64| if x.is_nan() { x } else { x.max(low).min(high) };
        let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
        match self {
            Self::Abs => x.abs(),
            Self::Acos => x.acos(),
            Self::Acosh if x < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(x),
            Self::Asin => x.asin(),
            Self::Asinh => libm::asinh(x),
            Self::Atan => x.atan(),
            Self::Atanh => libm::atanh(x),
            Self::Ceil => x.ceil(),
            Self::Clamp { low, high } => clamp(x, low.into(), high.into()),
            Self::Cos => crate::scalar::cos(x),
            Self::Cosh => x.cosh(),
            Self::Cube => x * x * x,
            Self::Elu { alpha } if x < 0.0 => f64::from(alpha) * x.exp_m1(),
            Self::Erf => libm::erf(x),
            Self::Exp => x.exp(),
            Self::Expm1 => x.exp_m1(),
            Self::Floor => x.floor(),
            Self::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
            Self::GeluTanh => x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044_715 * x * x * x)),
            Self::HardSigmoid { alpha, beta } => clamp(f64::from(alpha) * x + f64::from(beta), 0.0, 1.0),
            Self::HardSwish => x * clamp(x / 6.0 + 0.5, 0.0, 1.0),
            Self::LeakyRelu { alpha } if x < 0.0 => f64::from(alpha) * x,
            Self::Linear { scale, offset } => f64::from(scale) * x + f64::from(offset),
            Self::Log => x.ln(),
            Self::Log1p => x.ln_1p(),
            Self::Mish => x * Self::Softplus.exact(x).tanh(),
            Self::Neg => -x,
            Self::Reciprocal => x.recip(),
            Self::Round => x.round_ties_even(),
            Self::ScaledTanh { alpha, beta } => f64::from(alpha) * (f64::from(beta) * x).tanh(),
            Self::Sigmoid => sigmoid(x),
            Self::Sign if x != 0.0 => x.signum(),
            Self::Silu => x * sigmoid(x),
            Self::Sin => crate::scalar::sin(x),
            Self::Sinh => x.sinh(),
            Self::Softplus => clamp(x, 0.0, f64::INFINITY) + (-x.abs()).exp().ln_1p(),
            Self::Softsign => x / (1.0 + x.abs()),
            Self::Sqrt => x.sqrt(),
            Self::Square => x * x,
            Self::Tan => crate::scalar::tan(x),
            Self::Tanh => x.tanh(),
            Self::ThresholdedRelu { alpha } => {
                if x > alpha.into() {
                    x
                } else {
                    0.0
                }
            }
            Self::Elu { .. } | Self::LeakyRelu { .. } | Self::Sign => x,
        }
    }

    /// Applies the function in place, on the calling thread.
    pub fn apply<T: Float>(self, isa: Isa, values: &mut [T]) {
        let start = values.as_mut_ptr();
        // SAFETY: the one row is the slice itself.
        unsafe { self.map_rows(isa, &[(start, start)], values.len()) }
    }

    /// Applies the function to `len` elements of each `(source, target)` pair of rows.
    ///
    /// # Safety
    /// The rows must be valid. A target may be its own source, and overlaps nothing else.
    #[inline(always)]
    pub(crate) unsafe fn map_rows<T: Float>(self, isa: Isa, rows: &[(*const T, *mut T)], len: usize) {
        let (first, count) = (rows.as_ptr(), rows.len());
        // The two callees are not generic, so that the long code of the functions is compiled once.
        // SAFETY: the caller's promise, and `T` is the type that it is cast to.
        unsafe {
            match T::DTYPE {
                DType::F32 => self.map_singles(isa, slice::from_raw_parts(first.cast(), count), len),
                _ => self.map_doubles(isa, slice::from_raw_parts(first.cast(), count), len),
            }
        }
    }

    #[inline(never)]
    unsafe fn map_singles(self, isa: Isa, rows: &[(*const f32, *mut f32)], len: usize) {
        // SAFETY: as for `map_rows`.
        with_vector!(isa, V => unsafe { self.map_vectors::<Pair<V>>(rows, len) });
    }

    #[inline(never)]
    unsafe fn map_doubles(self, isa: Isa, rows: &[(*const f64, *mut f64)], len: usize) {
        // SAFETY: as for `map_rows`.
        with_vector!(isa, V => unsafe { self.map_vectors::<Pair<<V as Vector>::Doubles>>(rows, len) });
    }

    #[inline(always)]
    unsafe fn map_vectors<V: Lanes>(self, rows: &[(*const V::Element, *mut V::Element)], len: usize) {
        macro_rules! map {
            (|$x:ident| $y:expr) => {
                V::outlined(
                    #[inline(always)]
                    move || {
                        for &(source, target) in rows {
                            let mut at = 0;
                            while at < len {
                                // SAFETY: as for `map_rows`; every access is to the first `len` elements.
                                let $x = unsafe { V::read_up_to(source.add(at), len - at) };
                                let y: V = $y;
                                // SAFETY: likewise.
                                unsafe { y.write_up_to(target.add(at), len - at) };
                                at += V::LANES;
                            }
                        }
                    },
                )
            };
        }
        /// For the usual activations of `f32`, whose long chains of instructions are then four abreast.
        macro_rules! map_twice {
            ($function:path) => {
                if const { V::IS_DOUBLE } {
                    map!(|x| $function(x))
                } else {
                    V::outlined(
                        #[inline(always)]
                        move || {
                            let (mut row, mut at) = (0, 0);
                            while row < rows.len() && len > 0 {
                                let mut pieces = [(rows[row], at); 2];
                                unrolled!(piece < 2 => if row < rows.len() {
                                    pieces[piece] = (rows[row], at);
                                    (row, at) = if at + V::LANES < len { (row, at + V::LANES) } else { (row + 1, 0) };
                                });
                                let [(a, first), (b, second)] = pieces;
                                // SAFETY: as in `map`. If the last piece is taken twice, both reads come before the writes.
                                unsafe {
                                    let y = $function(Pair(V::read_up_to(a.0.add(first), len - first), V::read_up_to(b.0.add(second), len - second)));
                                    // With a branch between the stores, the compiler would move the second chain after it.
                                    if first.max(second) + V::LANES <= len {
                                        y.0.write(a.1.add(first));
                                        y.1.write(b.1.add(second));
                                    } else {
                                        y.0.write_up_to(a.1.add(first), len - first);
                                        y.1.write_up_to(b.1.add(second), len - second);
                                    }
                                }
                            }
                        },
                    )
                }
            };
        }
        macro_rules! of {
            ($number:expr) => {
                V::of($number.into())
            };
        }
        if const { V::IS_DOUBLE && !V::HAS_FMA } {
            return map!(|x| x.map_lanes(|_, lane| V::Element::from_f64(self.exact(lane.to_f64()))));
        }
        match self {
            Self::Abs => map!(|x| x.abs()),
            Self::Acos => map!(|x| math::acos(x)),
            Self::Acosh => map!(|x| math::acosh(x)),
            Self::Asin => map!(|x| math::asin(x)),
            Self::Asinh => map!(|x| math::asinh(x)),
            Self::Atan => map!(|x| math::atan(x)),
            Self::Atanh => map!(|x| math::atanh(x)),
            Self::Ceil => map!(|x| x.neg().floor().neg()),
            Self::Clamp { low, high } => map!(|x| of!(high).min(of!(low).max(x))),
            Self::Cos => map!(|x| math::cos(x)),
            Self::Cosh => map!(|x| math::cosh(x)),
            Self::Cube => map!(|x| x * x * x),
            Self::Elu { alpha } => {
                map!(|x| V::select(x.less(of!(0)), math::expm1_of_negative(x) * of!(alpha), x))
            }
            Self::Erf => map!(|x| math::erf(x)),
            Self::Exp => map_twice!(math::exp),
            Self::Expm1 => map!(|x| math::expm1(x)),
            Self::Floor => map!(|x| x.floor()),
            Self::Gelu => map_twice!(math::gelu),
            Self::GeluTanh => map_twice!(math::gelu_tanh),
            Self::HardSigmoid { alpha, beta } => {
                map!(|x| of!(1).min(of!(0).max(x.mul_add(of!(alpha), of!(beta)))))
            }
            Self::HardSwish => map!(|x| x * of!(1).min(of!(0).max(x.mul_add(of!(1.0 / 6.0), of!(0.5))))),
            Self::LeakyRelu { alpha } => map!(|x| V::select(x.less(of!(0)), x * of!(alpha), x)),
            Self::Linear { scale, offset } => map!(|x| x.mul_add(of!(scale), of!(offset))),
            Self::Log => map!(|x| math::ln(x)),
            Self::Log1p => map!(|x| math::log1p(x)),
            Self::Mish => map!(|x| math::mish(x)),
            Self::Neg => map!(|x| x.neg()),
            Self::Reciprocal => map!(|x| of!(1) / x),
            Self::Round => map!(|x| x.round()),
            Self::ScaledTanh { alpha, beta } => map!(|x| math::tanh(x * of!(beta)) * of!(alpha)),
            Self::Sigmoid => map_twice!(math::sigmoid),
            Self::Sign => map!(|x| V::select(of!(0).less(x.abs()), of!(1).flip_sign(x), x)),
            Self::Silu => map_twice!(math::silu),
            Self::Sin => map!(|x| math::sin(x)),
            Self::Sinh => map!(|x| math::sinh(x)),
            Self::Softplus => map!(|x| math::softplus(x)),
            Self::Softsign => map!(|x| x / (of!(1) + x.abs())),
            Self::Sqrt => map!(|x| x.sqrt()),
            Self::Square => map!(|x| x * x),
            Self::Tan => map!(|x| math::tan(x)),
            Self::Tanh => map!(|x| math::tanh(x)),
            Self::ThresholdedRelu { alpha } => map!(|x| V::select(of!(alpha).less(x), x, of!(0))),
        }
    }
}
