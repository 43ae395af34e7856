//! Slice hoisting: takes the few rows that a model keeps, such as a classifier's first token, before the layers that
//! work row by row. Most of a transformer's last block then runs on those rows alone.

use std::collections::HashMap;

use sardonyx_ops::convert::Cast;
use sardonyx_ops::elementwise::{Binary, Unary};
use sardonyx_ops::indexing::Gather;
use sardonyx_ops::linear::Layer;
use sardonyx_ops::movement::Slice;
use sardonyx_ops::reduce::Reduce;
use sardonyx_ops::shape::Reshape;

use crate::prelude::*;

pub fn hoist(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some(selection) = Selection::of(program, value) else { return Ok(None) };
    let members = selection.row_wise_producers(program);
    if !members.iter().any(|node| node.op.is::<Layer>()) {
        return Ok(None);
    }
    let mut selected = HashMap::new();
    for Node { op, mut inputs, outputs, origin, .. } in members {
        program.origin = origin;
        for input in inputs.0.iter_mut().flatten() {
            *input = match selected.get(input) {
                Some(&rows) => rows,
                None if selection.spans(program, *input) == Some(true) => selection.take(program, *input)?,
                None => *input,
            };
        }
        selected.insert(outputs[0], program.add_node(op, inputs)?[0]);
    }
    let rows = selected[&selection.source];
    if program.fact(value).rank() == program.fact(rows).rank() {
        return Ok(Some(rows));
    }
    let first = program.constant(Tensor::scalar(0i64));
    program.add(Gather { axis: -(selection.from_end as i64) }, [rows, first]).map(Some)
}

/// A Slice or a Gather that keeps at most half of one axis, which is not the last.
struct Selection {
    node: Node,
    source: ValueId,
    /// The axis, counted from the end as broadcasting does, and its size.
    from_end: usize,
    size: Dim,
}

impl Selection {
    fn of(program: &Program, value: ValueId) -> Option<Self> {
        let node = program.producer(value)?;
        let sizes = |input: usize| program.fact(node.inputs.optional(input)?).sizes();
        let (axis, is_one) = match node.op.downcast() {
            Some(&Gather { axis }) if sizes(1).is_some() => {
                (axis, program.fact(node.inputs.optional(1)?).rank()? == 0)
            }
            None if node.op.is::<Slice>() => (sizes(3)?.into_iter().exactly_one().ok()?.known()?, false),
            _ => return None,
        };
        let source = node.inputs.optional(0)?;
        let (shape, own) = (program.shape(source)?, program.shape(value)?);
        let axis = resolve_axis(axis, shape.len()).ok().filter(|axis| axis + 1 < shape.len())?;
        let kept = if is_one { 1 } else { own.get(axis).filter(|_| own.len() == shape.len())?.size()? };
        let size = shape[axis].clone();
        size.size().is_none_or(|size| kept <= size / 2).then(|| Self {
            node: node.clone(),
            source,
            from_end: shape.len() - axis,
            size,
        })
    }

    /// Whether a value has the whole axis, or is broadcast along it. `None` if that is not known.
    fn spans(&self, program: &Program, value: ValueId) -> Option<bool> {
        match program.shape(value)?.iter().rev().nth(self.from_end - 1) {
            None | Some(Dim::Known(1)) => Some(false),
            Some(size) => size.equals(&self.size).filter(|equal| *equal),
        }
    }

    /// The nodes whose results reach nothing but the selection, one row at a time, in execution order.
    fn row_wise_producers(&self, program: &Program) -> Vec<Node> {
        let (mut members, mut inner_uses) = (Vec::new(), HashMap::from([(self.source, 1)]));
        let mut ready = vec![self.source];
        // A value is ready once all its users are members, so they come before it.
        while let Some(value) = ready.pop() {
            let is_member = |node: &&Node| {
                inner_uses[&value] == program.uses(value)
                    && program.dtype(value).is_float()
                    && self.spans(program, value) == Some(true)
                    && node.inputs.present().all(|input| self.spans(program, input).is_some())
                    && is_row_wise(program, node)
            };
            let Some(node) = program.producer(value).filter(is_member) else { continue };
            for input in node.inputs.present() {
                let uses = inner_uses.entry(input).or_insert(0);
                *uses += 1;
                ready.extend((*uses == program.uses(input)).then_some(input));
            }
            members.push(node.clone());
        }
        members.reverse();
        members
    }

    /// Selects the same rows of another value, and keeps its rank.
    fn take(&self, program: &mut Program, value: ValueId) -> Result<ValueId> {
        let (axis, mut inputs) = (-(self.from_end as i64), self.node.inputs.clone());
        inputs.0[0] = Some(value);
        if self.node.op.is::<Slice>() {
            inputs.0[3] = Some(program.ints([axis]));
            return program.add(Slice, inputs.0);
        }
        let flat = program.ints([-1]);
        let indices = program.add(Reshape::default(), [inputs.get(1)?, flat])?;
        program.add(Gather { axis }, [value, indices])
    }
}

fn is_row_wise(program: &Program, node: &Node) -> bool {
    let op = &*node.op;
    let reduces_last_axis = |reduce: &Reduce| {
        let last = program.fact(node.outputs[0]).rank().and_then(|rank| rank.checked_sub(1));
        reduce.keep_dims
            && program.ask(node, |_, cx| reduce.axes(cx)).is_ok_and(|axes| axes[..] == *last.as_slice())
    };
    op.is::<Unary>()
        || op.is::<Binary>()
        || op.is::<Cast>()
        || op.downcast().is_some_and(reduces_last_axis)
        || (op.downcast().is_some_and(Layer::is_dense) && node.inputs.present().count() == 1)
}
