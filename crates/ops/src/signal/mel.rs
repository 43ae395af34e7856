use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<MelWeightMatrix>("MelWeightMatrix")];

/// Triangular filters that are evenly spaced on the mel scale, with their corners on whole bins.
/// Inputs: the number of filters, the DFT length, the sample rate, and the lowest and highest frequency.
#[derive(Clone, Debug, PartialEq)]
pub struct MelWeightMatrix(DType);

impl Read for MelWeightMatrix {
    fn read(node: &mut NodeReader) -> Result<Self> {
        super::read_output_type(node).map(Self)
    }
}

impl Op for MelWeightMatrix {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.0);
        cx.set_rank(0, 2);
        let (bands, length) = (cx.one_dim(0, "its num_mel_bins")?, cx.one_dim(1, "its dft_length")?);
        ensure!(length.is_negative() != Some(true), "its dft_length is {length}, which is negative");
        cx.set_shape(0, &[length.div_floor(&Dim::Known(2)) + 1, bands][..])?;
        (2..5).try_for_each(|input| cx.one_dim(input, "each frequency").map(drop))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let number = |input: usize| -> Result<f64> { Ok(cx.input(input)?.cast(DType::F64)?.as_slice()?[0]) };
        let (length, rate, low, high) = (number(1)?, number(2)?, number(3)?, number(4)?);
        let mut weights = Tensor::zeros(DType::F64, cx.output_shape(0)?)?;
        let (bins, bands) = (weights.shape()[0], weights.shape()[1]);
        let bin_of = |hertz: f64| ((length + 1.0) * hertz / rate).floor();
        ensure!(
            rate > 0.0 && 0.0 <= low && low <= high && bin_of(high) <= bins as f64,
            "the band from {low} to {high} Hz does not fit a sample rate of {rate}"
        );
        // The mel scale's constant factor cancels out, so it is omitted.
        let [first, last] = [low, high].map(|hertz| (hertz / 700.0).ln_1p());
        let corner = |index: usize| {
            let mel = first + (last - first) * index as f64 / (bands + 2) as f64;
            bin_of(if index == 0 { low } else { 700.0 * mel.exp_m1() }) as usize
        };
        let elements = weights.as_mut_slice::<f64>()?;
        for band in 0..bands {
            let [left, peak, right] = [band, band + 1, band + 2].map(corner);
            for bin in left..right.max(peak + 1).min(bins) {
                let foot = if bin < peak { left } else { right };
                let weight =
                    if bin == peak { 1.0 } else { bin.abs_diff(foot) as f64 / peak.abs_diff(foot) as f64 };
                elements[bin * bands + band] = weight;
            }
        }
        cx.set(0, weights.cast(self.0)?)
    }
}
