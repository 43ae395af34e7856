//! Pooling and sampling.

use sardonyx_ops::schema;

use super::{Change, Rewrite, down, up};
use crate::prelude::*;

pub(super) const CHANGES: &[Change] = &[
    up(2, "GlobalLpPool LpPool", |cx| {
        let order = cx.float("p")?;
        if order.fract() == 0.0 {
            cx.set("p", order as i64);
        }
        Ok(())
    }),
    down(10, "AveragePool MaxPool", pad_for_ceiling),
    down(18, "LpPool", pad_for_ceiling),
    down(22, "AveragePool LpPool MaxPool", drop_empty_windows),
    up(16, "RoiAlign", |cx| {
        cx.set("coordinate_transformation_mode", "output_half_pixel");
        Ok(())
    }),
    down(16, "RoiAlign", |cx| {
        if cx.text("coordinate_transformation_mode")? != "output_half_pixel" {
            return cx.lacks("coordinates of \"half_pixel\"");
        }
        cx.remove("coordinate_transformation_mode");
        Ok(())
    }),
    up(20, "GridSample", |cx| {
        let mode = cx.text("mode")?;
        cx.set("mode", mode.trim_start_matches("bi"));
        Ok(())
    }),
    down(20, "GridSample", |cx| {
        if cx.rank(&cx.input(0))? != 4 {
            return cx.lacks("form for a rank other than 4");
        }
        let mode = cx.text("mode")?;
        cx.set("mode", if mode == "nearest" { mode } else { format!("bi{mode}") }.as_str());
        Ok(())
    }),
    up(29, "HammingWindow", |cx| {
        HAMMING.into_iter().for_each(|(name, value)| cx.set(name, value));
        Ok(())
    }),
    down(29, "HammingWindow", |cx| {
        for (name, value) in HAMMING {
            if cx.float(name)? != value {
                return cx.lacks("choice of coefficients");
            }
            cx.remove(name);
        }
        Ok(())
    }),
];

/// The coefficients before opset 29, which are not its defaults.
const HAMMING: [(&str, f32); 2] = [("alpha", 25.0 / 46.0), ("beta", 21.0 / 46.0)];

/// How a pool's window moves along one axis.
struct Sweep {
    /// From its first element to its last.
    extent: i64,
    stride: i64,
    pads: [i64; 2],
}

/// `None` unless the number of windows is rounded up.
fn sweeps(cx: &Rewrite) -> Result<Option<Vec<Sweep>>> {
    if cx.int("ceil_mode")? == 0 || cx.text("auto_pad")?.starts_with("SAME") {
        return Ok(None);
    }
    let kernel = cx.list("kernel_shape").unwrap_or_default();
    let at = |name: &str, index: usize, default: i64| {
        cx.list(name).and_then(|all| all.get(index).copied()).unwrap_or(default)
    };
    let sweep = |(axis, &size): (usize, &i64)| {
        let (dilation, stride) = (at("dilations", axis, 1), at("strides", axis, 1));
        let pads = [at("pads", axis, 0), at("pads", kernel.len() + axis, 0)];
        let is_sane = |least, number: &i64| (least..1 << 30).contains(number);
        ensure!(
            [size, dilation, stride].iter().all(|n| is_sane(1, n)) && pads.iter().all(|n| is_sane(0, n)),
            "its window is out of range"
        );
        Ok(Sweep { extent: (size - 1) * dilation + 1, stride, pads })
    };
    kernel.iter().enumerate().map(sweep).collect::<Result<_>>().map(Some)
}

fn known_size(cx: &Rewrite, axis: usize) -> Option<i64> {
    cx.dims(&cx.input(0)).ok()?.get(axis + 2)?.known().filter(|&size| size < 1 << 40)
}

impl Sweep {
    /// The number of windows, rounded up, and the number of those that start before the data ends.
    fn counts(&self, size: i64) -> [i64; 2] {
        let steps = |span: i64| (span + self.stride - 1).div_euclid(self.stride);
        [steps(size + self.pads[0] + self.pads[1] - self.extent) + 1, steps(size + self.pads[0])]
    }

    /// How far the last window reaches past the data. It is negative if that ends before the data does.
    fn end_padding(&self, size: i64) -> i64 {
        let [rounded, filled] = self.counts(size);
        (rounded.min(filled) - 1) * self.stride + self.extent - size - self.pads[0]
    }
}

