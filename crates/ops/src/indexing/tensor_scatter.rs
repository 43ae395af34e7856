use super::update::{self, ScatterReduction};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<TensorScatter>("TensorScatter")];

/// A KV cache update. Inputs: the cache, the new entries along `axis`, and optionally each sequence's write index.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorScatter {
    axis: i64,
    is_circular: bool,
}

impl Read for TensorScatter {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let is_circular = node.choice("mode", &[("linear", false), ("circular", true)])?;
        Ok(Self { axis: node.int("axis")?.unwrap_or(-2), is_circular })
    }
}

impl Op for TensorScatter {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let cache = cx.shape(0)?;
        cx.set_shape(0, cache)?;
        let (axis, mut wanted) = (resolve_axis(self.axis, cache.len())?, Dims::from(cache));
        ensure!(axis > 0, "its axis is that of the batch");
        wanted[axis] = Dim::Unknown;
        check_shape(cx.shape(1)?, &wanted, "its update")?;
        let (length, capacity) = (&cx.shape(1)?[axis], &cache[axis]);
        ensure!(
            length.at_most(capacity) != Some(false),
            "its update has {length} entries, but its cache only {capacity}"
        );
        if cx.has(2) { check_shape(cx.shape(2)?, &cache[..1], "its list of write indices") } else { Ok(()) }
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (cache, update) = (cx.output_shape(0)?, cx.input(1)?);
        let axis = resolve_axis(self.axis, cache.len())?;
        let ([outer, capacity, width], length) = (around_axis(cache, axis), update.shape()[axis]);
        let starts = cx.optional(2).map(Tensor::as_slice::<i64>).transpose()?;
        ensure_memory(outer * length, size_of::<usize>())?;
        let mut places = Vec::with_capacity(outer * length);
        for line in 0..outer {
            let start = starts.map_or(0, |starts| starts[line / (outer / starts.len())]);
            ensure!(
                self.is_circular || (0..=(capacity - length) as i64).contains(&start),
                "{length} entries from index {start} on do not fit a cache of {capacity}"
            );
            let start = start.rem_euclid(capacity as i64) as usize;
            places.extend((start..start + length).map(|entry| (line * capacity + entry % capacity) * width));
        }
        update::set_updated(cx, ScatterReduction::Replace, &places, width, update)
    }

    fn overwrites(&self, _: &Infer, input: usize) -> bool {
        input == 0
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let (cache, update, rank) = (&inputs[0], &inputs[1], to.rank(&inputs[0])?);
        let axis = resolve_axis(self.axis, rank)? as i64;
        let entries = op!(to, Range(0, to.size(update, axis)?, 1))?;
        let others = signed((0..rank).filter(|&other| other as i64 != axis));
        let mut places = op!(to, Unsqueeze(entries, others))?;
        if let Some(starts) = inputs.get(2) {
            places = op!(to, Add(places, op!(to, Unsqueeze(starts, signed(1..rank)))?))?;
        }
        if self.is_circular {
            places = op!(to, Mod(places, to.size(cache, axis)?))?;
        }
        let places = op!(to, Expand(places, op!(to, Shape(update))?))?;
        Ok(vec![op!(to, ScatterElements(cache, places, update; axis = axis))?])
    }
}
