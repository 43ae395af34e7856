//! The error of one tensor against another.

use sardonyx_tensor::{DType, Result, Tensor};

/// The Euclidean norms of a difference and of the reference.
#[derive(Clone, Copy)]
pub struct Distance {
    pub gap: f64,
    pub norm: f64,
}

impl Distance {
    /// Elements that are not finite must be equal. If they are not, the gap is infinite. If the shapes differ, it is
    /// as large as the reference.
    pub fn between(reference: &Tensor, other: &Tensor) -> Result<Self> {
        let (wanted, got) = (reference.cast(DType::F64)?, other.cast(DType::F64)?);
        let (wanted, got) = (wanted.as_slice::<f64>()?, got.as_slice::<f64>()?);
        let norm = wanted.iter().filter(|x| x.is_finite()).map(|x| x * x).sum::<f64>().sqrt();
        if reference.shape() != other.shape() {
            return Ok(Self { gap: norm.max(f64::MIN_POSITIVE), norm });
        }
        let squared = |(a, b): (&f64, &f64)| match a - b {
            gap if gap.is_finite() => gap * gap,
            _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
            _ => f64::INFINITY,
        };
        Ok(Self { gap: wanted.iter().zip(got).map(squared).sum::<f64>().sqrt(), norm })
    }

    pub fn relative(self) -> f64 {
        if self.gap == 0.0 { 0.0 } else { self.gap / self.norm }
    }
}
