use std::io::Cursor;

use hound::{SampleFormat, WavSpec, WavWriter};
use sardonyx_tensor::{DType, Result, Tensor, bail, err};

/// The most channels that an axis is taken for.
const MAX_CHANNELS: usize = 8;

/// Encodes a WAV file of 16 bits, or of floats if that would clip.
pub(crate) fn encode(tensor: &Tensor, rate: Option<u32>) -> Result<Vec<u8>> {
    let Some(rate) = rate.filter(|rate| (1..1 << 24).contains(rate)) else {
        let error = err!(Input, "the model does not state the sample rate of its sound");
        return Err(error.with_hint("give it, as in --sample-rate 22050"));
    };
    let sizes: Vec<usize> = tensor.shape().iter().copied().filter(|&size| size != 1).collect();
    let (channels, is_interleaved) = match sizes[..] {
        [] | [_] => (1, true),
        [channels @ 2..=MAX_CHANNELS, len] if len > channels => (channels, false),
        [len, channels @ 2..=MAX_CHANNELS] if len > channels => (channels, true),
        _ => bail!(Input, "a tensor of shape {:?} is not one sound", tensor.shape()),
    };
    let top = match tensor.dtype() {
        DType::I16 => 32768.0,
        dtype if dtype.is_float() => 1.0,
        dtype => bail!(Input, "a sound is made of floats or int16, not {dtype}"),
    };
    let floats = tensor.cast(DType::F32)?;
    let values = floats.as_slice::<f32>()?;
    if !values.iter().all(|value| value.is_finite()) || values.len() >= 1 << 29 {
        bail!(Input, "it holds NaN or an infinity, or is too long for a WAV file");
    }
    let fits = values.iter().all(|value| value.abs() <= top);
    let (bits_per_sample, sample_format) =
        if fits { (16, SampleFormat::Int) } else { (32, SampleFormat::Float) };
    let (mut file, spec) = (
        Cursor::new(Vec::new()),
        WavSpec { channels: channels as u16, sample_rate: rate, bits_per_sample, sample_format },
    );
    let written = WavWriter::new(&mut file, spec).and_then(|mut writer| {
        for index in 0..values.len() {
            let value = values[if is_interleaved {
                index
            } else {
                index % channels * (values.len() / channels) + index / channels
            }];
            if fits {
                writer.write_sample((value / top * 32768.0).round() as i16)
            } else {
                writer.write_sample(value)
            }?;
        }
        writer.finalize()
    });
    written.map(|()| file.into_inner()).map_err(|error| err!(Io, "{error}"))
}
