mod gradient;
pub(super) mod versions;

use sardonyx_kernels::conv::{self, Pooling};
use sardonyx_tensor::Shape;

use super::attributes::WindowAttributes;
use crate::movement::Transpose;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    pool(operator::<Pool>("AveragePool"))
        .quantization(Quantization::Averages)
        .gradient(|cx| cx.set_grad(0, gradient::average_pool)),
    pool(operator::<Pool>("MaxPool"))
        .quantization(Quantization::Selects)
        .gradient(|cx| cx.set_grad(0, gradient::max_pool))
        .save_for_backward(gradient::save_indices)
        .with_properties(Properties::SELECTS),
];

pub(super) const fn pool(operator: Operator) -> Operator {
    const ADAPTERS: &[Adapter] =
        &[down(10, versions::pad_for_ceiling), down(22, versions::drop_empty_windows)];
    operator
        .adapters(ADAPTERS)
        .quirk(versions::overhangs)
        .standardization(versions::ceil_mode, versions::avoid_empty_windows)
}

/// MaxPool, AveragePool, or the sum pool that LpPool uses. MaxPool may also output its indices.
pub struct Pool(WindowPool);

impl Read for Pool {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let window = WindowAttributes::read(node)?;
        ensure!(!window.kernel.is_empty(), "it lacks the attribute \"kernel_shape\"");
        let pooling = match node.op_type() {
            "MaxPool" | "NhwcMaxPool" => Pooling::Max,
            "LpPool" => Pooling::Sum,
            _ => Pooling::Average { counts_padding: node.flag("count_include_pad", false)? },
        };
        let order = if node.flag("storage_order", false)? { Order::ColumnMajor } else { Order::RowMajor };
        Ok(Self(WindowPool {
            window,
            pooling,
            indices: node.has_output(1).then_some(order),
            is_planar: false,
        }))
    }
}

impl Lower for Pool {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let dtype = to.dtype(inputs.get(0)?);
        let is_kept = dtype == DType::F64 || (dtype == DType::U8 && self.0.takes_bytes());
        let image = to.cast(inputs.get(0)?, if is_kept { dtype } else { DType::F32 })?;
        if self.0.indices.is_none() {
            let pooled = to.add(WindowPool { is_planar: true, ..self.0 }, [image])?;
            return Ok(smallvec![to.cast(pooled, dtype)?]);
        }
        let image = to.add(Transpose::ChannelsLast, [image])?;
        let mut outputs = to.add_all(self.0, [image])?;
        for output in &mut outputs {
            *output = to.add(Transpose::ChannelsFirst, [*output])?;
        }
        outputs[0] = to.cast(outputs[0], dtype)?;
        Ok(outputs)
    }
}

/// `storage_order`: how MaxPool's indices number the pixels of one channel.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    RowMajor,
    ColumnMajor,
}

/// The primitive pooling op, in either layout. Indices require an NHWC image.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowPool {
    window: WindowAttributes,
    pooling: Pooling,
    indices: Option<Order>,
    /// Whether the image is NCHW.
    is_planar: bool,
}

impl WindowPool {
    /// Whether the op is a max pool that is also fast on `u8`.
    pub fn takes_bytes(&self) -> bool {
        self.pooling == Pooling::Max
            && self.indices.is_none()
            && matches!(self.window.kernel[..], [..=7, ..=7])
    }
}

impl Op for WindowPool {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let unknown = Dims::from_elem(Dim::Unknown, self.window.kernel.len() + 2);
        let mut image = Dims::from(cx.shape(0).unwrap_or(&unknown));
        if self.is_planar {
            image = Transpose::ChannelsLast
                .permutation(image.len())?
                .iter()
                .map(|&axis| image[axis].clone())
                .collect();
        }
        let image = &self.window.pooled_image(cx, &image)?;
        let channels = image.last().cloned().unwrap_or(Dim::Unknown);
        let mut shape = self.window.output_shape(image, &dims_of(&self.window.kernel), channels)?;
        shape[1..].rotate_right(self.is_planar.into());
        if self.indices.is_some() {
            cx.set_dtype(1, DType::I64);
            cx.set_shape(1, shape.clone())?;
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (image, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let [mut sizes, mut pooled] = [image.shape(), output.shape()].map(Shape::from_slice);
        for shape in [&mut sizes, &mut pooled] {
            shape[1..].rotate_left(self.is_planar.into());
        }
        let window_axes = self.window.window_axes(&sizes, &self.window.kernel, &pooled);
        let channels = if self.is_planar { 1 } else { sizes[window_axes.len() + 1] };
        let Some(order) = self.indices else {
            if let (DType::U8, &[down, across]) = (image.dtype(), &window_axes[..]) {
                conv::max_pool_bytes(
                    cx.cpu,
                    [down, across],
                    channels,
                    image.as_slice()?,
                    output.as_mut_slice()?,
                )?;
            } else {
                conv::pool(cx.cpu, self.pooling, &window_axes, channels, image, &mut output)?;
            }
            return cx.set(0, output);
        };
        let (sides, mut indices) = (&sizes[1..=window_axes.len()], cx.allocate(1)?);
        let step = |axis: usize| {
            if order == Order::RowMajor { &sides[axis + 1..] } else { &sides[..axis] }.iter().product()
        };
        let steps: Shape = (0..sides.len()).map(step).collect();
        conv::max_pool_with_indices(
            cx.cpu,
            &window_axes,
            &steps,
            image,
            &mut output,
            indices.as_mut_slice()?,
        )?;
        cx.set_all([output, indices])
    }

    fn batch_axis(&self, _: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        // The indices count through the whole batch.
        BatchAxis::stays_if((input, axis) == (0, 0) && self.indices.is_none(), 0)
    }

    fn name(&self) -> Cow<'static, str> {
        match self.pooling {
            Pooling::Max => "MaxPool",
            Pooling::Sum => "SumPool",
            Pooling::Average { .. } => "AveragePool",
        }
        .into()
    }

    fn propagate_layout(&self, _: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        let fits = self.is_planar
            && Transpose::ChannelsLast
                .permutation(permutation.len())
                .is_ok_and(|own| own[..] == *permutation);
        Ok(Replacement::new(Self { is_planar: false, ..self.clone() }, [Operand::Transposed(0)])
            .filter(|_| fits))
    }

    fn output_count(&self) -> usize {
        1 + usize::from(self.indices.is_some())
    }

    fn steps_per_element(&self, _: &Infer) -> Option<usize> {
        Some(self.window.kernel.iter().fold(1, |taps, &size| size.saturating_mul(taps)))
    }
}
