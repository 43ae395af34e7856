use super::dft::Dft;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("STFT", stft)];

/// The short-time Fourier transform. Inputs: signals, the frame step, and optionally a window and a frame length.
fn stft(node: &mut NodeReader) -> Result<Lowering> {
    let dft = Dft { inverse: false, one_sided: node.flag("onesided", true)? };
    lowering_in_f32(move |to, inputs| {
        let mut signal = inputs.get(0)?;
        // PyTorch leaves out the last axis of a real signal.
        if to.rank(signal)? == 2 {
            signal = to.unsqueeze(signal, [2])?;
        }
        let length = match (inputs.optional(3), inputs.optional(2)) {
            (Some(length), _) => length,
            (None, Some(window)) => to.size_of(window, 0)?,
            (None, None) => to.size_of(signal, 1)?,
        };
        let mut frames = to.add(Frames, [signal, inputs.get(1)?, length])?;
        if let Some(window) = inputs.optional(2) {
            frames = to.add(Require::OnePer("its window", 2), [frames, window])?;
            let window = to.unsqueeze(window, [1])?;
            frames = to.times(frames, window)?;
        }
        let axis = to.constant(Tensor::scalar(2i64));
        to.add(dft, [Some(frames), None, Some(axis)])
    })
}

/// Splits the time axis into frames and their samples. Inputs: signals, the frame step and the frame length.
#[derive(Clone, Debug, PartialEq)]
struct Frames;

impl Op for Frames {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_rank(0, 4);
        let [batch, samples, parts] = cx.shape(0)? else {
            bail!(Invalid, "its signal has the shape {}, but needs rank 3", ShowDims(cx.shape(0)?))
        };
        let (step, length) = (cx.one_dim(1, "its frame_step")?, cx.one_dim(2, "its frame_length")?);
        ensure!(Dim::ONE.at_most(&step) != Some(false), "its frame_step is {step}, but must be positive");
        let fits = Dim::ONE.at_most(&length) != Some(false) && length.at_most(samples) != Some(false);
        ensure!(fits, "a signal of {samples} samples has no frames of {length}");
        let frames = (samples - &length).div_floor(&step) + 1;
        cx.set_shape(0, &[batch.clone(), frames, length, parts.clone()][..])
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (signal, shape, mut output) = (cx.input(0)?, cx.output_shape(0)?, cx.allocate(0)?);
        let [samples, parts] = [1, 2].map(|axis| signal.shape()[axis] as isize);
        let strides = [samples * parts, samples.min(cx.ints(1)?[0] as isize) * parts, parts, 1];
        Region::gathering(shape, 0, &strides).copy_tensor(cx.cpu, signal, &mut output)?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }
}
