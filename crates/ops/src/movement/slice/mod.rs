mod gradient;
mod versions;

use super::axes_or_first;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Slice>("DynamicSlice"),
    operator::<Slice>("Slice")
        .adapters(versions::ADAPTERS)
        .gradient(|cx| cx.set_grad(0, gradient::input_grad))
        .simplifications(&[merge_slices])
        .quirk(versions::open_end)
        .standardization(|node| node.input(4).is_some(), versions::end_at_the_start)
        .mixes(|graph, node, axis, rank| is_listed_axis(graph, node.input(3), axis, rank))
        .with_properties(Properties::SELECTS),
];

/// A constant index this far from zero is an exporter's way to say "to the end".
const FAR: i64 = 1 << 24;

/// No axis can be this long.
const BEYOND_ANY_AXIS: i64 = 1 << 60;

/// Inputs: the data, the starts, the ends, and optionally the axes and the steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice;

impl Read for Slice {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.ints_as_input("starts", 1)?;
        node.ints_as_input("ends", 2)?;
        node.ints_as_input("axes", 3)?;
        Ok(Self)
    }
}

impl Op for Slice {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut shape = Dims::from(cx.shape(0)?);
        cx.set_rank(0, shape.len());
        let (starts, ends) = (cx.dims(1)?, cx.dims(2)?);
        let axes = resolve_axes(&axes_or_first(cx, 3, starts.len())?, shape.len())?;
        let steps = if cx.has(4) { cx.dims(4)? } else { Dims::from_elem(Dim::ONE, starts.len()) };
        for (name, count) in [("ends", ends.len()), ("axes", axes.len()), ("steps", steps.len())] {
            ensure!(count == starts.len(), "it has {} starts, but {count} {name}", starts.len());
        }
        for (index, &axis) in axes.iter().enumerate() {
            shape[axis] = match steps[index] {
                Dim::Known(0) => bail!(Invalid, "its step along axis {axis} is 0"),
                Dim::Known(step) => length(cx, &shape[axis], &starts[index], &ends[index], step),
                _ => Dim::Unknown,
            };
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (shape, sliced) = (cx.input(0)?.shape(), cx.output_shape(0)?);
        let (axes, steps) = (cx.optional_ints(3)?, cx.optional_ints(4)?);
        let (mut strides, mut first) = (strided::contiguous(shape), 0);
        for (index, start) in cx.ints(1)?.into_iter().enumerate() {
            let axis = resolve_axis(axes.as_ref().map_or(index as i64, |axes| axes[index]), shape.len())?;
            let size = shape[axis] as i64;
            let start = (if start < 0 { start + size } else { start }).clamp(0, size - 1);
            first += start as usize * strides[axis] as usize;
            // With one output element the step is unused, and may be large enough to overflow the stride.
            if let (Some(steps), 2..) = (&steps, sliced[axis]) {
                strides[axis] *= steps[index] as isize;
            }
        }
        super::set_strided(cx, first, &strides)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        let axes = resolve_axes(&axes_or_first(cx, 3, cx.dims(1)?.len())?, cx.rank(0)?)?;
        let is_whole = |index: usize| {
            let goes_forward = !cx.has(4) || cx.ints(4).is_ok_and(|steps| steps[index] > 0);
            goes_forward
                && cx.output(0).shape.as_ref().map(|shape| &shape[axis])
                    == cx.shape(0).ok().map(|shape| &shape[axis])
        };
        BatchAxis::stays_if(input == 0 && axes.iter().position(|&cut| cut == axis).is_none_or(is_whole), axis)
    }

    fn shape_input(&self) -> Option<usize> {
        Some(2)
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        cx.keeps_shape(0, 0)
            && (!cx.has(4) || cx.ints(4).is_ok_and(|steps| steps.iter().all(|&step| step > 0)))
    }

    fn propagate_shape_values(&self, _: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Moved(0..1))
    }

    fn propagate_layout(&self, cx: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        use Operand::{Input, Transposed};
        let Ok(axes) = cx.dims(1).and_then(|starts| axes_or_first(cx, 3, starts.len())) else {
            return Ok(None);
        };
        let axes = transposed_axes(axes, permutation)?;
        Ok(Replacement::new(Self, [Transposed(0), Input(1), Input(2), axes, Input(4)]))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Slice(..inputs))?])
    }
}

