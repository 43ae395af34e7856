//! Results in memory that the caller owns.

use std::fmt;

use sardonyx_tensor::{DType, Element, Result, Tensor, Value, bail};

use crate::{IntoValue, RunOptions, Session};

type Write<'a> = Box<dyn FnMut(&Tensor) -> Result<()> + Send + 'a>;

/// The caller's memory for one output of [`Session::run_into`].
pub struct OutputBuffer<'a> {
    name: &'a str,
    dtype: DType,
    shape: &'a [usize],
    /// In bytes.
    len: usize,
    write: Write<'a>,
}

impl<'a> OutputBuffer<'a> {
    /// Row-major elements for the output of this name, which must have this shape.
    pub fn new<T: Element>(name: &'a str, shape: &'a [usize], elements: &'a mut [T]) -> Self {
        let len = size_of_val(elements);
        let write = move |tensor: &Tensor| tensor.as_slice().map(|result| elements.copy_from_slice(result));
        Self { name, dtype: T::DTYPE, shape, len, write: Box::new(write) }
    }

    /// Like [`new`](Self::new), for a type that is known only at run time. The bytes are as [`Tensor::bytes`] has them.
    pub fn from_bytes(name: &'a str, dtype: DType, shape: &'a [usize], bytes: &'a mut [u8]) -> Self {
        let len = bytes.len();
        let write = move |tensor: &Tensor| {
            bytes.copy_from_slice(tensor.bytes());
            Ok(())
        };
        Self { name, dtype, shape, len, write: Box::new(write) }
    }

    fn check(&self, value: &Value) -> Result<()> {
        let (tensor, Self { dtype, shape, len, .. }) = (value.as_tensor()?, self);
        if tensor.dtype() == DType::String {
            bail!(Input, "strings cannot be written into a buffer");
        } else if (tensor.dtype(), tensor.shape()) != (*dtype, shape) {
            bail!(Input, "{}{:?} does not fit a buffer of {dtype}{shape:?}", tensor.dtype(), tensor.shape());
        } else if tensor.bytes().len() != *len {
            bail!(Input, "{dtype}{shape:?} takes {} bytes, but its buffer has {len}", tensor.bytes().len());
        }
        Ok(())
    }
}

impl Session {
    /// Computes the outputs that the buffers name, and copies each into its buffer. After an error, none is written to.
    pub fn run_into(
        &self,
        buffers: &mut [OutputBuffer],
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
        options: &RunOptions,
    ) -> Result<()> {
        let names: Vec<_> = buffers.iter().map(|buffer| buffer.name).collect();
        let values = self.run_for(&names, inputs, options)?.into_values();
        for (buffer, value) in buffers.iter().zip(&values) {
            buffer.check(value).map_err(|error| error.at(format_args!("output {:?}", buffer.name)))?;
        }
        buffers.iter_mut().zip(&values).try_for_each(|(buffer, value)| (buffer.write)(value.as_tensor()?))
    }
}

impl fmt::Debug for OutputBuffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OutputBuffer({:?} {}{:?})", self.name, self.dtype, self.shape)
    }
}
