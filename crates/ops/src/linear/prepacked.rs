//! Weight packing: the op that a GEMM or convolution becomes once its constant weights are prepacked.

use std::any::Any;

use sardonyx_kernels::gemm::Epilogue;

use super::batch::product_shape;
use super::mat_mul::multiplications;
use crate::prelude::*;

/// Constant weights, prepacked for a GEMM or for a convolution with NHWC output.
pub(crate) trait Weights: Any + Send + Sync {
    fn name(&self) -> &'static str;

    fn output_shape(&self, cx: &Infer) -> Result<Dims>;

    fn apply(&self, cx: &Run, epilogue: Epilogue, output: &mut Tensor) -> Result<()>;

    fn multiplications(&self, cx: &Run) -> Result<usize>;

    fn bytes(&self) -> usize;

    fn is_dense(&self) -> bool {
        false
    }

    /// Whether the output's channels are its second axis, and not its last.
    fn has_planar_output(&self) -> bool {
        false
    }
}

/// The weights of a [`Layer::dense`].
struct Dense<F> {
    name: &'static str,
    shape: [usize; 2],
    bytes: usize,
    apply: F,
}

impl<F: Fn(&Run, Epilogue, &mut Tensor) -> Result<()> + Send + Sync + 'static> Weights for Dense<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn output_shape(&self, cx: &Infer) -> Result<Dims> {
        product_shape(cx.shape(0)?, &dims_of(&self.shape))
    }

    fn apply(&self, cx: &Run, epilogue: Epilogue, output: &mut Tensor) -> Result<()> {
        (self.apply)(cx, epilogue, output)
    }

    fn multiplications(&self, cx: &Run) -> Result<usize> {
        multiplications(cx)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

/// A prepacked GEMM or convolution with a fused epilogue: `activation(weights(data) * scale + bias + residual)`.
/// The scale and the bias have one element, or one for each channel. The residual has the output's shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    weights: Shared<dyn Weights>,
    pub activation: Option<UnaryFn>,
    /// Whether this layer must round exactly as the unoptimised ops would, even if the rest of the program need not.
    pub strict: bool,
}

impl Layer {
    pub const SCALE: usize = 1;
    pub const BIAS: usize = 2;
    pub const RESIDUAL: usize = 3;
    pub const INPUTS: usize = 4;

    pub(crate) fn new(weights: impl Weights) -> Self {
        Self { weights: Shared::from(Arc::new(weights) as Arc<dyn Weights>), activation: None, strict: false }
    }

    /// A GEMM layer. `apply` holds a prepacked matrix of this shape and size, and multiplies the first input by it.
    pub(crate) fn dense(
        name: &'static str,
        shape: [usize; 2],
        bytes: usize,
        apply: impl Fn(&Run, Epilogue, &mut Tensor) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Dense { name, shape, bytes, apply })
    }

    pub(crate) fn weights<T: Weights>(&self) -> Option<&T> {
        (&*self.weights as &dyn Any).downcast_ref()
    }

    /// The same epilogue on other weights.
    pub(crate) fn with_weights(&self, weights: impl Weights) -> Self {
        Self { activation: self.activation, strict: self.strict, ..Self::new(weights) }
    }

    /// Whether the layer multiplies each row of its input by a matrix.
    pub fn is_dense(&self) -> bool {
        self.weights.is_dense()
    }

    fn channels<'a, T>(&self, output: &'a [T]) -> Option<&'a T> {
        if self.weights.has_planar_output() { output.get(1) } else { output.last() }
    }

    /// Checks the epilogue's terms against the output's `shape`. The layer's inputs begin at `first`.
    pub(crate) fn check_terms(&self, cx: &Infer, first: usize, shape: &[Dim]) -> Result<()> {
        let channels = self.channels(shape).and_then(Dim::size);
        for count in
            [Self::SCALE, Self::BIAS].into_iter().filter_map(|input| cx.fact(first + input).ok()?.count())
        {
            ensure!(
                count == 1 || Some(count) == channels,
                "{count} values do not fit the channels of {}",
                ShowDims(shape)
            );
        }
        if let Ok(residual) = cx.shape(first + Self::RESIDUAL) {
            ensure!(
                may_be_equal(residual, shape),
                "cannot add {} to {}",
                ShowDims(residual),
                ShowDims(shape)
            );
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn terms<'a>(&self, cx: &Run<'a>, first: usize, channels: usize) -> Result<Terms<'a>> {
        let term = |input: usize| cx.optional(first + input).map(Tensor::as_slice::<f32>).transpose();
        let (scale, bias, residual) = (term(Self::SCALE)?, term(Self::BIAS)?, term(Self::RESIDUAL)?);
        let given = Epilogue { scale, bias, residual, activation: self.activation };
        Ok(Terms { given, scales: repeated(scale, channels)?, biases: repeated(bias, channels)? })
    }
}

/// A layer's epilogue in one run, with copies of a scale or a bias that all channels share.
pub(crate) struct Terms<'a> {
    given: Epilogue<'a>,
    scales: Option<Scratch<f32>>,
    biases: Option<Scratch<f32>>,
}

impl Terms<'_> {
    pub fn epilogue(&self) -> Epilogue<'_> {
        let Self { given, scales, biases } = self;
        Epilogue {
            scale: scales.as_deref().or(given.scale),
            bias: biases.as_deref().or(given.bias),
            ..*given
        }
    }
}

impl Op for Layer {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::F32);
        let shape = self.weights.output_shape(cx)?;
        self.check_terms(cx, 0, &shape)?;
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        cx.cpu.strict |= self.strict;
        let mut output = cx.allocate(0)?;
        let terms = self.terms(cx, 0, self.channels(output.shape()).copied().unwrap_or(1))?;
        self.weights.apply(cx, terms.epilogue(), &mut output)?;
        cx.set(0, output)
    }

    fn name(&self) -> Cow<'static, str> {
        self.weights.name().into()
    }

    fn flops(&self, cx: &Run) -> u64 {
        self.weights.multiplications(cx).map_or(0, |count| 2 * count as u64)
    }

    fn held_bytes(&self) -> usize {
        self.weights.bytes()
    }

    fn is_contraction(&self) -> bool {
        true
    }
}

/// Broadcasts a single value to one per channel. Returns `None` if there is nothing to broadcast.
pub(super) fn repeated<T: Number>(values: Option<&[T]>, channels: usize) -> Result<Option<Scratch<T>>> {
    let (Some(&[value]), 2..) = (values, channels) else { return Ok(None) };
    let mut each = Scratch::new(channels)?;
    each.fill(value);
    Ok(Some(each))
}
