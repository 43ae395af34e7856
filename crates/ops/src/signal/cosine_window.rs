//! The window functions: HannWindow, HammingWindow and BlackmanWindow.

use std::f64::consts::TAU;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("BlackmanWindow", cosine_window),
    composite("HammingWindow", cosine_window).adapters(HAMMING_ADAPTERS),
    composite("HannWindow", cosine_window),
];

/// A window that is a sum of cosines. The input is the window's size.
fn cosine_window(node: &mut NodeReader) -> Result<Lowering> {
    // The coefficients of the constant term, of `cos(t)` and of `cos(2t)`.
    let amplitudes = match (node.op_type(), node.version()) {
        ("BlackmanWindow", _) => [0.42, -0.5, 0.08],
        ("HannWindow", _) => [0.5, -0.5, 0.0],
        (_, ..29) => [25.0 / 46.0, -21.0 / 46.0, 0.0],
        _ => [node.float("alpha")?.unwrap_or(0.54), -node.float("beta")?.unwrap_or(0.46), 0.0].map(f64::from),
    };
    // Whether the cycle ends one sample past the window, and not on its last.
    let is_periodic = node.flag("periodic", true)?;
    let dtype = super::read_output_type(node)?;
    lowering(move |to, inputs| {
        let size = to.to_scalar(inputs.get(0)?, "its size")?;
        let positions = to.positions(size, 0)?;
        let (positions, size) = (to.cast(positions, DType::F64)?, to.cast(size, DType::F64)?);
        let period = to.minus(size, i32::from(!is_periodic))?;
        let phases = to.over(positions, period)?;
        let mut sum = to.scalar(amplitudes[0], DType::F64)?;
        for (cycles, amplitude) in
            [1.0, 2.0].into_iter().zip(&amplitudes[1..]).take(if amplitudes[2] == 0.0 { 1 } else { 2 })
        {
            let angles = to.times(phases, cycles * TAU)?;
            let wave = to.map(UnaryFn::Cos, angles)?;
            let term = to.times(wave, *amplitude)?;
            sum = to.plus(sum, term)?;
        }
        to.cast(sum, dtype)
    })
}

/// HammingWindow's fixed coefficients before opset 29, which differ from that opset's defaults.
const HAMMING: [(&str, f32); 2] = [("alpha", 25.0 / 46.0), ("beta", 21.0 / 46.0)];

const HAMMING_ADAPTERS: &[Adapter] = &[
    up(29, |cx| {
        HAMMING.into_iter().for_each(|(name, value)| cx.set(name, value));
        Ok(())
    }),
    down(29, |cx| {
        for (name, value) in HAMMING {
            if cx.float(name)? != value {
                return cx.lacks("choice of coefficients");
            }
            cx.remove(name);
        }
        Ok(())
    }),
];
