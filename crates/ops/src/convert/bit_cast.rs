use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<BitCast>("BitCast").with_properties(Properties::FIXES_TYPES)];

/// Reinterprets the bits as another type of the same width.
#[derive(Clone, Debug, PartialEq)]
pub struct BitCast(DType);

impl Read for BitCast {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.required("to", NodeReader::dtype).map(Self)
    }
}

impl Op for BitCast {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (from, to) = (cx.dtype(0)?, self.0);
        ensure!(from.bits() == to.bits(), "{from} has {} bits, but {to} has {}", from.bits(), to.bits());
        cx.set_dtype(0, to);
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let input = cx.input(0)?;
        cx.set(0, Tensor::from_bytes(self.0, input.shape(), input.bytes())?)
    }
}
