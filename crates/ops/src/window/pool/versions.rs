//! The pools' version adapters and quirks, which all concern the last window along an axis (`ceil_mode`).

use crate::prelude::*;
use crate::window::attributes::WindowAttributes;

/// How a pool's window moves along one axis.
struct PoolAxis {
    /// The effective (dilated) kernel size.
    extent: i64,
    stride: i64,
    pads: [i64; 2],
}

/// The geometry of each axis, or `None` unless `ceil_mode` takes effect.
fn pool_axes(cx: &Rewrite) -> Result<Option<Vec<PoolAxis>>> {
    let window: WindowAttributes = cx.parse()?;
    window.check(&dims_of(&window.kernel))?;
    let along = |(axis, &size)| PoolAxis {
        extent: window.extent(axis, size),
        stride: window.stride(axis) as i64,
        pads: window.pads(axis),
    };
    Ok((window.ceil_mode && !window.is_same()).then(|| window.kernel.iter().enumerate().map(along).collect()))
}

/// The attribute `pads` for these axes.
fn pads_of(pool_axes: &[PoolAxis]) -> Vec<i64> {
    [0, 1].iter().flat_map(|&end| pool_axes.iter().map(move |along| along.pads[end])).collect()
}

fn known_size(cx: &Rewrite, axis: usize) -> Option<i64> {
    cx.dims(&cx.input(0)).ok()?.get(axis + 2)?.known().filter(|&size| size < 1 << 40)
}

impl PoolAxis {
    /// The number of windows, rounded up, and the number of those that start before the data ends.
    fn counts(&self, size: i64) -> [i64; 2] {
        let steps = |span: i64| (span + self.stride - 1).div_euclid(self.stride);
        [steps(size + self.pads[0] + self.pads[1] - self.extent) + 1, steps(size + self.pads[0])]
    }

    /// How far the last window reaches past the data. The result is negative if the window ends before the data does.
    fn end_padding(&self, size: i64) -> i64 {
        let [rounded, filled] = self.counts(size);
        (rounded.min(filled) - 1) * self.stride + self.extent - size - self.pads[0]
    }
}

/// Before opset 22, `ceil_mode` may add a window that starts after the data, so this slices that window off.
pub fn drop_empty_windows(cx: &mut Rewrite) -> Result<()> {
    let pool_axes = pool_axes(cx)?.unwrap_or_default();
    let may_overrun =
        |&(axis, along): &(usize, &PoolAxis)| match known_size(cx, axis).map(|size| along.counts(size)) {
            Some([rounded, filled]) => rounded > filled,
            None => along.pads[1] + along.stride > along.extent,
        };
    let overrun: Vec<_> = pool_axes.iter().enumerate().filter(may_overrun).collect();
    if overrun.is_empty() {
        return Ok(());
    }
    let (x, mut outputs) = (cx.input(0), cx.emit()?);
    for (axis, along) in overrun {
        let axis = axis as i64 + 2;
        let reach = op!(cx, Add(cx.size(&x, axis)?, [along.pads[0] + along.stride - 1]))?;
        let filled = op!(cx, Div(reach, along.stride))?;
        for output in outputs.iter_mut().filter(|output| !output.is_empty()) {
            *output = op!(cx, Slice(output.as_str(), [0], filled, [axis]))?;
        }
    }
    cx.replace_with(outputs)
}

/// Replaces `ceil_mode` with extra padding at the end, which gives the same windows.
pub fn pad_for_ceiling(cx: &mut Rewrite) -> Result<()> {
    if let Some(pool_axes) = pool_axes(cx)? {
        let mut pads = pads_of(&pool_axes);
        for (axis, along) in pool_axes.iter().enumerate().filter(|(_, along)| along.stride > 1) {
            let Some(size) = known_size(cx, axis) else { return cx.lacks("ceil_mode") };
            let needed = along.end_padding(size);
            if needed > along.pads[1] && cx.int("count_include_pad").is_ok_and(|counts| counts != 0) {
                return cx.lacks("ceil_mode");
            }
            pads[pool_axes.len() + axis] = needed.max(along.pads[1]);
        }
        cx.remove("auto_pad");
        cx.set("pads", pads);
    }
    cx.remove("ceil_mode");
    Ok(())
}

/// Rewrites a pool from before opset 22 for which onnx's shape inference counts a window that starts after the data,
/// which runtimes leave out. Returns whether the node was such a pool.
pub fn avoid_empty_windows(cx: &mut Rewrite) -> Result<bool> {
    if cx.opset("") >= Some(22) {
        return Ok(false);
    }
    let pool_axes = pool_axes(cx).ok().flatten().unwrap_or_default();
    let sizes: Vec<_> = (0..pool_axes.len()).map(|axis| known_size(cx, axis)).collect();
    let overrun = |(axis, along): (usize, &PoolAxis)| {
        let [rounded, filled] = along.counts(sizes[axis]?);
        (rounded > filled).then_some((axis, along.end_padding(sizes[axis]?)))
    };
    let overruns: Vec<_> = pool_axes.iter().enumerate().filter_map(overrun).collect();
    if overruns.is_empty() {
        return Ok(false);
    }
    let rounds_down = |(along, size): (&PoolAxis, &Option<i64>)| {
        size.is_some_and(|size| along.end_padding(size) <= along.pads[1])
    };
    if pool_axes.iter().zip(&sizes).all(rounds_down) {
        cx.remove("ceil_mode");
        return Ok(true);
    }
    // Another axis needs `ceil_mode`, so each overrun axis is padded or cropped to end with its last window.
    let mut pads = pads_of(&pool_axes);
    for (axis, padding) in overruns {
        pads[pool_axes.len() + axis] = padding.max(0);
        if padding < 0 {
            if cx.node.output(1).is_some() {
                bail!(
                    Unsupported,
                    "onnx infers a wrong shape for {} before opset 22: convert the model to that",
                    cx.node
                );
            }
            let cropped = op!(cx, Slice(cx.input(0), [0], [padding], [axis as i64 + 2]))?;
            cx.set_input(0, cropped)?;
        }
    }
    cx.remove("auto_pad");
    cx.set("pads", pads);
    Ok(true)
}

pub fn ceil_mode(node: &Node) -> bool {
    node.attribute("ceil_mode").is_some_and(|mode| *mode != 0.into())
}

pub fn overhangs(graph: &dyn Writer, node: &Node) -> Option<&'static str> {
    let window = parse::<WindowAttributes>(graph, node)
        .ok()
        .filter(|window| !window.is_same() && !window.ceil_mode)?;
    let is_short = |(axis, (size, &taps)): (usize, (&Dim, &usize))| {
        size.known()
            .is_some_and(|size| size < window.extent(axis, taps) - window.pads(axis).iter().sum::<i64>())
    };
    graph.dims(node.input(0)?).ok()?.iter().skip(2).zip(&window.kernel).enumerate().any(is_short).then_some(
        "its window is larger than its input, which gives nothing by the standard; \
         sardonyx and ONNX Runtime pool what there is",
    )
}
