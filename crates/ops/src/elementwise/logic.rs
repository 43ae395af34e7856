//! Not, IsNaN and IsInf.

use sardonyx_kernels::pointwise::UnaryFn;
use smallvec::smallvec;

use super::Binary;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<IsNan>("IsNaN"),
    operator::<Not>("Not").simplifications(&[involution]),
    operator::<IsInf>("IsInf"),
];

pub struct Not;

impl Read for Not {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

impl Lower for Not {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let no = to.constant(Tensor::scalar(false));
        Ok(smallvec![to.add(Binary::EQUAL, [inputs.get(0)?, no])?])
    }
}

pub struct IsNan;

impl Read for IsNan {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

impl Lower for IsNan {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = inputs.get(0)?;
        let x = if to.dtype(x) == DType::F64 { x } else { to.cast(x, DType::F32)? };
        let is_number = to.add(Binary::EQUAL, [x, x])?;
        Ok(smallvec![to.add(Not, [is_number])?])
    }
}

pub struct IsInf {
    negative: bool,
    positive: bool,
}

impl Read for IsInf {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self {
            negative: node.flag("detect_negative", true)?,
            positive: node.flag("detect_positive", true)?,
        })
    }
}

impl Lower for IsInf {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = inputs.get(0)?;
        let x = if to.dtype(x) == DType::F64 { x } else { to.cast(x, DType::F32)? };
        let (x, sought) = match (self.negative, self.positive) {
            (true, true) => (to.map(UnaryFn::Abs, x)?, f64::INFINITY),
            (true, false) => (x, f64::NEG_INFINITY),
            (false, true) => (x, f64::INFINITY),
            (false, false) => (x, f64::NAN),
        };
        Ok(smallvec![to.equal(x, sought)?])
    }
}
