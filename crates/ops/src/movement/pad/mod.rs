mod versions;

use sardonyx_tensor::Shape;

use super::axes_or_first;
use crate::indexing::grad_by_tracing;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Pad>("Pad")
    .adapters(versions::ADAPTERS)
    .gradient(backward)
    .with_properties(Properties::SELECTS)];

/// Inputs: the data, the pads, and optionally the constant value and the axes.
/// Negative pads remove elements, and do so before any are added.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pad {
    pub mode: PadMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PadMode {
    #[default]
    Constant,
    Reflect,
    Edge,
    Wrap,
}

impl Read for Pad {
    fn read(node: &mut NodeReader) -> Result<Self> {
        use PadMode::*;
        node.ints_as_input("paddings", 1)?;
        node.ints_as_input("pads", 1)?;
        if let Some(value) = node.float("value")? {
            node.supply_input(2, Tensor::scalar(value));
        }
        let modes = [("constant", Constant), ("reflect", Reflect), ("edge", Edge), ("wrap", Wrap)];
        Ok(Self { mode: node.choice("mode", &modes)? })
    }
}

impl Op for Pad {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        if let Some(count @ 2..) = cx.fact(2).ok().and_then(Fact::count) {
            bail!(Invalid, "its constant has {count} elements, not one");
        }
        let mut shape = Dims::from(cx.shape(0)?);
        cx.set_rank(0, shape.len());
        let axes = resolve_axes(&axes_or_first(cx, 3, shape.len())?, shape.len())?;
        let pads = cx.dims(1)?;
        ensure!(
            pads.len() == 2 * axes.len(),
            "it has {} pads for {} axes, not two each",
            pads.len(),
            axes.len()
        );
        for (index, &axis) in axes.iter().enumerate() {
            let (before, after) = (&pads[index], &pads[index + axes.len()]);
            let padded = &shape[axis] + before + after;
            if let (Some(size), Some(before), Some(after)) =
                (shape[axis].known(), before.known(), after.known())
            {
                let is_sane = [before, after].iter().all(|pad| pad.unsigned_abs() < 1 << 60);
                ensure!(is_sane, "the pads {before} and {after} are too large");
                let has_source = self.mode == PadMode::Constant || size + before.min(0) + after.min(0) > 0;
                ensure!(has_source || padded == Dim::ZERO, "axis {axis} has no elements to pad it with");
            }
            shape[axis] = padded;
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, pads) = (cx.input(0)?, cx.ints(1)?);
        let mut output =
            if self.mode == PadMode::Edge { cx.allocate_for_repeats()? } else { cx.allocate(0)? };
        let listed = cx.optional_ints(3)?.unwrap_or_else(|| (0..input.rank() as i64).collect());
        let mut axes: SmallVec<[PaddedAxis; 6]> =
            input.shape().iter().map(|&size| PaddedAxis { size: size as i64, before: 0, after: 0 }).collect();
        for (index, &axis) in listed.iter().enumerate() {
            let axis = &mut axes[resolve_axis(axis, input.rank())?];
            (axis.before, axis.after) = (pads[index], pads[index + listed.len()]);
        }
        let constant = cx.optional(2).map(|constant| constant.cast(input.dtype())).transpose()?;
        let filler = constant
            .filter(|constant| !constant.is_empty())
            .map_or_else(|| Tensor::zeros(input.dtype(), &[]), Ok)?;
        pad(cx.cpu, self.mode, &axes, input, &filler, &mut output)?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        let (rank, pads) = (cx.rank(0)?, cx.dims(1)?);
        let axes = resolve_axes(&axes_or_first(cx, 3, rank)?, rank)?;
        let mut own = axes.iter().cycle().zip(&pads).filter(|(padded, _)| **padded == axis);
        BatchAxis::stays_if(input == 0 && own.all(|(_, pad)| *pad == Dim::ZERO), axis)
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        cx.ints(1).is_ok_and(|pads| pads.iter().all(|&pad| pad == 0))
    }

    fn propagate_layout(&self, cx: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        use Operand::{Input, Transposed};
        let Ok(axes) = axes_or_first(cx, 3, permutation.len()) else { return Ok(None) };
        let axes = transposed_axes(axes, permutation)?;
        Ok(Replacement::new(self.clone(), [Transposed(0), Input(1), Input(2), axes]))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let mode = format!("{:?}", self.mode).to_lowercase();
        Ok(vec![op!(to, Pad(..inputs; mode = mode.as_str()))?])
    }
}

#[derive(Clone, Copy)]
struct PaddedAxis {
    size: i64,
    before: i64,
    after: i64,
}

impl PaddedAxis {
    fn padded_size(self) -> usize {
        (self.size + self.before + self.after) as usize
    }

    /// The number of the input's elements that negative pads leave.
    fn kept(self) -> i64 {
        (self.size + self.before.min(0) + self.after.min(0)).max(0)
    }

