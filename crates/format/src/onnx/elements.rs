//! The location of a tensor's elements in a file, and how to read them.

use std::ops::Range;
use std::sync::Arc;

use sardonyx_graph::{RowSource, WeightSource};
use sardonyx_tensor::{DType, Error, Result, Shape, Tensor, element_count, err};
use smallvec::SmallVec;

use super::packing::{packed_len, unpack_in_place};
use crate::open_file::OpenFile;
use crate::wire::{Reader, Span};

/// One span, unless a writer split the field or did not pack it.
pub(super) type Spans = SmallVec<[Span; 1]>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encoding {
    /// As in `raw_data`, and as `float_data` and `double_data` happen to be.
    Raw,
    Varints,
}

/// Elements that have been found but not read.
#[derive(Debug)]
pub(super) struct Elements {
    dtype: DType,
    shape: Shape,
    encoding: Encoding,
    spans: Spans,
}

impl Elements {
    /// Checks the size, so that a small file cannot ask for a large allocation.
    pub fn new(dtype: DType, shape: Shape, encoding: Encoding, spans: Spans) -> Result<Self> {
        let needed = packed_len(dtype, element_count(&shape)?);
        let elements = Self { dtype, shape, encoding, spans };
        let stored = elements.stored_len();
        match encoding {
            Encoding::Raw if stored != needed => {
                Err(err!(Format, "{dtype}{:?} takes {needed} bytes, but {stored} are stored", elements.shape))
            }
            Encoding::Varints if stored < needed / dtype.size() as u64 => Err(elements.wrong_count("fewer")),
            _ => Ok(elements),
        }
    }

    pub fn stored_len(&self) -> u64 {
        self.spans.iter().map(|span| span.end - span.start).sum()
    }

    pub fn read(&self, reader: &mut Reader) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(self.dtype, &self.shape)?;
        let bits = self.dtype.bits();
        // Six-bit floats alone have a whole varint each.
        let packed = bits < 8 && (self.encoding, bits) != (Encoding::Varints, 6);
        let len = if packed { packed_len(self.dtype, tensor.len()) as usize } else { tensor.bytes().len() };
        let bytes = tensor.bytes_mut()?;
        match self.encoding {
            Encoding::Raw => self.copy(reader, &mut bytes[..len])?,
            Encoding::Varints => self.decode(reader, &mut bytes[..len])?,
        }
        if packed {
            unpack_in_place(bytes, bits);
        } else if bits < 8 {
            bytes.iter_mut().for_each(|byte| *byte &= (1 << bits) - 1);
        } else if self.dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        Ok(tensor)
    }

    fn copy(&self, reader: &mut Reader, mut target: &mut [u8]) -> Result<()> {
        for span in &self.spans {
            let part;
            (part, target) = target.split_at_mut((span.end - span.start) as usize);
            reader.copy(span.start, part)?;
        }
        Ok(())
    }

    fn decode(&self, reader: &mut Reader, target: &mut [u8]) -> Result<()> {
        let mut slots = target.chunks_exact_mut(self.dtype.size());
        for span in &self.spans {
            reader.varints(span.clone(), |value| {
                let slot = slots.next().ok_or_else(|| self.wrong_count("more"))?;
                let value = if self.dtype == DType::Bool { value.min(1) } else { value };
                slot.copy_from_slice(&value.to_le_bytes()[..slot.len()]);
                Ok(())
            })?;
        }
        slots.next().map_or(Ok(()), |_| Err(self.wrong_count("fewer")))
    }

    fn wrong_count(&self, comparison: &str) -> Error {
        err!(Format, "{comparison} values are stored than {}{:?} has", self.dtype, self.shape)
    }
}

/// A weight that stays in its file until it is needed.
#[derive(Debug)]
pub(super) struct FileWeight {
    pub file: Arc<OpenFile>,
    pub elements: Elements,
    pub is_external: bool,
}

impl WeightSource for FileWeight {
    fn dtype(&self) -> DType {
        self.elements.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.elements.shape
    }

    fn read(&self) -> Result<Tensor> {
        self.elements.read(&mut Reader::of_file(&self.file))
    }

    fn by_rows(&self) -> Option<&dyn RowSource> {
        let has_plain_bytes = self.dtype().bits() >= 8 && self.dtype() != DType::Bool;
        (self.is_external && has_plain_bytes && !self.shape().is_empty()).then_some(self)
    }
}

impl RowSource for FileWeight {
    fn read_rows(&self, rows: Range<usize>) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(self.dtype(), &[&[rows.len()], &self.shape()[1..]].concat())?;
        let skipped = self.elements.stored_len() / self.shape()[0] as u64 * rows.start as u64;
        self.file.read_at(self.elements.spans[0].start + skipped, tensor.bytes_mut()?)?;
        Ok(tensor)
    }
}
