//! Operators that pick, join, fill in and rescale numeric features, which lie along the last axis.

use smallvec::smallvec;

use super::{read_list, read_one_of, real};
use crate::prelude::*;
use crate::reduce::Reduction;
use crate::shape::{Flatten, Require};
use crate::sizes;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<ArrayFeatureExtractor>("ArrayFeatureExtractor").in_domain(ML),
    operator::<Binarizer>("Binarizer").in_domain(ML),
    operator::<FeatureVectorizer>("FeatureVectorizer").in_domain(ML),
    operator::<Imputer>("Imputer").in_domain(ML),
    operator::<Normalizer>("Normalizer").in_domain(ML),
    operator::<Scaler>("Scaler").in_domain(ML),
];

/// Turns `list`, with one value or one per feature, into a constant of `x`'s type. Returns `x`, checked, and that.
fn by_feature(to: &mut Program, x: ValueId, list: &Tensor, name: &'static str) -> Result<[ValueId; 2]> {
    let list = list.cast(to.dtype(x))?;
    if list.len() == 1 {
        return Ok([x, to.constant(list.reshape(&[])?)]);
    }
    let list = to.constant(list);
    Ok([to.add(Require::OnePerChannel(name), [x, list])?, list])
}

/// Picks features by their indices. A vector counts as one row.
pub struct ArrayFeatureExtractor;

impl Read for ArrayFeatureExtractor {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

impl Lower for ArrayFeatureExtractor {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (x, indices) = (inputs.get(0)?, inputs.get(1)?);
        let x = if to.rank(x)? == 1 { to.unsqueeze(x, [0])? } else { x };
        let indices = to.vector([indices])?;
        Ok(smallvec![to.gather(x, indices, -1)?])
    }
}

/// Gives 1 above a threshold, and 0 elsewhere.
pub struct Binarizer(f32);

impl Read for Binarizer {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self(node.float("threshold")?.unwrap_or(0.0)))
    }
}

impl Lower for Binarizer {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (x, dtype) = (inputs.get(0)?, to.dtype(inputs.get(0)?));
        let x = if dtype.is_float() { x } else { to.cast(x, DType::F64)? };
        let above = to.less(self.0, x)?;
        Ok(smallvec![to.cast(above, dtype)?])
    }
}

/// Concatenates the inputs' features. Each input is first truncated or zero-padded to its stated width.
pub struct FeatureVectorizer(Vec<i64>);

impl Read for FeatureVectorizer {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let (widths, count) = (node.required("inputdimensions", NodeReader::ints)?, node.input_count());
        let fits = widths.len() == count && widths.iter().all(|&width| width >= 0);
        ensure!(fits, "its inputdimensions {widths:?} are not the widths of {count} inputs");
        Ok(Self(widths.to_vec()))
    }
}

impl Lower for FeatureVectorizer {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let mut parts = Vec::new();
        for (index, &width) in self.0.iter().enumerate() {
            let x = to.cast(inputs.get(index)?, DType::F32)?;
            let mut rows = to.add(Flatten { axis: (to.rank(x)? > 1).into() }, [x])?;
            if to.known_size(rows, 1) != Ok(width as usize) {
                let (zero, count) = (to.scalar(0.0, DType::F32)?, to.size_of(rows, 0)?);
                let zeros = to.expand(zero, sizes![count, width])?;
                rows = to.concat([rows, zeros], 1)?;
                rows = to.slice(rows, 1, 0, width)?;
            }
            parts.push(rows);
        }
        Ok(smallvec![to.concat(parts, 1)?])
    }
}

/// Replaces one value, which may be NaN, with another.
pub struct Imputer {
    imputed: Tensor,
    replaced_float: f32,
    replaced_integer: i64,
}

impl Read for Imputer {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self {
            imputed: read_one_of(node, &["imputed_value_floats", "imputed_value_int64s"])?,
            replaced_float: node.float("replaced_value_float")?.unwrap_or(0.0),
            replaced_integer: node.int("replaced_value_int64")?.unwrap_or(0),
        })
    }
}

impl Lower for Imputer {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, held) = (to.dtype(inputs.get(0)?), self.imputed.dtype());
        let fits = dtype.class() == held.class() && self.imputed.cast(dtype)?.cast(held)? == self.imputed;
        ensure!(fits, "its imputed values do not fit its input of {dtype}");
        let [x, imputed] = by_feature(to, inputs.get(0)?, &self.imputed, "its list of imputed values")?;
        if dtype.is_float() && self.replaced_float.is_nan() {
            let is_number = to.equal(x, x)?;
            return Ok(smallvec![to.select(is_number, x, imputed)?]);
        }
        let is_missing = if dtype.is_float() {
            to.equal(x, self.replaced_float)?
        } else {
            let wide = to.cast(x, DType::I64)?;
            to.equal(wide, self.replaced_integer)?
        };
        Ok(smallvec![to.select(is_missing, imputed, x)?])
    }
}

/// Divides each row by its maximum or its norm, unless that is zero.
pub struct Normalizer(Reduction);

impl Read for Normalizer {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.choice("norm", &[("MAX", Reduction::Max), ("L1", Reduction::L1), ("L2", Reduction::L2)])
            .map(Self)
    }
}

impl Lower for Normalizer {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = real(to, inputs.get(0)?)?;
        let norm = to.reduce(self.0, x, [-1])?;
        let is_zero = to.equal(norm, 0)?;
        let divisor = to.select(is_zero, 1, norm)?;
        let quotient = to.over(x, divisor)?;
        Ok(smallvec![to.cast(quotient, DType::F32)?])
    }
}

/// `(x - offset) * scale`.
pub struct Scaler {
    offset: Option<Tensor>,
    scale: Option<Tensor>,
}

impl Read for Scaler {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { offset: read_list(node, "offset")?, scale: read_list(node, "scale")? })
    }
}

impl Lower for Scaler {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let mut y = real(to, inputs.get(0)?)?;
        if let Some(offset) = &self.offset {
            let [x, offset] = by_feature(to, y, offset, "its offset")?;
            y = to.minus(x, offset)?;
        }
        if let Some(scale) = &self.scale {
            let [x, scale] = by_feature(to, y, scale, "its scale")?;
            y = to.times(x, scale)?;
        }
        Ok(smallvec![to.cast(y, DType::F32)?])
    }
}