    /// Splits the output's indexes into stretches along which the input's index has a constant step.
    fn stretches(self, mode: PadMode) -> impl Iterator<Item = Stretch> {
        let (kept, end, mut start) = (self.kept(), self.padded_size() as i64, 0);
        std::iter::from_fn(move || {
            let at = start - self.before.max(0);
            let to_border = if at < 0 { -at } else { end };
            let (source, step, len) = match mode {
                _ if start >= end => return None,
                _ if (0..kept).contains(&at) => (Some(at), 1, kept - at),
                PadMode::Constant => (None, 0, to_border),
                _ if mode == PadMode::Edge || kept == 1 => (Some(at.clamp(0, kept - 1)), 0, to_border),
                PadMode::Wrap => (Some(at.rem_euclid(kept)), 1, kept - at.rem_euclid(kept)),
                _ => match at.rem_euclid(2 * (kept - 1)) {
                    phase if phase < kept - 1 => (Some(phase), 1, kept - 1 - phase),
                    phase => (Some(2 * (kept - 1) - phase), -1, 2 * (kept - 1) - phase),
                },
            };
            let (len, source) =
                (len.min(end - start), source.map(|source| (source - self.before.min(0)) as usize));
            start += len;
            Some(Stretch { start: (start - len) as usize, len: len as usize, source, step })
        })
    }
}

/// Some indexes of the output along one axis.
struct Stretch {
    start: usize,
    len: usize,
    /// The first one's index in the input, or `None` for the constant value.
    source: Option<usize>,
    step: isize,
}

/// Copies one box for each combination of the axes' stretches.
fn pad(
    cpu: Cpu,
    mode: PadMode,
    axes: &[PaddedAxis],
    input: &Tensor,
    filler: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    struct Boxes<'a> {
        cpu: Cpu,
        mode: PadMode,
        axes: &'a [PaddedAxis],
        sources: [&'a Tensor; 2],
        strides: [strided::Strides; 2],
    }

    impl Boxes<'_> {
        /// `shape` and `steps` describe the box along the axes before `axis`. Along the others, `shape` is the output's.
        fn copy(
            &self,
            axis: usize,
            mut shape: Shape,
            mut steps: strided::Strides,
            starts: [usize; 2],
            output: &mut Tensor,
        ) -> Result<()> {
            let [input_strides, output_strides] = &self.strides;
            let Some(padded) = self.axes.get(axis) else {
                check_cancelled(64)?;
                return Region::new(&shape, starts, [&steps, output_strides]).copy_tensor(
                    self.cpu,
                    self.sources[0],
                    output,
                );
            };
            for Stretch { start, len, source, step } in padded.stretches(self.mode) {
                (shape[axis], steps[axis]) = (len, step * input_strides[axis]);
                let target = starts[1] + start * output_strides[axis] as usize;
                match source.map(|source| starts[0] + source * input_strides[axis] as usize) {
                    Some(source) => {
                        self.copy(axis + 1, shape.clone(), steps.clone(), [source, target], output)?
                    }
                    None => Region::new(
                        &shape,
                        [0, target],
                        [&strided::broadcast(&[], shape.len()), output_strides],
                    )
                    .copy_tensor(self.cpu, self.sources[1], output)?,
                }
            }
            Ok(())
        }
    }
    let strides = [input.shape(), output.shape()].map(strided::contiguous);
    let steps = strides[0].clone();
    Boxes { cpu, mode, axes, sources: [input, filler], strides }.copy(
        0,
        output.shape().into(),
        steps,
        [0; 2],
        output,
    )
}

fn backward(cx: &mut Backward) -> Result<()> {
    if cx.parse::<Pad>()?.mode != PadMode::Constant {
        cx.skip_grad(2);
        return cx.set_grad(0, grad_by_tracing);
    }
    let (x, _, g) = cx.input_output_and_grad()?;
    cx.set_grad(0, |cx| {
        op!(cx, Pad(g, op!(cx, Neg(cx.input(1)))?, "", cx.input(3)))
            .and_then(|inner| cx.reshape_like(&inner, x))
    })?;
    cx.set_broadcast_grad(2, |cx| {
        let filler = cx.input(2);
        let (zeros, one) = (cx.zeros_like(x)?, cx.full_like(filler, 1.0)?);
        op!(cx, Mul(g, cx.reapply(&[(0, &zeros), (2, &one)])?))
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn removes_before_it_adds() {
        let cases = [
            ("constant", [1, 2, 3, 0, 0, 0]),
            ("edge", [1, 2, 3, 3, 3, 3]),
            ("reflect", [1, 2, 3, 2, 1, 2]),
            ("wrap", [1, 2, 3, 1, 2, 3]),
        ];
        for (mode, expected) in cases {
            assert_eq!(
                node("Pad", 19).with("mode", mode).output([counting(&[4]), vector([-1i64, 3])]),
                vector(expected)
            );
        }
    }
}
