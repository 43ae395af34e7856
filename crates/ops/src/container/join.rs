use sardonyx_tensor::Shape;

use super::items_of;
use crate::movement::Concat;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<ConcatFromSequence>("ConcatFromSequence")];

#[derive(Clone, Debug, PartialEq)]
pub struct ConcatFromSequence {
    axis: i64,
    new_axis: bool,
}

impl Read for ConcatFromSequence {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { axis: node.required("axis", NodeReader::int)?, new_axis: node.flag("new_axis", false)? })
    }
}

impl Op for ConcatFromSequence {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut fact = cx.fact(0)?.item()?;
        ensure!(fact.container.is_none(), "it cannot join items of type {}", fact.to_type());
        if let Some(shape) = &mut fact.shape {
            let axis = resolve_axis(self.axis, shape.len() + usize::from(self.new_axis))?;
            if self.new_axis { shape.insert(axis, Dim::Unknown) } else { shape[axis] = Dim::Unknown }
        }
        cx.set_fact(0, fact);
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        cx.set(0, join(cx.cpu, items_of(cx.value(0)?)?, self.axis, self.new_axis)?)
    }
}

/// Joins tensors along one of their axes, or along a new one.
pub(crate) fn join(cpu: Cpu, items: &[Value], axis: i64, new_axis: bool) -> Result<Tensor> {
    ensure!(!items.is_empty(), "it cannot join an empty sequence");
    let part = |item: &Value| {
        let tensor = item.as_tensor()?;
        let mut shape = Shape::from_slice(tensor.shape());
        if new_axis {
            shape.insert(resolve_axis(axis, shape.len() + 1)?, 1);
        }
        tensor.reshape(&shape).map(Value::from)
    };
    ensure_memory(items.len(), VALUE_OVERHEAD)?;
    let parts = items.iter().map(part).collect::<Result<Vec<_>>>()?;
    evaluate(&Concat { axis }, &parts.iter().map(Some).collect::<Vec<_>>(), cpu)?.remove(0).into_tensor()
}
