use smallvec::smallvec;

use crate::movement::Transpose;
use crate::prelude::*;
use crate::window::Pool;

pub(crate) const OPERATORS: &[Operator] = &[operator::<NhwcMaxPool>("NhwcMaxPool").in_domain(MICROSOFT)];

/// MaxPool on 8-bit NHWC data.
pub struct NhwcMaxPool(Pool);

impl Read for NhwcMaxPool {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Pool::read(node).map(Self)
    }
}

impl Lower for NhwcMaxPool {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let image = to.add(Transpose::ChannelsFirst, [inputs.get(0)?])?;
        let pooled = to.add(self.0, [image])?;
        Ok(smallvec![to.add(Transpose::ChannelsLast, [pooled])?])
    }
}
