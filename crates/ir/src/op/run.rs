//! Kernel execution: the context that [`Op::run`] reads its inputs from and allocates its outputs through.

use std::ops::Range;
use std::sync::Weak;

use bytemuck::Pod;
use sardonyx_kernels::Cpu;
use sardonyx_kernels::copy::Region;
use sardonyx_tensor::{Buffer, BufferCache, Shape, Value, element_count};

use crate::prelude::*;

/// Where a kernel's outputs get their memory.
pub trait Allocator: Sync {
    /// An uninitialised buffer of at least `bytes` for an output, and the cache that it returns to when dropped.
    fn allocate(&mut self, output: usize, bytes: usize) -> Result<(Buffer, Weak<BufferCache>)>;
}

/// An output's type and shape, as inferred from the concrete inputs.
#[derive(Clone, Debug)]
pub struct OutputType {
    pub dtype: DType,
    /// `None` if the shape depends on data.
    pub shape: Option<Shape>,
}

pub struct Run<'a> {
    pub cpu: Cpu,
    pub control: &'a Cancellation,
    inputs: &'a [Option<&'a Value>],
    types: &'a [OutputType],
    outputs: &'a mut [Option<Value>],
    allocator: &'a mut dyn Allocator,
    overwritten: Option<Value>,
}

impl<'a> Run<'a> {
    #[inline]
    pub fn new(
        cpu: Cpu,
        control: &'a Cancellation,
        inputs: &'a [Option<&'a Value>],
        types: &'a [OutputType],
        outputs: &'a mut [Option<Value>],
        allocator: &'a mut dyn Allocator,
    ) -> Self {
        Self { cpu, control, inputs, types, outputs, allocator, overwritten: None }
    }

    /// Gives the kernel an input that it [may overwrite](Op::overwrites), and that is absent from its inputs.
    #[inline]
    pub fn give(&mut self, overwritten: Option<Value>) {
        self.overwritten = overwritten;
    }

    #[inline]
    pub fn take_overwritten(&mut self) -> Option<Value> {
        self.overwritten.take()
    }

    /// The first input, for the kernel to change into its output. It is copied unless it may be overwritten.
    pub fn take_or_copy(&mut self) -> Result<Tensor> {
        if let Some(own) = self.take_overwritten() {
            return own.into_tensor();
        }
        let (input, mut copy) = (self.input(0)?, self.allocate(0)?);
        Region::gathering(&[input.len()], 0, &[1]).copy_tensor(self.cpu, input, &mut copy)?;
        Ok(copy)
    }

    /// Runs an op's kernel, or makes its outputs directly if all are empty.
    #[inline]
    pub fn apply(&mut self, op: &dyn Op) -> Result<()> {
        let is_empty = |output: &OutputType| output.shape.as_ref().is_some_and(|shape| shape.contains(&0));
        if self.types.is_empty() || !self.types.iter().all(is_empty) {
            return op.run(self);
        }
        (0..self.types.len()).try_for_each(|output| {
            let empty = self.allocate(output)?;
            self.set(output, empty)
        })
    }

    /// The number of inputs, absent ones included.
    #[inline]
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    #[inline]
    pub fn value(&self, input: usize) -> Result<&'a Value> {
        self.inputs.get(input).copied().flatten().ok_or_else(|| missing_input(input))
    }

    #[inline]
    pub fn input(&self, input: usize) -> Result<&'a Tensor> {
        self.value(input)?.as_tensor()
    }

    #[inline]
    pub fn optional(&self, input: usize) -> Option<&'a Tensor> {
        self.inputs.get(input).copied().flatten()?.as_tensor().ok()
    }

    /// An input's elements as integers.
    pub fn ints(&self, input: usize) -> Result<Ints> {
        ints_of(self.input(input)?)
    }

    pub fn optional_ints(&self, input: usize) -> Result<Option<Ints>> {
        self.optional(input).map(ints_of).transpose()
    }

    /// Clones of a range of inputs.
    pub fn values(&self, inputs: Range<usize>) -> Result<Vec<Value>> {
        inputs.map(|input| self.value(input).cloned()).collect()
    }

    #[inline]
    pub fn output_dtype(&self, output: usize) -> DType {
        self.types[output].dtype
    }

    /// An output's inferred shape. Fails if there is none, which means that the shape arithmetic overflowed.
    #[inline]
    pub fn output_shape(&self, output: usize) -> Result<&'a [usize]> {
        self.types[output]
            .shape
            .as_deref()
            .ok_or_else(|| err!(OutOfMemory, "its output is too large to exist"))
    }

    /// A tensor for an output, with arbitrary contents: every element must be written.
    #[inline]
    pub fn allocate(&mut self, output: usize) -> Result<Tensor> {
        self.allocate_shaped(output, self.output_shape(output)?)
    }

    /// Like [`allocate`](Self::allocate), for an output whose shape depends on data.
    #[inline]
    pub fn allocate_shaped(&mut self, output: usize, shape: &[usize]) -> Result<Tensor> {
        match self.output_dtype(output) {
            DType::String => {
                ensure_memory(element_count(shape)?, self.string_size())?;
                Tensor::zeros(DType::String, shape)
            }
            dtype => {
                let (buffer, home) = self.allocator.allocate(output, element_count(shape)? * dtype.size())?;
                Tensor::from_buffer(dtype, shape, buffer, home)
            }
        }
    }

    /// Like [`allocate`](Self::allocate), for a sole output that may repeat any one element of the first input.
    /// For strings, the memory check uses the longest element, since the mean could be far too low.
    pub fn allocate_for_repeats(&mut self) -> Result<Tensor> {
        let output = self.allocate(0)?;
        if output.dtype() == DType::String {
            let longest = self.input(0)?.as_strings()?.iter().map(String::len).max();
            ensure_memory(output.len(), longest.unwrap_or(0))?;
        }
        Ok(output)
    }

    /// Estimates an output string's size: the largest mean of any string input, or for two inputs the sum.
    fn string_size(&self) -> usize {
        let inputs = (0..self.input_count()).filter_map(|input| self.optional(input)?.as_strings().ok());
        let sizes: smallvec::SmallVec<[usize; 2]> = inputs.map(mean_size).collect();
        if let [head, tail] = sizes[..] { head + tail } else { sizes.into_iter().max().unwrap_or(0) }
    }

    /// Never fails. The `Result` lets a kernel end with this call.
    #[inline]
    pub fn set(&mut self, output: usize, value: impl Into<Value>) -> Result<()> {
        self.outputs[output] = Some(value.into());
        Ok(())
    }

    /// Sets every output, in order.
    pub fn set_all(&mut self, outputs: impl IntoIterator<Item: Into<Value>>) -> Result<()> {
        outputs.into_iter().enumerate().try_for_each(|(index, output)| self.set(index, output))
    }

    /// Makes the one output a view of the first input, from the element at `start` on.
    #[inline]
    pub fn set_view(&mut self, start: usize) -> Result<()> {
        self.set(0, self.input(0)?.window(start, self.output_shape(0)?)?)
    }
}

