//! Convolution and pooling.
//!
//! Of the two images, the near one has a pixel for each window, and the far one is what the windows slide over.
//! A convolution goes from far to near and a transposed one back, so each is the other's gradient.

use super::Rule;
use super::indexing::from_numbered;
use crate::grad::backward::Backward;
use crate::prelude::*;

pub fn rule(op_type: &str) -> Option<Rule> {
    Some(match op_type {
        "AveragePool" => |r| r.give(0, average_pool),
        "Conv" | "ConvTranspose" => convolution,
        "MaxPool" => |r| r.give(0, max_pool),
        _ => return None,
    })
}

struct Windows {
    kernel: Vec<i64>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    groups: i64,
    /// How far the windows reach past each start of the far image, and then past each end. It may be negative.
    reach: String,
}

impl Windows {
    fn of(r: &mut Backward, kernel: Vec<i64>, groups: i64, near: &str, far: &str) -> Result<Self> {
        let count = kernel.len();
        let (strides, dilations) = (r.list("strides", 1, count), r.list("dilations", 1, count));
        ensure!(strides.len() == count && dilations.len() == count, "its attributes do not fit its kernel");
        let last = |axis: usize| {
            kernel[axis]
                .checked_sub(1)?
                .checked_mul(dilations[axis])?
                .checked_sub(strides[axis])?
                .checked_add(1)
        };
        let last: Option<Vec<i64>> = (0..count).map(last).collect();
        let last = last.ok_or_else(|| err!(Invalid, "its windows are too large to exist"))?;
        let covered = op!(r, Add(op!(r, Mul(op!(r, Shape(near; start = 2i64))?, strides))?, last))?;
        let (excess, padding) =
            (op!(r, Sub(covered, op!(r, Shape(far; start = 2i64))?))?, r.text("auto_pad")?);
        let before = if padding.starts_with("SAME") || r.node.attribute("output_shape").is_some() {
            let total = op!(r, Max(op!(r, Add(excess, r.list("output_padding", 0, count)))?, 0))?;
            op!(r, Div(op!(r, Add(total, i64::from(padding != "SAME_UPPER")))?, 2))?
        } else {
            let pads = if padding == "VALID" { vec![0; count] } else { r.list("pads", 0, count) };
            r.constant(Tensor::vector(pads.into_iter().take(count).collect()))
        };
        let reach = op!(r, Concat(before, op!(r, Sub(excess, before))?; axis = 0i64))?;
        Ok(Self { kernel, strides, dilations, groups, reach })
    }

    fn axes(&self) -> Vec<i64> {
        signed(2..2 + self.kernel.len())
    }

    /// A far image and the padding with which it is just what the windows cover.
    fn covered(&self, r: &mut Backward, far: &str) -> Result<(String, Vec<i64>)> {
        match r.ints(&self.reach) {
            Ok(pads) if pads.iter().all(|&pad| pad >= 0) => Ok((far.into(), pads)),
            _ => Ok((op!(r, Pad(far, self.reach, "", self.axes()))?, vec![0; 2 * self.kernel.len()])),
        }
    }

    fn gather(&self, r: &mut Backward, far: &str, weights: &str) -> Result<String> {
        let ((far, pads), strides, dilations) =
            (self.covered(r, far)?, self.strides.clone(), self.dilations.clone());
        op!(r, Conv(far, weights; group = self.groups, strides = strides, dilations = dilations, pads = pads))
    }

    /// A Conv neither gives an empty image nor takes one for its kernel. So this adds a zero to each empty axis of the
    /// near image, and a window to match.
    fn at_least_one(&mut self, r: &mut Backward, near: &str) -> Result<String> {
        let is_empty = op!(r, Equal(op!(r, Shape(near; start = 2i64))?, 0))?;
        let added =
            op!(r, Concat(vec![0i64; self.kernel.len()], r.cast(&is_empty, DType::I64)?; axis = 0i64))?;
        self.reach = op!(r, Add(self.reach, op!(r, Mul(added, self.strides.repeat(2)))?))?;
        op!(r, Pad(near, added, "", self.axes()))
    }

    fn spread(&self, r: &mut Backward, near: &str, weights: &str) -> Result<String> {
        let count = self.kernel.len();
        // Padding as wide as a window allows an empty far image, which a ConvTranspose cannot give.
        let fits = |reach: &Vec<i64>| {
            (0..count).all(|axis| {
                let (before, after) = (reach[axis], reach[count + axis]);
                -after < self.strides[axis]
                    && before.saturating_add(after) <= (self.kernel[axis] - 1) * self.dilations[axis]
            })
        };
        let known = r.ints(&self.reach).ok().filter(fits);
        let reach = known.clone().unwrap_or_else(|| vec![0; 2 * count]);
        let pads: Vec<i64> = reach.iter().map(|&reach| reach.max(0)).collect();
        let missed: Vec<i64> = reach[count..].iter().map(|&reach| (-reach).max(0)).collect();
        let far = op!(r, ConvTranspose(near, weights;
            group = self.groups, strides = self.strides.clone(), dilations = self.dilations.clone(), pads = pads, output_padding = missed))?;
        if known.is_some() { Ok(far) } else { op!(r, Pad(far, op!(r, Neg(self.reach))?, "", self.axes())) }
    }

