//! ArgMax and ArgMin.

use sardonyx_kernels::reduce::Extreme;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<ArgExtreme>("ArgMax").adapters(ADAPTERS).with_properties(PROPERTIES),
    operator::<ArgExtreme>("ArgMin").adapters(ADAPTERS).with_properties(PROPERTIES),
];

/// The index of the largest or smallest element along an axis. A NaN counts as both.
#[derive(Clone, Debug, PartialEq)]
pub struct ArgExtreme {
    pub axis: i64,
    pub is_max: bool,
    pub keep_dims: bool,
    /// `select_last_index`: whether a tie goes to the last index instead of the first.
    pub takes_last: bool,
}

impl Read for ArgExtreme {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self {
            axis: node.int("axis")?.unwrap_or(0),
            is_max: node.op_type() == "ArgMax",
            keep_dims: node.flag("keepdims", true)?,
            takes_last: node.flag("select_last_index", false)?,
        })
    }
}

impl Op for ArgExtreme {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        let mut shape = Dims::from(cx.shape(0)?);
        let axis = resolve_axis(self.axis, shape.len())?;
        if self.keep_dims {
            shape[axis] = Dim::ONE;
        } else {
            shape.remove(axis);
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        ensure!(!input.is_empty(), "axis {} is empty, so no element of it can be chosen", self.axis);
        let shape = around_axis(input.shape(), resolve_axis(self.axis, input.rank())?);
        Extreme { is_max: self.is_max, takes_last: self.takes_last }.find(
            cx.cpu,
            input,
            shape,
            output.as_mut_slice()?,
        )?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, _: usize, axis: usize) -> Result<BatchAxis> {
        let along = resolve_axis(self.axis, cx.rank(0)?)?;
        Ok(if axis == along {
            BatchAxis::Combined
        } else {
            BatchAxis::Becomes(axis - usize::from(axis > along && !self.keep_dims))
        })
    }

    fn name(&self) -> Cow<'static, str> {
        if self.is_max { "ArgMax" } else { "ArgMin" }.into()
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn propagate_layout(&self, _: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        let moved = Self { axis: transposed_axis(self.axis, permutation)?, ..*self };
        Ok(Replacement::new(moved, [Operand::Transposed(0)]).filter(|_| self.keep_dims))
    }
}

const PROPERTIES: Properties =
    Properties::SELECTS.union(Properties::REDUCES).union(Properties::FINDS_POSITIONS);

const ADAPTERS: &[Adapter] = &[down(11, axis_from_front), down(12, last_extreme)];

/// Emulates `select_last_index` before opset 12, by searching the reversed axis.
fn last_extreme(cx: &mut Rewrite) -> Result<()> {
    if cx.int("select_last_index")? == 0 {
        return Ok(());
    }
    let (x, axis) = (cx.input(0), cx.int("axis")?);
    let reversed = op!(cx, Slice(x, [-1], [i64::MIN], [axis], [-1]))?;
    cx.set_input(0, reversed)?;
    cx.remove("select_last_index");
    let index = op!(cx, Sub(op!(cx, Sub(cx.size(&x, axis)?, 1))?, cx.emit()?[0]))?;
    cx.replace_with([index])
}
