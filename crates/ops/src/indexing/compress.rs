use smallvec::smallvec;

use super::NonZero;
use super::grad_by_tracing;
use crate::prelude::*;
use crate::shape::Require;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Compress>("Compress")
    .adapters(&[down(11, axis_from_front)])
    .gradient(|cx| cx.set_grad(0, grad_by_tracing))
    .that(Properties::SELECTS)];

/// Keeps the slices along `axis` where the condition is true. Without an axis, the data is flattened first.
pub struct Compress {
    axis: Option<i64>,
}

impl Read for Compress {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { axis: node.int("axis")? })
    }
}

impl Lower for Compress {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = if self.axis.is_some() { inputs.get(0)? } else { to.reshape(inputs.get(0)?, [-1])? };
        let condition = to.add(Require::Shape("its condition", vec![None]), [inputs.get(1)?])?;
        let places = to.add(NonZero, [condition])?;
        let places = to.squeeze(places, [0])?;
        Ok(smallvec![to.gather(x, places, self.axis.unwrap_or(0))?])
    }
}