/// The number of elements that a slice takes from an axis.
fn length(cx: &mut Infer, size: &Dim, start: &Dim, end: &Dim, step: i64) -> Dim {
    let (low, high) = if step > 0 {
        (position(cx, start, size, 0, size), position(cx, end, size, 0, size))
    } else {
        // The standard clamps an end of INT_MAX to the last element. ONNX Runtime reads it as "to the start".
        let is_open = end.known().is_some_and(|end| end == i64::MAX || end == i64::from(i32::MAX));
        let (last, end) = (size - 1, if is_open { &Dim::Known(i64::MIN) } else { end });
        (position(cx, end, size, -1, &last), position(cx, start, size, 0, &last))
    };
    if step.unsigned_abs() == 1 && cx.assume_at_most(&low, &high) {
        return high - low;
    }
    (high - low).max(&Dim::ZERO).div_ceil(step.saturating_abs().min(BEYOND_ANY_AXIS))
}

/// Resolves a possibly negative index on an axis of `size`, and clamps it to `lowest..=highest`.
fn position(cx: &mut Infer, index: &Dim, size: &Dim, lowest: i64, highest: &Dim) -> Dim {
    let lowest = Dim::Known(lowest);
    if let (Dim::Known(index), Dim::Symbolic(_)) = (index, size) {
        let reach = index.saturating_abs();
        if reach >= BEYOND_ANY_AXIS || (reach >= FAR && cx.assume_at_most(size, &Dim::Known(reach - 1))) {
            return if *index < 0 { lowest.min(highest) } else { highest.clone() };
        }
    }
    let place = if index.at_most(&Dim::ZERO) == Some(true) && cx.assume_at_most(index, &Dim::Known(-1)) {
        index + size
    } else if cx.assume_at_most(&Dim::ZERO, index) {
        index.clone()
    } else {
        return Dim::Unknown;
    };
    // An index that is symbolic, or is -1, 0 or 1, is nearly always in range, so that is assumed.
    // Any other constant may be an upper limit that the axis never reaches, so it is clamped.
    let is_usually_inside = matches!(index, Dim::Symbolic(_) | Dim::Known(-1..=1));
    let place =
        if is_usually_inside && cx.assume_at_most(&lowest, &place) { place } else { place.max(&lowest) };
    if is_usually_inside && cx.assume_at_most(&place, highest) { place } else { place.min(highest) }
}

/// Merges two consecutive Slices on different axes.
fn merge_slices(found: &mut Match) -> Result<Option<String>> {
    let Some(first) = found.sole_producer(0, "Slice") else { return Ok(None) };
    let (x, graph) = (first.input(0).unwrap_or_default(), &*found.to);
    let bounds = |node: &Node| -> Option<[Vec<i64>; 4]> {
        let (starts, ends) = (graph.ints(node.input(1)?).ok()?, graph.ints(node.input(2)?).ok()?);
        let optional = |input, default| node.input(input).map_or(Some(default), |name| graph.ints(name).ok());
        let axes = resolve_axes(&optional(3, signed(0..starts.len()))?, graph.rank(x).ok()?).ok()?;
        let steps = optional(4, vec![1; starts.len()])?;
        Some([starts, ends, signed(axes), steps])
    };
    let (Some(inner), Some(outer)) = (bounds(&first), bounds(found.node)) else { return Ok(None) };
    if inner[2].iter().any(|axis| outer[2].contains(axis)) {
        return Ok(None);
    }
    let [starts, ends, axes, steps] = [0, 1, 2, 3].map(|part| [&inner[part][..], &outer[part][..]].concat());
    op!(found.to, Slice(x, starts, ends, axes, steps)).map(Some)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn clamps_to_the_axis() {
        let cases: [([i64; 3], &[i32]); 5] = [
            ([1, i64::MAX, 1], &[1, 2, 3, 4]),
            ([-9, -1, 3], &[0, 3]),
            ([9, i64::MIN, -2], &[4, 2, 0]),
            ([3, 1, 1], &[]),
            ([2, 0, i64::MIN], &[2]),
        ];
        for ([start, end, step], expected) in cases {
            let inputs = [counting(&[5]), vector([start]), vector([end]), vector([0i64]), vector([step])];
            assert_eq!(node("Slice", 13).output(inputs), vector(expected), "{start}:{end}:{step}");
        }
    }
}