    /// The gradient of the weights: a convolution of the far image by the near one, that sums over the batch.
    fn correlate(&self, r: &mut Backward, near: &str, far: &str) -> Result<String> {
        let swapped = |r: &mut Backward, image: &str| op!(r, Transpose(image; perm = [vec![1, 0], self.axes()].concat()));
        let (far, pads) = self.covered(r, far)?;
        let by_channel = if self.groups == 1 {
            swapped(r, &far)?
        } else {
            let (batch, pixels) = (op!(r, Shape(far; end = 1i64))?, op!(r, Shape(far; start = 2i64))?);
            let each = op!(r, Div(op!(r, Shape(far; start = 1i64, end = 2i64))?, self.groups))?;
            // Every size is spelled out, since an empty batch leaves a -1 undetermined.
            let apart = op!(r, Concat(batch, [self.groups], each, pixels; axis = 0i64))?;
            let order = [vec![2, 1, 0], signed(3..3 + self.kernel.len())].concat();
            let turned = op!(r, Transpose(op!(r, Reshape(far, apart; allowzero = 1i64))?; perm = order))?;
            let joined = op!(r, Concat(each, op!(r, Mul(batch, self.groups))?, pixels; axis = 0i64))?;
            op!(r, Reshape(turned, joined; allowzero = 1i64))?
        };
        let (strides, dilations) = (self.dilations.clone(), self.strides.clone());
        let sums = op!(r, Conv(by_channel, swapped(r, near)?; group = self.groups, strides = strides, dilations = dilations, pads = pads))?;
        swapped(r, &sums)
    }
}

fn convolution(r: &mut Backward) -> Result<()> {
    let ((x, y, g), weights, is_transposed) = (r.xyg()?, r.input(1), r.node.is("ConvTranspose"));
    let kernel: Option<Vec<i64>> = r.dims(weights)?.iter().skip(2).map(Dim::known).collect();
    let kernel = kernel.or_else(|| Some(r.list("kernel_shape", 0, 0))).filter(|kernel| !kernel.is_empty());
    let (kernel, groups) =
        (kernel.ok_or_else(|| err!(Unsupported, "the size of its kernel is not known"))?, r.int("group")?);
    let (near, far) = if is_transposed { (x, y) } else { (y, x) };
    let mut windows = Windows::of(r, kernel, groups, near, far)?;
    let may_be_empty = is_transposed && !r.dims(x)?.iter().skip(2).all(|size| size.known() > Some(0));
    let image = if may_be_empty { windows.at_least_one(r, x)? } else { x.into() };
    r.give(0, |r| {
        let mut gradient =
            if is_transposed { windows.gather(r, &g, weights) } else { windows.spread(r, &g, weights) }?;
        if may_be_empty {
            let (starts, ends) = (vec![0i64; windows.kernel.len()], op!(r, Shape(x; start = 2i64))?);
            gradient = op!(r, Slice(gradient, starts, ends, windows.axes()))?;
        }
        r.shaped_like(&gradient, x)
    })?;
    r.give(1, |r| {
        let (near, far) = if is_transposed { (&image, &g) } else { (&g, &image) };
        let gradient = windows.correlate(r, near, far)?;
        r.shaped_like(&gradient, weights)
    })?;
    r.give(2, |r| op!(r, ReduceSum(g, [vec![0], windows.axes()].concat(); keepdims = 0i64)))
}

fn max_pool(r: &mut Backward) -> Result<String> {
    if r.int("storage_order")? != 0 {
        bail!(Unsupported, "it has no gradient while its indices are column-major");
    }
    from_numbered(r, r.output(1))
}

/// Each channel is made an image of its own. What each window divides by shows in its average of ones.
fn average_pool(r: &mut Backward) -> Result<String> {
    let (x, y, g) = r.xyg()?;
    let kernel = r.list("kernel_shape", 0, 0);
    let windows = Windows::of(r, kernel, 1, y, x)?;
    let one = Tensor::scalar(1.0).cast(r.dtype(x)?)?;
    let one = r.constant(one);
    let taps = op!(r, Expand(one, [vec![1, 1], windows.kernel.clone()].concat()))?;
    let ones = op!(r, Expand(one, op!(r, Concat([1, 1], op!(r, Shape(x; start = 2i64))?; axis = 0i64))?))?;
    let inside = op!(r, Max(windows.gather(r, &ones, &taps)?, 1.0))?;
    let shares = op!(r, Mul(g, op!(r, Div(r.again(&[(0, &ones)])?, inside))?))?;
    let planes =
        op!(r, Reshape(shares, op!(r, Concat([-1, 1], op!(r, Shape(y; start = 2i64))?; axis = 0i64))?))?;
    let spread = windows.spread(r, &planes, &taps)?;
    r.shaped_like(&spread, x)
}
