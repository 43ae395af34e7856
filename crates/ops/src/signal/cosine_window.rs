//! The window functions: HannWindow, HammingWindow and BlackmanWindow.

use std::f64::consts::TAU;

use sardonyx_kernels::pointwise::UnaryFn;
use smallvec::smallvec;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<CosineWindow>("BlackmanWindow"),
    operator::<CosineWindow>("HammingWindow").adapters(HAMMING_ADAPTERS),
    operator::<CosineWindow>("HannWindow"),
];

/// A window that is a sum of cosines. The input is the window's size.
pub struct CosineWindow {
    /// The coefficients of the constant term, of `cos(t)` and of `cos(2t)`.
    amplitudes: [f64; 3],
    /// Whether the cycle ends one sample past the window, and not on its last.
    is_periodic: bool,
    dtype: DType,
}

impl Read for CosineWindow {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let amplitudes = match (node.op_type(), node.version()) {
            ("BlackmanWindow", _) => [0.42, -0.5, 0.08],
            ("HannWindow", _) => [0.5, -0.5, 0.0],
            (_, ..29) => [25.0 / 46.0, -21.0 / 46.0, 0.0],
            _ => [node.float("alpha")?.unwrap_or(0.54), -node.float("beta")?.unwrap_or(0.46), 0.0]
                .map(f64::from),
        };
        Ok(Self {
            amplitudes,
            is_periodic: node.flag("periodic", true)?,
            dtype: super::read_output_type(node)?,
        })
    }
}

impl Lower for CosineWindow {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let size = to.to_scalar(inputs.get(0)?, "its size")?;
        let positions = to.positions(size, 0)?;
        let (positions, size) = (to.cast(positions, DType::F64)?, to.cast(size, DType::F64)?);
        let period = to.minus(size, i32::from(!self.is_periodic))?;
        let phases = to.over(positions, period)?;
        let mut sum = to.scalar(self.amplitudes[0], DType::F64)?;
        for (cycles, amplitude) in [1.0, 2.0].into_iter().zip(&self.amplitudes[1..]) {
            let angles = to.times(phases, cycles * TAU)?;
            let wave = to.map(UnaryFn::Cos, angles)?;
            let term = to.times(wave, *amplitude)?;
            sum = to.plus(sum, term)?;
        }
        Ok(smallvec![to.cast(sum, self.dtype)?])
    }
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
