use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler, WindowFunction};
use sardonyx_graph::{Axis, ShowDims};
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Result, Tensor, bail, err};

use super::decode::{Sound, decode};
use super::log_mel::log_mel;
use crate::Reading;
use crate::model_folder::Features;

/// The resampler's transforms can be as long as a second of sound.
const HIGHEST_RATE: u32 = 768_000;

pub(crate) fn read(bytes: &[u8], reading: &mut Reading) -> Result<Tensor> {
    let Sound { rate: own_rate, mut channels } = decode(bytes)?;
    let (given, declared) = (&reading.preprocessing, reading.target_tensor());
    let recipe = given.folder.as_ref().map(|folder| folder.sound_recipe()).transpose()?.unwrap_or_default();
    let Some(rate) = given.sample_rate.or(recipe.rate) else {
        let error = err!(Input, "the model does not state its sample rate, and the sound has {own_rate} Hz");
        return Err(error.with_hint("give the rate that the model takes, as in --sample-rate 16000"));
    };
    if let (Features::Unknown(class), None) = (&recipe.features, given.sample_rate) {
        let error =
            err!(Unsupported, "the model's folder asks for the features of {class}, which are not known");
        return Err(
            error.with_hint("save those as .npy, or give --sample-rate if the model takes the waveform")
        );
    }
    let (axes, dtype) =
        (declared.and_then(|to| to.shape.as_deref()), declared.and_then(|to| to.dtype).unwrap_or(DType::F32));
    let layout =
        if matches!(recipe.features, Features::LogMel { .. }) { Layout::of(None) } else { Layout::of(axes) };
    let Some(layout) = layout.filter(|_| dtype.is_float() || dtype == DType::I16) else {
        bail!(Input, "a sound cannot fill an input of {dtype}{}", ShowDims(axes.unwrap_or_default()))
    };
    match (layout.channels, channels.len()) {
        (1, count @ 2..) => {
            let mean = |at: usize| channels.iter().map(|channel| channel[at]).sum::<f32>() / count as f32;
            channels = vec![(0..channels[0].len()).map(mean).collect()];
            reading.notes.push(format!("its {count} channels were mixed down"));
        }
        (wanted, 1) => channels.resize(wanted, channels[0].clone()),
        (wanted, count) if wanted != count => {
            bail!(Input, "it has {count} channels, but the input takes {wanted}")
        }
        _ => {}
    }
    if own_rate != rate {
        channels = channels.iter().map(|channel| resample(channel, own_rate, rate)).collect::<Result<_>>()?;
        reading.notes.push(format!("resampled from {own_rate} Hz to {rate} Hz"));
    }
    match recipe.features {
        Features::LogMel { bins, window, hop, seconds } => {
            return log_mel(&channels[0], rate, bins, window, hop, seconds)?.cast(dtype);
        }
        Features::Standardized => channels.iter_mut().for_each(|channel| standardize(channel)),
        _ => {}
    }
    reading.mask = recipe.rate.map(|_| ("attention_mask", vec![1, channels[0].len()]));
    let mut tensor = layout.fill(&channels, axes.unwrap_or_default(), rate)?;
    if dtype == DType::I16 {
        tensor
            .as_mut_slice::<f32>()?
            .iter_mut()
            .for_each(|value| *value = (*value * 32768.0).round().clamp(-32768.0, 32767.0));
    }
    tensor.cast(dtype)
}

/// Which axes of an input are the time and the channels. All others have the size 1.
struct Layout {
    rank: usize,
    time: usize,
    channel_axis: Option<usize>,
    channels: usize,
}

impl Layout {
    /// Time is the last axis that may be long. An axis of size 2 takes stereo.
    fn of(axes: Option<&[Axis]>) -> Option<Self> {
        let Some(axes) = axes else {
            return Some(Self { rank: 2, time: 1, channel_axis: None, channels: 1 });
        };
        let time = axes
            .iter()
            .rposition(|axis| axis.fixed().is_none_or(|size| size > 2))
            .filter(|&time| time > 0 || axes.len() < 3)?;
        let mut wide =
            (0..axes.len()).filter(|&axis| axis != time && axes[axis].fixed().is_some_and(|size| size != 1));
        let channel_axis = wide.next();
        let channels = channel_axis.and_then(|axis| axes[axis].fixed()).unwrap_or(1);
        (wide.next().is_none() && (1..=2).contains(&channels)).then_some(Self {
            rank: axes.len(),
            time,
            channel_axis,
            channels,
        })
    }

    fn fill(&self, channels: &[Vec<f32>], axes: &[Axis], rate: u32) -> Result<Tensor> {
        let len = channels[0].len();
        if let Some(wanted) = axes.get(self.time).and_then(Axis::fixed).filter(|&wanted| wanted != len) {
            let error = err!(Input, "at {rate} Hz it has {len} samples, but the input takes {wanted}");
            return Err(error.with_hint("cut or pad the sound to that length"));
        }
        let size = |axis| {
            if axis == self.time {
                len
            } else if Some(axis) == self.channel_axis {
                self.channels
            } else {
                1
            }
        };
        let values = match self.channel_axis.is_some_and(|axis| axis > self.time) {
            true => (0..len).flat_map(|at| channels.iter().map(move |channel| channel[at])).collect(),
            false => channels.concat(),
        };
        Tensor::new(&(0..self.rank).map(size).collect::<Vec<_>>(), values)
    }
}

fn resample(values: &[f32], from: u32, to: u32) -> Result<Vec<f32>> {
    if let Some(rate) = [from, to].into_iter().find(|rate| !(1..=HIGHEST_RATE).contains(rate)) {
        bail!(Input, "a rate of {rate} Hz cannot be resampled");
    }
    ensure_memory((values.len() as u64 * u64::from(to) / u64::from(from)) as usize, 3 * size_of::<f32>())?;
    let failed = |error: &dyn std::error::Error| {
        err!(Input, "it cannot be resampled from {from} Hz to {to} Hz: {error}")
    };
    // An even number of whole periods at each rate makes the delay whole samples, which can then be cut off exactly.
    let period = (1..=from).find(|&len| u64::from(len) * u64::from(to) % u64::from(from) == 0).unwrap_or(from)
        as usize;
    let chunk = 2048usize.next_multiple_of(2 * period);
    let resampler = Fft::<f32>::new_custom(
        from as usize,
        to as usize,
        chunk,
        1,
        1,
        WindowFunction::BlackmanHarris2,
        FixedSync::Both,
    );
    let input = InterleavedSlice::new(values, 1, values.len()).map_err(|error| failed(&error))?;
    let output = resampler.map_err(|error| failed(&error))?.process_all(&input, values.len(), None);
    Ok(output.map_err(|error| failed(&error))?.take_data())
}

fn standardize(values: &mut [f32]) {
    let count = values.len() as f64;
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / count;
    let variance = values.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum::<f64>() / count;
    values
        .iter_mut()
        .for_each(|value| *value = ((f64::from(*value) - mean) / (variance + 1e-7).sqrt()) as f32);
}
