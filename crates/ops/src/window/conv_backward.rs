//! Convolution backward-data and backward-weights, from which the gradients of Conv and AveragePool are built.
//!
//! "Input" and "output" refer to the forward Conv. For ConvTranspose, the two trade places.

use super::attributes::WindowAttributes;
use crate::prelude::*;

pub struct ConvGeometry {
    pub kernel: Vec<i64>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    groups: i64,
    /// The effective `pads`: how far the windows reach past each start and end of the input. They may be negative.
    effective_pads: String,
}

impl ConvGeometry {
    pub fn of(
        cx: &mut Backward,
        window: &WindowAttributes,
        kernel: &[usize],
        groups: usize,
        [output, input]: [&str; 2],
    ) -> Result<Self> {
        window.check(&dims_of(kernel))?;
        let each = |value: &dyn Fn(usize) -> i64| (0..kernel.len()).map(value).collect::<Vec<_>>();
        let (strides, dilations) =
            (each(&|axis| window.stride(axis) as i64), each(&|axis| window.dilation(axis) as i64));
        let last = each(&|axis| window.extent(axis, kernel[axis]) - strides[axis]);
        let covered = op!(cx, Add(op!(cx, Mul(op!(cx, Shape(output; start = 2i64))?, strides))?, last))?;
        let excess = op!(cx, Sub(covered, op!(cx, Shape(input; start = 2i64))?))?;
        let before = if window.is_same() || !window.output_shape.is_empty() {
            let total = op!(cx, Max(op!(cx, Add(excess, each(&|axis| window.extra(axis))))?, 0))?;
            op!(cx, Div(op!(cx, Add(total, i64::from(window.pads_more_before())))?, 2))?
        } else {
            cx.constant(Tensor::vector(each(&|axis| window.pads(axis)[0])))
        };
        let effective_pads = op!(cx, Concat(before, op!(cx, Sub(excess, before))?; axis = 0i64))?;
        Ok(Self {
            kernel: signed(kernel.iter().copied()),
            strides,
            dilations,
            groups: groups as i64,
            effective_pads,
        })
    }

    pub fn axes(&self) -> Vec<i64> {
        signed(2..2 + self.kernel.len())
    }

    /// The input and the `pads` for a Conv over it. Pads that are negative or not constant become a Pad node instead.
    fn padded_input(&self, cx: &mut Backward, input: &str) -> Result<(String, Vec<i64>)> {
        match cx.ints(&self.effective_pads) {
            Ok(pads) if pads.iter().all(|&pad| pad >= 0) => Ok((input.into(), pads)),
            _ => Ok((
                op!(cx, Pad(input, self.effective_pads, "", self.axes()))?,
                vec![0; 2 * self.kernel.len()],
            )),
        }
    }

    pub fn forward(&self, cx: &mut Backward, input: &str, weights: &str) -> Result<String> {
        let ((input, pads), strides, dilations) =
            (self.padded_input(cx, input)?, self.strides.clone(), self.dilations.clone());
        op!(cx, Conv(input, weights; group = self.groups, strides = strides, dilations = dilations, pads = pads))
    }

    /// Conv cannot produce an empty image or take one as its kernel. So this pads each empty axis of `output` with one
    /// zero, and extends the effective pads by one window to match.
    pub fn pad_empty_axes(&mut self, cx: &mut Backward, output: &str) -> Result<String> {
        let is_empty = op!(cx, Equal(op!(cx, Shape(output; start = 2i64))?, 0))?;
        let added =
            op!(cx, Concat(vec![0i64; self.kernel.len()], cx.cast(&is_empty, DType::I64)?; axis = 0i64))?;
        self.effective_pads =
            op!(cx, Add(self.effective_pads, op!(cx, Mul(added, self.strides.repeat(2)))?))?;
        op!(cx, Pad(output, added, "", self.axes()))
    }

    pub fn backward_data(&self, cx: &mut Backward, output: &str, weights: &str) -> Result<String> {
        let count = self.kernel.len();
        // Pads that total a whole window allow an empty input, which ConvTranspose cannot produce.
        let fits = |reach: &Vec<i64>| {
            (0..count).all(|axis| {
                let (before, after) = (reach[axis], reach[count + axis]);
                -after < self.strides[axis]
                    && before.saturating_add(after) <= (self.kernel[axis] - 1) * self.dilations[axis]
            })
        };
        let known = cx.ints(&self.effective_pads).ok().filter(fits);
        let reach = known.clone().unwrap_or_else(|| vec![0; 2 * count]);
        let pads: Vec<i64> = reach.iter().map(|&reach| reach.max(0)).collect();
        let missed: Vec<i64> = reach[count..].iter().map(|&reach| (-reach).max(0)).collect();
        let input = op!(cx, ConvTranspose(output, weights;
            group = self.groups, strides = self.strides.clone(), dilations = self.dilations.clone(), pads = pads, output_padding = missed))?;
        if known.is_some() {
            Ok(input)
        } else {
            op!(cx, Pad(input, op!(cx, Neg(self.effective_pads))?, "", self.axes()))
        }
    }

    /// The weights' gradient: the input convolved with `output` as the kernel, summed over the batch.
    pub fn backward_weights(&self, cx: &mut Backward, output: &str, input: &str) -> Result<String> {
        let swapped = |cx: &mut Backward, image: &str| op!(cx, Transpose(image; perm = [vec![1, 0], self.axes()].concat()));
        let (input, pads) = self.padded_input(cx, input)?;
        let by_channel = if self.groups == 1 {
            swapped(cx, &input)?
        } else {
            let (batch, pixels) = (op!(cx, Shape(input; end = 1i64))?, op!(cx, Shape(input; start = 2i64))?);
            let each = op!(cx, Div(op!(cx, Shape(input; start = 1i64, end = 2i64))?, self.groups))?;
            // Every size is explicit, since a -1 cannot be inferred for an empty batch.
            let apart = op!(cx, Concat(batch, [self.groups], each, pixels; axis = 0i64))?;
            let order = [vec![2, 1, 0], signed(3..3 + self.kernel.len())].concat();
            let transposed =
                op!(cx, Transpose(op!(cx, Reshape(input, apart; allowzero = 1i64))?; perm = order))?;
            let joined = op!(cx, Concat(each, op!(cx, Mul(batch, self.groups))?, pixels; axis = 0i64))?;
            op!(cx, Reshape(transposed, joined; allowzero = 1i64))?
        };
        let (strides, dilations) = (self.dilations.clone(), self.strides.clone());
        let sums = op!(cx, Conv(by_channel, swapped(cx, output)?; group = self.groups, strides = strides, dilations = dilations, pads = pads))?;
        swapped(cx, &sums)
    }
}
