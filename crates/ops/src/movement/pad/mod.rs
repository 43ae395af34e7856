mod versions;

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
        with_movable!(input.dtype(), T => {
            let filler = constant.as_ref().map(T::of).transpose()?.and_then(<[T]>::first).cloned();
            pad(cx.cpu.threads, self.mode, &axes, T::of(input)?, filler.unwrap_or_default(), T::of_mut(&mut output)?)?;
        });
        cx.set(0, output)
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

    /// Maps an output index to an input index, or to `None` for the constant value.
    fn source(self, mode: PadMode, index: usize) -> Option<usize> {
        let (at, kept) = (index as i64 - self.before.max(0), self.kept());
        let inside = match mode {
            _ if (0..kept).contains(&at) => at,
            PadMode::Constant => return None,
            PadMode::Edge => at.clamp(0, kept - 1),
            PadMode::Wrap => at.rem_euclid(kept),
            PadMode::Reflect => {
                let period = (2 * (kept - 1)).max(1);
                let phase = at.rem_euclid(period);
                phase.min(period - phase)
            }
        };
        Some((inside - self.before.min(0)) as usize)
    }
}

/// Pads row by row, where a row is the last padded axis and all the axes after it.
fn pad<T: Movable>(
    threads: Threads,
    mode: PadMode,
    axes: &[PaddedAxis],
    input: &[T],
    filler: T,
    output: &mut [T],
) -> Result<()> {
    let Some(last) = axes.iter().rposition(|axis| (axis.before, axis.after) != (0, 0)) else {
        output.clone_from_slice(input);
        return Ok(());
    };
    let along = axes[last];
    let inner: usize = axes[last + 1..].iter().map(|axis| axis.size as usize).product();
    let (row_len, source_len) = (along.padded_size() * inner, along.size as usize * inner);
    let source_row = |mut row: usize| {
        let (mut start, mut stride) = (0, source_len);
        for axis in axes[..last].iter().rev() {
            start += axis.source(mode, row % axis.padded_size())? * stride;
            (row, stride) = (row / axis.padded_size(), stride * axis.size as usize);
        }
        Some(&input[start..][..source_len])
    };
    threads.for_rows(output, row_len, row_len, |rows, output| {
        for (row, to) in rows.zip(output.chunks_exact_mut(row_len)) {
            let Some(from) = source_row(row).filter(|_| along.kept() > 0) else {
                to.fill(filler.clone());
                continue;
            };
            let (first, kept) = (along.before.max(0) as usize, along.kept() as usize);
            let (before, rest) = to.split_at_mut(first * inner);
            let (middle, after) = rest.split_at_mut(kept * inner);
            middle.clone_from_slice(&from[(-along.before).max(0) as usize * inner..][..middle.len()]);
            for (start, margin) in [(0, before), (first + kept, after)] {
                if mode == PadMode::Constant {
                    margin.fill(filler.clone());
                    continue;
                }
                let sources = (start..).map_while(|index| along.source(mode, index));
                for (to, source) in margin.chunks_exact_mut(inner).zip(sources) {
                    to.clone_from_slice(&from[source * inner..][..inner]);
                }
            }
        }
        Ok(())
    })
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
