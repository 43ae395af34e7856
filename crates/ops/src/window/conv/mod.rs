mod bottleneck;
mod concat;
mod gradient;
mod packed;

pub use bottleneck::Bottleneck;
pub use concat::ConvConcat;
use packed::PackedConv;
use sardonyx_kernels::conv::{self, ConvParams, Int8Filters};
use sardonyx_kernels::gemm::Epilogue;
use sardonyx_tensor::Shape;

use super::attributes::WindowAttributes;
use crate::linear::{Layer, Weights};
use crate::movement::{Pad, Transpose};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Conv>("Conv")
        .quantization(Quantization::Weighted(weights))
        .gradient(gradient::backward)
        .simplifications(&[absorb_padding]),
    operator::<Conv>("ConvTranspose")
        .quantization(Quantization::Weighted(weights))
        .gradient(gradient::backward),
];

/// Conv or ConvTranspose. Inputs: the image, the weights and optionally a bias.
pub struct Conv(ConvNhwc);

impl Conv {
    pub(crate) fn unpadded(groups: usize, dilations: &[usize]) -> Self {
        Self(ConvNhwc { window: WindowAttributes::dilated(dilations), groups })
    }
}

impl Read for Conv {
    fn read(node: &mut NodeReader) -> Result<Self> {
        ConvNhwc::read(node).map(Self)
    }
}

impl Lower for Conv {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (dtype, image, weights) =
            (to.dtype(inputs.get(0)?), to.widen(inputs.get(0)?)?, to.widen(inputs.get(1)?)?);
        let image = to.add(Transpose::ChannelsLast, [image])?;
        let sums = to.add(self.0, [image, weights])?;
        let sums = to.add_bias(sums, inputs.optional(2), Require::OnePerChannel("its bias"))?;
        let output = to.add(Transpose::ChannelsFirst, [sums])?;
        Ok(smallvec![to.cast(output, dtype)?])
    }
}

/// The primitive convolution op, on an NHWC image and weights in ONNX's layout.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ConvNhwc {
    pub(in crate::window) window: WindowAttributes,
    pub groups: usize,
}

impl Read for ConvNhwc {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let groups = node.int("group")?.unwrap_or(1);
        ensure!(groups > 0, "it has {groups} groups");
        Ok(Self { window: WindowAttributes::read(node)?, groups: groups as usize })
    }
}

impl ConvNhwc {
    /// Whether the convolution has one group, and is not transposed.
    pub fn is_ungrouped_forward(&self) -> bool {
        self.groups == 1 && !self.window.transposed
    }

    /// Whether an integer kernel is faster than the float ones, for 8-bit weights of this shape.
    pub fn gains_by_integers(&self, weights: &[usize]) -> bool {
        !self.window.transposed
            && self.with_params(weights, |params| Int8Filters::is_fast_for(weights, params))
    }

    /// The numbers of input and output channels for weights of this shape.
    fn channels(&self, weights: &[Dim]) -> Result<(Dim, Dim)> {
        let [all, each, kernel @ ..] = weights else {
            bail!(Invalid, "its weights have the shape {}", ShowDims(weights))
        };
        self.window.check(kernel)?;
        let divides = all.size().is_none_or(|all| all.is_multiple_of(self.groups));
        ensure!(divides, "its weights {} do not divide into {} groups", ShowDims(weights), self.groups);
        let grouped = each * Dim::from(self.groups);
        Ok(if self.window.transposed { (all.clone(), grouped) } else { (grouped, all.clone()) })
    }

    /// `image` is `None` if even its rank is unknown.
    pub fn output_shape(&self, image: Option<&[Dim]>, weights: &[Dim]) -> Result<Dims> {
        let unknown = Dims::from_elem(Dim::Unknown, weights.len());
        let image = image.unwrap_or(&unknown);
        let (taken, given) = self.channels(weights)?;
        let shape = self.window.output_shape(image, &weights[2..], given)?;
        let channels = &image[image.len() - 1];
        ensure!(
            channels.equals(&taken) != Some(false),
            "its input has {channels} channels, but its weights take {taken}"
        );
        Ok(shape)
    }

    pub(in crate::window) fn with_params<R>(
        &self,
        weights: &[usize],
        body: impl FnOnce(ConvParams) -> R,
    ) -> R {
        let axes = 0..weights.len() - 2;
        let strides: Shape = axes.clone().map(|axis| self.window.stride(axis)).collect();
        let dilations: Shape = axes.map(|axis| self.window.dilation(axis)).collect();
        body(ConvParams {
            groups: self.groups,
            transposed: self.window.transposed,
            strides: &strides,
            dilations: &dilations,
        })
    }

    pub fn multiplications(&self, cx: &Run, weights: &[usize]) -> Result<usize> {
        let image = if self.window.transposed { cx.input(0)?.shape() } else { cx.output_shape(0)? };
        Ok(image.iter().product::<usize>().saturating_mul(weights[1..].iter().product()))
    }
}

