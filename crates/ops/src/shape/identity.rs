use smallvec::smallvec;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Identity>("Identity")
    .adapters(&[down(14, copy_sequence)])
    .gradient(|cx| cx.set_grad(0, |cx| op!(cx, Identity(cx.output_grad(0)?))))
    .that(Properties::REARRANGES)];

/// Forwards its input, which may be a tensor, a sequence or an optional.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity;

impl Read for Identity {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

impl Lower for Identity {
    fn lower(self: Box<Self>, _: &mut Program, inputs: &Inputs) -> Result<Values> {
        Ok(smallvec![inputs.get(0)?])
    }
}

/// Before opset 14, Identity takes no sequence.
fn copy_sequence(cx: &mut Rewrite) -> Result<()> {
    let Some(Ok(item)) = cx.fact(&cx.input(0)).filter(|fact| !fact.is_optional()).map(Fact::item) else {
        return Ok(());
    };
    let longer = op!(cx, SequenceInsert(cx.input(0), Tensor::zeros(item.dtype, &[])?))?;
    let same = op!(cx, SequenceErase(longer))?;
    cx.replace_with([same])
}