/// An element type for ops that only move data: a string, or plain bits of some width.
pub trait Movable: Clone + Default + PartialEq + Send + Sync + 'static {
    fn of(tensor: &Tensor) -> Result<&[Self]>;
    fn of_mut(tensor: &mut Tensor) -> Result<&mut [Self]>;

    /// Fails unless there is enough memory for the text that copies of these elements would own.
    fn ensure_memory_for<'a>(_: impl Iterator<Item = &'a Self>) -> Result<()> {
        Ok(())
    }
}

trait Bits: Pod + Default + PartialEq + Send + Sync {}
impl Bits for u8 {}
impl Bits for u16 {}
impl Bits for u32 {}
impl Bits for u64 {}
impl Bits for [u64; 2] {}

impl<T: Bits> Movable for T {
    fn of(tensor: &Tensor) -> Result<&[T]> {
        tensor.bits()
    }

    fn of_mut(tensor: &mut Tensor) -> Result<&mut [T]> {
        tensor.bits_mut()
    }
}

impl Movable for String {
    fn of(tensor: &Tensor) -> Result<&[String]> {
        tensor.as_strings()
    }

    fn of_mut(tensor: &mut Tensor) -> Result<&mut [String]> {
        tensor.as_mut_strings()
    }

    fn ensure_memory_for<'a>(strings: impl Iterator<Item = &'a String>) -> Result<()> {
        ensure_memory(strings.map(String::len).fold(0, usize::saturating_add), 1)
    }
}

/// Evaluates an expression with `$T` as the [`Movable`] type for a [`DType`]. Six instances cover all 28 types.
#[macro_export]
macro_rules! with_movable {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_movable!(@ $dtype.size(), $T => $body; 0: String, 1: u8, 2: u16, 4: u32, 8: u64, _: [u64; 2])
    };
    (@ $size:expr, $T:ident => $body:expr; $($width:tt: $type:ty),*) => {
        match $size {
            $($width => {
                type $T = $type;
                $body
            })*
        }
    };
}