impl Op for ConvNhwc {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let rank = cx.rank(0).or_else(|_| cx.rank(1))?;
        cx.set_rank(0, rank);
        let unknown = Dims::from_elem(Dim::Unknown, rank);
        cx.set_shape(0, self.output_shape(cx.shape(0).ok(), cx.shape(1).unwrap_or(&unknown))?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (image, weights, mut output) = (cx.input(0)?, cx.input(1)?, cx.allocate(0)?);
        if image.dtype() == DType::F32 {
            PackedConv::new(cx.cpu, self, weights)?.apply(cx, Epilogue::default(), &mut output)?;
        } else {
            let shape = weights.shape();
            let window_axes = self.window.window_axes(image.shape(), &shape[2..], output.shape());
            self.with_params(shape, |params| {
                conv::convolve_doubles(
                    cx.cpu,
                    params,
                    &window_axes,
                    image.as_slice()?,
                    weights.as_slice()?,
                    shape,
                    output.as_mut_slice()?,
                )
            })?;
        }
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        if !cx.is_constant(1) || cx.dtype(1)? != DType::F32 {
            return Ok(None);
        }
        Ok(Replacement::new(Layer::new(PackedConv::new(cpu, self, &cx.constant(1)?)?), [Operand::Input(0)]))
    }

    fn flops(&self, cx: &Run) -> u64 {
        cx.input(1)
            .and_then(|weights| self.multiplications(cx, weights.shape()))
            .map_or(0, |count| 2 * count as u64)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let rank = to.rank(&inputs[0])?;
        let dilations = signed((0..rank - 2).map(|axis| self.window.dilation(axis)));
        if !self.window.only_dilates() {
            bail!(Unsupported, "the operator has no decomposition");
        }
        let mut operands = inputs.to_vec();
        operands.splice(..1, Transpose::ChannelsFirst.write(to, &inputs[..1])?);
        let output = op!(to, Conv(..operands; group = self.groups as i64, dilations = dilations))?;
        Transpose::ChannelsLast.write(to, &[output])
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        cx.fact(1).ok()?.count()?.checked_div(cx.shape(1).ok()?.first()?.size()?)
    }

    fn is_contraction(&self) -> bool {
        true
    }
}

fn weights(node: &Node, ranks: &[Option<usize>]) -> Vec<WeightUse> {
    let &[None, Some(rank @ 3..), ..] = ranks else { return Vec::new() };
    if node.is("ConvTranspose") {
        return WeightUse::one(1, 1, WeightKind::Stored);
    }
    let ints = |name| node.attribute(name).and_then(AttributeValue::as_ints).unwrap_or_default();
    let each = |name| {
        (0..rank - 2).map(|axis| ints(name).get(axis).map_or(1, |&size| size.max(1) as usize)).collect()
    };
    let is_same = node
        .attribute("auto_pad")
        .and_then(AttributeValue::as_text)
        .is_some_and(|mode| mode.starts_with("SAME"));
    let window = Window {
        groups: node
            .attribute("group")
            .and_then(AttributeValue::as_int)
            .map_or(1, |count| count.max(1) as usize),
        strides: each("strides"),
        dilations: each("dilations"),
        is_padded: is_same || ints("pads").iter().any(|&pad| pad > 0),
    };
    WeightUse::one(1, 0, WeightKind::Filters(window))
}

/// Moves a Pad of zeros into a Conv's own padding. A pool does not pad with zeros, and so has no such rule.
fn absorb_padding(found: &mut Match) -> Result<Option<String>> {
    let (Some(pad), mut node) = (found.sole_producer(0, "Pad"), found.node.clone()) else { return Ok(None) };
    let (window, mut padding) =
        (parse::<ConvNhwc>(found.to, &node)?.window, NodeReader::in_graph(found.to, &pad)?);
    let is_zero = Pad::read(&mut padding)? == Pad::default()
        && padding.float("value")?.unwrap_or(0.0) == 0.0
        && pad.input(2).is_none_or(|value| found.is_all(value, 0.0));
    let pads = match padding.ints("pads")? {
        Some(pads) => pads.to_vec(),
        None => found.to.ints(pad.input(1).unwrap_or_default())?,
    };
    let (before, after) = pads.split_at(pads.len() / 2);
    let is_spatial =
        pad.input(3).is_none() && before.len() > 2 && before[..2] == [0, 0] && after[..2] == [0, 0];
    if !is_zero || !is_spatial || window.is_same() || !pads.iter().all(|size| (0..1 << 20).contains(size)) {
        return Ok(None);
    }
    let own = [0, 1].into_iter().flat_map(|end| (0..before.len() - 2).map(move |axis| (axis, end)));
    let sums =
        before[2..].iter().chain(&after[2..]).zip(own).map(|(new, (axis, end))| new + window.pads(axis)[end]);
    node.set_attribute("pads", sums.collect::<Vec<_>>());
    node.remove_attribute("auto_pad");
    node.inputs[0] = pad.input(0).unwrap_or_default().into();
    found.add(node)
}
