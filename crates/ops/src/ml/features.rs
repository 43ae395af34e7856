//! Operators that pick, join, fill in and rescale numeric features, which lie along the last axis.

use super::{read_list, read_one_of};
use crate::prelude::*;
use crate::shape::Flatten;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("ArrayFeatureExtractor", |_| lowering(array_feature_extractor)).in_domain(ML),
    composite("Binarizer", binarizer).in_domain(ML),
    composite("FeatureVectorizer", feature_vectorizer).in_domain(ML),
    composite("Imputer", imputer).in_domain(ML),
    composite("Normalizer", normalizer).in_domain(ML),
    composite("Scaler", scaler).in_domain(ML),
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
fn array_feature_extractor(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let (x, indices) = (inputs.get(0)?, inputs.get(1)?);
    let x = if to.rank(x)? == 1 { to.unsqueeze(x, [0])? } else { x };
    let indices = to.vector([indices])?;
    to.gather(x, indices, -1)
}

/// Gives 1 above a threshold, and 0 elsewhere.
fn binarizer(node: &mut NodeReader) -> Result<Lowering> {
    let threshold = node.float("threshold")?.unwrap_or(0.0);
    lowering(move |to, inputs| {
        let (x, dtype) = (inputs.get(0)?, to.dtype(inputs.get(0)?));
        let x = if dtype.is_float() { x } else { to.cast(x, DType::F64)? };
        let above = to.less(threshold, x)?;
        to.cast(above, dtype)
    })
}

/// Concatenates the inputs' features. Each input is first truncated or zero-padded to its stated width.
fn feature_vectorizer(node: &mut NodeReader) -> Result<Lowering> {
    let (widths, count) = (node.required("inputdimensions", NodeReader::ints)?, node.input_count());
    let fits = widths.len() == count && widths.iter().all(|&width| width >= 0);
    ensure!(fits, "its inputdimensions {widths:?} are not the widths of {count} inputs");
    let widths = widths.to_vec();
    lowering(move |to, inputs| {
        let mut parts = Vec::new();
        for (index, &width) in widths.iter().enumerate() {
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
        to.concat(parts, 1)
    })
}

/// Replaces one value, which may be NaN, with another.
fn imputer(node: &mut NodeReader) -> Result<Lowering> {
    let imputed = read_one_of(node, &["imputed_value_floats", "imputed_value_int64s"])?;
    let replaced_float = node.float("replaced_value_float")?.unwrap_or(0.0);
    let replaced_integer = node.int("replaced_value_int64")?.unwrap_or(0);
    lowering(move |to, inputs| {
        let (dtype, held) = (to.dtype(inputs.get(0)?), imputed.dtype());
        let fits = dtype.class() == held.class() && imputed.cast(dtype)?.cast(held)? == imputed;
        ensure!(fits, "its imputed values do not fit its input of {dtype}");
        let [x, imputed] = by_feature(to, inputs.get(0)?, &imputed, "its list of imputed values")?;
        if dtype.is_float() && replaced_float.is_nan() {
            let is_number = to.equal(x, x)?;
            return to.select(is_number, x, imputed);
        }
        let is_missing = if dtype.is_float() {
            to.equal(x, replaced_float)?
        } else {
            let wide = to.cast(x, DType::I64)?;
            to.equal(wide, replaced_integer)?
        };
        to.select(is_missing, imputed, x)
    })
}

/// Divides each row by its maximum or its norm, unless that is zero.
fn normalizer(node: &mut NodeReader) -> Result<Lowering> {
    let reduction =
        node.choice("norm", &[("MAX", Reduction::Max), ("L1", Reduction::L1), ("L2", Reduction::L2)])?;
    lowering(move |to, inputs| {
        let x = to.to_real(inputs.get(0)?)?;
        let norm = to.reduce(reduction, x, [-1])?;
        let is_zero = to.equal(norm, 0)?;
        let divisor = to.select(is_zero, 1, norm)?;
        let quotient = to.over(x, divisor)?;
        to.cast(quotient, DType::F32)
    })
}

/// `(x - offset) * scale`.
fn scaler(node: &mut NodeReader) -> Result<Lowering> {
    let offset = read_list(node, "offset")?;
    let scale = read_list(node, "scale")?;
    lowering(move |to, inputs| {
        let mut y = to.to_real(inputs.get(0)?)?;
        if let Some(offset) = &offset {
            let [x, offset] = by_feature(to, y, offset, "its offset")?;
            y = to.minus(x, offset)?;
        }
        if let Some(scale) = &scale {
            let [x, scale] = by_feature(to, y, scale, "its scale")?;
            y = to.times(x, scale)?;
        }
        to.cast(y, DType::F32)
    })
}
