use sardonyx_tensor::{Sequence, Shape};

use crate::movement::Split;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<SplitToSequence>("SplitToSequence")];

/// Inputs: the data, and optionally one length for all parts or a list of lengths.
#[derive(Clone, Debug, PartialEq)]
pub struct SplitToSequence {
    axis: i64,
    /// Whether the parts keep the split axis. Only the default parts, of length 1, can drop it.
    keep_dims: bool,
}

impl Read for SplitToSequence {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self {
            axis: node.int("axis")?.unwrap_or(0),
            keep_dims: node.flag("keepdims", true)? || node.has_input(1),
        })
    }
}

impl Op for SplitToSequence {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut item = cx.fact(0)?.portable();
        if let Some(shape) = &mut item.shape {
            let axis = resolve_axis(self.axis, shape.len())?;
            shape[axis] = if cx.has(1) { Dim::Unknown } else { Dim::ONE };
            if !self.keep_dims {
                shape.remove(axis);
            }
        }
        cx.set_fact(0, Fact::sequence_of(&item));
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let shape = cx.input(0)?.shape();
        let axis = resolve_axis(self.axis, shape.len())?;
        let (size, given) = (shape[axis] as i64, cx.optional(1));
        let lengths: Vec<i64> = if given.is_some_and(|lengths| lengths.rank() > 0) {
            cx.ints(1)?.into_vec()
        } else {
            let each = if given.is_some() { cx.ints(1)?[0] } else { 1 };
            ensure!(each > 0, "its parts cannot have the length {each}");
            ensure_memory((size / each) as usize, VALUE_OVERHEAD)?;
            (0..size).step_by(each as usize).map(|start| each.min(size - start)).collect()
        };
        ensure!(!lengths.is_empty() || size == 0, "it has no lengths for an axis of size {size}");
        ensure_memory(lengths.len(), VALUE_OVERHEAD)?;
        let mut parts = Vec::new();
        if !lengths.is_empty() {
            let split = Split { axis: self.axis, parts: lengths.len(), allow_uneven: false };
            parts = evaluate(&split, &[Some(cx.value(0)?), Some(&Tensor::vector(lengths).into())], cx.cpu)?;
        }
        if !self.keep_dims {
            let shape = Shape::from_vec([&shape[..axis], &shape[axis + 1..]].concat());
            for part in &mut parts {
                *part = part.as_tensor()?.reshape(&shape)?.into();
            }
        }
        cx.set(0, Value::Sequence(Sequence::new(parts)))
    }
}
