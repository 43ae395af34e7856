use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("Identity", |_| lowering(|_, inputs| inputs.get(0)))
    .adapters(&[down(14, copy_sequence)])
    .gradient(|cx| cx.set_grad(0, |cx| op!(cx, Identity(cx.output_grad(0)?))))
    .with_properties(Properties::REARRANGES)];

/// Before opset 14, Identity takes no sequence.
fn copy_sequence(cx: &mut Rewrite) -> Result<()> {
    let Some(Ok(item)) = cx.fact(&cx.input(0)).filter(|fact| !fact.is_optional()).map(Fact::item) else {
        return Ok(());
    };
    let longer = op!(cx, SequenceInsert(cx.input(0), Tensor::zeros(item.dtype, &[])?))?;
    let same = op!(cx, SequenceErase(longer))?;
    cx.replace_with([same])
}