/// Before opset 22, rounding up may add a window that starts after the data.
fn drop_empty_windows(cx: &mut Rewrite) -> Result<()> {
    let sweeps = sweeps(cx)?.unwrap_or_default();
    let may_overrun =
        |&(axis, sweep): &(usize, &Sweep)| match known_size(cx, axis).map(|size| sweep.counts(size)) {
            Some([rounded, filled]) => rounded > filled,
            None => sweep.pads[1] + sweep.stride > sweep.extent,
        };
    let overrun: Vec<_> = sweeps.iter().enumerate().filter(may_overrun).collect();
    if overrun.is_empty() {
        return Ok(());
    }
    let (x, mut outputs) = (cx.input(0), cx.emit()?);
    for (axis, sweep) in overrun {
        let axis = axis as i64 + 2;
        let reach = op!(cx, Add(cx.size(&x, axis)?, [sweep.pads[0] + sweep.stride - 1]))?;
        let filled = op!(cx, Div(reach, sweep.stride))?;
        for output in outputs.iter_mut().filter(|output| !output.is_empty()) {
            *output = op!(cx, Slice(output.as_str(), [0], filled, [axis]))?;
        }
    }
    cx.give(outputs)
}

/// Restates a pool from before opset 22 for which onnx's shape inference counts a window that starts after the data,
/// which runtimes leave out. Returns whether the node was such a pool.
pub fn avoid_empty_windows(to: &mut GraphRewriter, node: &mut Node) -> Result<bool> {
    let opset =
        to.target("").filter(|&opset| opset < 22 && node.is(&node.op_type) && node.op_type.ends_with("Pool"));
    let Some((opset, schema)) =
        opset.and_then(|opset| Some((opset, schema::find("", &node.op_type, opset)?)))
    else {
        return Ok(false);
    };
    let cx = &mut Rewrite::new(to, node, schema, opset);
    let sweeps = sweeps(cx).ok().flatten().unwrap_or_default();
    let sizes: Vec<_> = (0..sweeps.len()).map(|axis| known_size(cx, axis)).collect();
    let overrun = |(axis, sweep): (usize, &Sweep)| {
        let [rounded, filled] = sweep.counts(sizes[axis]?);
        (rounded > filled).then_some((axis, sweep.end_padding(sizes[axis]?)))
    };
    let overruns: Vec<_> = sweeps.iter().enumerate().filter_map(overrun).collect();
    if overruns.is_empty() {
        return Ok(false);
    }
    let rounds_down = |(sweep, size): (&Sweep, &Option<i64>)| {
        size.is_some_and(|size| sweep.end_padding(size) <= sweep.pads[1])
    };
    if sweeps.iter().zip(&sizes).all(rounds_down) {
        cx.remove("ceil_mode");
        return Ok(true);
    }
    // Another axis needs the rounding, so these are made to end with their last windows.
    let mut pads: Vec<i64> =
        [0, 1].iter().flat_map(|&end| sweeps.iter().map(move |sweep| sweep.pads[end])).collect();
    for (axis, padding) in overruns {
        pads[sweeps.len() + axis] = padding.max(0);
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

/// More padding at the end gives the windows that rounding up would.
fn pad_for_ceiling(cx: &mut Rewrite) -> Result<()> {
    if let Some(sweeps) = sweeps(cx)? {
        let mut pads: Vec<i64> =
            [0, 1].iter().flat_map(|&end| sweeps.iter().map(move |sweep| sweep.pads[end])).collect();
        for (axis, sweep) in sweeps.iter().enumerate().filter(|(_, sweep)| sweep.stride > 1) {
            let Some(size) = known_size(cx, axis) else { return cx.lacks("ceil_mode") };
            let needed = sweep.end_padding(size);
            if needed > sweep.pads[1] && cx.int("count_include_pad").is_ok_and(|counts| counts != 0) {
                return cx.lacks("ceil_mode");
            }
            pads[sweeps.len() + axis] = needed.max(sweep.pads[1]);
        }
        cx.remove("auto_pad");
        cx.set("pads", pads);
    }
    cx.remove("ceil_mode");
    Ok(())
}
