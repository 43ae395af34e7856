use sardonyx_kernels::pointwise::UnaryFn;
use sardonyx_tensor::{bf16, f16};
use smallvec::smallvec;

use super::{Binary, Unary};
use crate::prelude::*;
use crate::shape::Reshape;

/// Takes the data, and optionally a lower and an upper bound. Where they cross, the upper one wins.
pub struct Clip;

impl Read for Clip {
    fn read(node: &mut NodeReader) -> Result<Self> {
        for (name, input) in [("min", 1), ("max", 2)] {
            if let Some(bound) = node.float(name)? {
                node.supply_input(input, Tensor::scalar(bound));
            }
        }
        Ok(Self)
    }
}

/// The default bounds are the type's finite extremes, so an infinity is clipped too.
fn largest_finite(dtype: DType) -> Option<f64> {
    match dtype {
        DType::F16 => Some(f16::MAX.into()),
        DType::BF16 => Some(bf16::MAX.into()),
        DType::F32 => Some(f32::MAX.into()),
        DType::F64 => Some(f64::MAX),
        _ => None,
    }
}

impl Lower for Clip {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let mut x = inputs.get(0)?;
        let dtype = to.dtype(x);
        let mut bound = |input: usize, sign: f64| match (inputs.optional(input), largest_finite(dtype)) {
            (Some(bound), _) => {
                let operands = [to.cast(bound, dtype)?, to.ints([])];
                to.add(Reshape::default(), operands)
                    .map(Some)
                    .map_err(|error| error.at("a bound must be one number"))
            }
            (None, largest) => largest.map(|largest| to.scalar(sign * largest, dtype)).transpose(),
        };
        let (low, high) = (bound(1, -1.0)?, bound(2, 1.0)?);

        let single = |bound: Option<ValueId>| {
            to.fact(bound?).scalar().filter(|bound| !bound.is_nan()).map(|bound| bound as f32)
        };
        if let (DType::F32 | DType::F16 | DType::BF16, Some(low), Some(high)) =
            (dtype, single(low), single(high))
        {
            return Ok(smallvec![to.add(Unary(UnaryFn::Clamp { low, high }), [x])?]);
        }
        for (combine, bound) in [(Binary::MAX, low), (Binary::MIN, high)] {
            if let Some(bound) = bound {
                x = to.add(combine, [x, bound])?;
            }
        }
        Ok(smallvec![x])
    }
}
