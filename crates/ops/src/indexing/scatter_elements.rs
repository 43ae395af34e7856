use super::gather_elements::{Offsets, check_fit};
use super::gradient::scatter_backward;
use super::update::{self, ScatterReduction};
use super::versions::{check_reduction, indices_from_front};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<ScatterElements>("Scatter").adapters(&[up(11, |cx| cx.rename("ScatterElements"))]),
    operator::<ScatterElements>("ScatterElements").adapters(ADAPTERS).gradient(backward),
];

/// Inputs: the data, indices that each replace their own coordinate along `axis`, and one update per index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScatterElements {
    pub axis: i64,
    pub reduction: ScatterReduction,
}

impl Read for ScatterElements {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { axis: node.int("axis")?.unwrap_or(0), reduction: ScatterReduction::read(node)? })
    }
}

impl Op for ScatterElements {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        self.reduction.check(cx.dtype(0)?)?;
        cx.set_shape(0, cx.shape(0)?)?;
        check_fit(cx.shape(0)?, cx.shape(1)?, self.axis)?;
        check_shape(cx.shape(2)?, cx.shape(1)?, "its tensor of updates")
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (shape, indices) = (cx.output_shape(0)?, cx.input(1)?.cast(DType::I64)?);
        let (offsets, mut places) = (Offsets::new(shape, &indices, self.axis)?, Scratch::new(indices.len())?);
        offsets.map(cx.cpu, &mut places, |to, offset| *to = offset)?;
        update::set_updated(cx, self.reduction, &places, 1, cx.input(2)?)
    }

    fn batch_axis(&self, cx: &Infer, _: usize, axis: usize) -> Result<BatchAxis> {
        // The indices do not broadcast: fewer of them would reach only the first rows.
        let covers_all = cx.shape(0)?.get(axis) == cx.shape(1)?.get(axis);
        BatchAxis::stays_if(covers_all && axis != resolve_axis(self.axis, cx.rank(0)?)?, axis)
    }

    fn overwrites(&self, _: &Infer, input: usize) -> bool {
        input == 0
    }
}

const ADAPTERS: &[Adapter] = &[
    down(11, |cx| indices_from_front(cx).and_then(|()| cx.rename("Scatter"))),
    down(18, |cx| check_reduction(cx, &["max", "min"])),
    down(29, |cx| check_reduction(cx, &["mean"])),
];

fn backward(cx: &mut Backward) -> Result<()> {
    let ScatterElements { axis, reduction } = cx.parse()?;
    scatter_backward(cx, reduction, |cx, g| op!(cx, GatherElements(g, cx.input(1); axis = axis)))
}
