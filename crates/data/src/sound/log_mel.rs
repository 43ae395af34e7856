//! The log-mel spectrogram that Whisper takes.

use std::f64::consts::TAU;

use rustfft::FftPlanner;
use rustfft::num_complex::Complex;
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Result, Tensor, bail, err};

const HIGHEST_HERTZ: f64 = 8000.0;

/// How many powers of ten lie between the loudest value and the floor.
const DYNAMIC_RANGE: f32 = 8.0;

/// A tensor of `[1, bins, frames]`, of the sound padded with silence to `seconds`.
pub(super) fn log_mel(
    sound: &[f32],
    rate: u32,
    bins: usize,
    window: usize,
    hop: usize,
    seconds: usize,
) -> Result<Tensor> {
    let len = seconds * rate as usize;
    if sound.len() > len {
        let error = err!(
            Input,
            "it lasts {:.1} s, but the model takes at most {seconds}",
            sound.len() as f64 / f64::from(rate)
        );
        return Err(error.with_hint("cut it into shorter clips"));
    } else if window > len {
        bail!(Format, "the window of {window} samples is longer than a clip");
    }
    ensure_memory(bins.saturating_add(8).saturating_mul(window), size_of::<f64>())?;
    let (frames, filters, transform) =
        (len / hop, mel_filters(bins, window, rate), FftPlanner::new().plan_fft_forward(window));
    let hann: Vec<f64> = (0..window).map(|at| 0.5 - 0.5 * (TAU * at as f64 / window as f64).cos()).collect();
    let mut tensor = Tensor::zeros(DType::F32, &[1, bins, frames])?;
    let values = tensor.as_mut_slice::<f32>()?;
    for frame in 0..frames {
        // Frames are centred, and the clip is mirrored at its ends.
        let sample = |at: usize| {
            let position = (frame * hop + at).abs_diff(window / 2);
            sound.get(position.min(2 * (len - 1) - position)).map_or(0.0, |&value| f64::from(value))
        };
        let mut spectrum: Vec<_> =
            hann.iter().enumerate().map(|(at, weight)| Complex::from(weight * sample(at))).collect();
        transform.process(&mut spectrum);
        for (bin, filter) in filters.iter().enumerate() {
            let power: f64 = filter.iter().map(|&(at, weight)| weight * spectrum[at].norm_sqr()).sum();
            values[bin * frames + frame] = power.max(1e-10).log10() as f32;
        }
    }
    let floor = values.iter().copied().fold(f32::MIN, f32::max) - DYNAMIC_RANGE;
    values.iter_mut().for_each(|value| *value = (value.max(floor) + 4.0) / 4.0);
    Ok(tensor)
}

/// Triangles of equal area, evenly spaced on Slaney's mel scale, as the weights of a spectrum's lines.
fn mel_filters(bins: usize, window: usize, rate: u32) -> Vec<Vec<(usize, f64)>> {
    // The scale is linear up to 1,000 Hz, which is 15 mels, and then grows by a factor of 6.4 every 27.
    let step = 6.4f64.ln() / 27.0;
    let top = 15.0 + (HIGHEST_HERTZ / 1000.0).ln() / step;
    let corner = |index: usize| match top * index as f64 / (bins + 1) as f64 {
        mels @ ..15.0 => mels * 1000.0 / 15.0,
        mels => 1000.0 * (step * (mels - 15.0)).exp(),
    };
    let filter = |bin: usize| {
        let [low, peak, high] = [bin, bin + 1, bin + 2].map(corner);
        let weight = |hertz: f64| {
            ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak)) * 2.0 / (high - low)
        };
        let lines = (0..=window / 2).map(|at| (at, weight(at as f64 * f64::from(rate) / window as f64)));
        lines.filter(|&(_, weight)| weight > 0.0).collect()
    };
    (0..bins).map(filter).collect()
}
