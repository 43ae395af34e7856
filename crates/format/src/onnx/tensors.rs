//! Reads `TensorProto` and `SparseTensorProto`.

use std::collections::HashSet;
use std::sync::Arc;

use sardonyx_graph::{Annotations, Initializer, SparseInitializer, Weight};
use sardonyx_tensor::{DType, Result, Shape, Tensor, bail, element_count, err};

use super::decode::{annotate, entry};
use super::elements::{Elements, Encoding, FileWeight, Spans};
use super::external::ExternalData;
use super::packing::packed_len;
use super::schema::{AnnotationFields, sparse_tensor, tensor};
use super::types::element_type;
use crate::open_file::{OpenFile, SMALL_FILE};
use crate::wire::{Reader, WireType};

/// A tensor up to this size is read at once: shape inference is likely to ask for it.
const SMALL_TENSOR: u64 = 1 << 10;

/// Decodes the parts of one file.
#[derive(Default)]
pub(super) struct Decoder {
    /// The file that is being read, if it is one.
    pub file: Option<Arc<OpenFile>>,
    pub external: ExternalData,
    /// If this is set, the decoder only collects the locations of external data, and reads no weight.
    pub locations: Option<HashSet<String>>,
}

/// The fields of a `TensorProto` that decide its value.
#[derive(Default)]
struct Stored {
    dims: Vec<i64>,
    data_type: i64,
    raw: Spans,
    /// The number of the typed field in use, and its values.
    typed: (u64, Spans),
    strings: Vec<String>,
    is_external: bool,
    external: Vec<(String, String)>,
}

impl Decoder {
    pub fn tensor(&mut self, reader: &mut Reader) -> Result<Initializer> {
        use tensor::*;
        let (mut name, mut annotations, mut stored) =
            (String::new(), Annotations::default(), Stored::default());
        while let Some(field) = reader.field()? {
            match field.number {
                DIMS => reader.ints(field, &mut stored.dims)?,
                DATA_TYPE => stored.data_type = reader.int(field)?,
                NAME => name = reader.string(field)?,
                RAW_DATA => stored.raw = Spans::from_buf([reader.repeated(field, WireType::Delimited)?]),
                STRING_DATA => stored.strings.push(reader.string(field)?),
                number @ (FLOAT_DATA | DOUBLE_DATA | INT32_DATA | INT64_DATA | UINT64_DATA) => {
                    let span = reader.repeated(field, wire_type_of(number))?;
                    if !span.is_empty() {
                        if ![0, number].contains(&stored.typed.0) {
                            bail!(Format, "tensor {name:?} has values in two fields");
                        }
                        stored.typed.0 = number;
                        stored.typed.1.push(span);
                    }
                }
                EXTERNAL_DATA => stored.external.push(reader.message(field, entry)?),
                DATA_LOCATION => stored.is_external = reader.int(field)? == 1,
                _ => annotate(reader, field, AnnotationFields::TENSOR, &mut annotations)?,
            }
        }
        let weight = self.weight(reader, &name, stored).map_err(|error| match name.as_str() {
            "" => error,
            name => error.at(format_args!("tensor {name:?}")),
        })?;
        Ok(Initializer { name, weight, annotations })
    }

    pub fn sparse_tensor(&mut self, reader: &mut Reader) -> Result<SparseInitializer> {
        let (mut values, mut indices, mut dims) = (None, None, Vec::new());
        while let Some(field) = reader.field()? {
            match field.number {
                sparse_tensor::VALUES => values = Some(reader.message(field, |r| self.tensor(r))?),
                sparse_tensor::INDICES => indices = Some(reader.message(field, |r| self.tensor(r))?),
                sparse_tensor::DIMS => reader.ints(field, &mut dims)?,
                _ => _ = reader.skip(field)?,
            }
        }
        let values = values.ok_or_else(|| err!(Format, "a sparse tensor has no values"))?;
        let indices = indices.unwrap_or_else(|| Initializer::new("", Tensor::vector::<i64>(Vec::new())));
        Ok(SparseInitializer { values, indices, shape: shape_of(&dims)?.to_vec() })
    }

    fn weight(&mut self, reader: &mut Reader, name: &str, stored: Stored) -> Result<Weight> {
        if let Some(locations) = &mut self.locations {
            locations.extend(
                stored.external.into_iter().filter(|entry| entry.0 == "location").map(|entry| entry.1),
            );
            return Ok(Tensor::vector::<f32>(Vec::new()).into());
        }
        let dtype = element_type(stored.data_type)?.ok_or_else(|| err!(Format, "it has no element type"))?;
        let shape = shape_of(&stored.dims)?;
        let count = element_count(&shape)?;
        if dtype == DType::String {
            if stored.strings.len() != count {
                bail!(Format, "string{shape:?} has {count} values, but {} are stored", stored.strings.len());
            }
            return Ok(Tensor::from_strings(&shape, stored.strings)?.into());
        }
        if stored.is_external {
            if let Some(tensor) = self.external.supplied(name, dtype, &shape, &stored.external)? {
                return Ok(tensor.into());
            }
            let (file, span) = self.external.locate(&stored.external, packed_len(dtype, count))?;
            let elements = Elements::new(dtype, shape, Encoding::Raw, Spans::from_buf([span]))?;
            return read_or_defer(elements, &mut Reader::of_file(&file), Some(&file), true);
        }
        let (encoding, spans) = match stored.typed {
            (0, _) => (Encoding::Raw, stored.raw),
            _ if stored.raw.iter().any(|span| !span.is_empty()) => (Encoding::Raw, stored.raw),
            (number, _) if number != typed_field(dtype) => {
                bail!(Format, "its values are stored in the field of another type than {dtype}")
            }
            (tensor::FLOAT_DATA | tensor::DOUBLE_DATA, spans) => (Encoding::Raw, spans),
            (_, spans) => (Encoding::Varints, spans),
        };
        read_or_defer(Elements::new(dtype, shape, encoding, spans)?, reader, self.file.as_ref(), false)
    }
}

fn read_or_defer(
    elements: Elements,
    reader: &mut Reader,
    file: Option<&Arc<OpenFile>>,
    is_external: bool,
) -> Result<Weight> {
    match file {
        Some(file) if file.len() > SMALL_FILE && elements.stored_len() > SMALL_TENSOR => {
            Ok(Weight::Deferred(Arc::new(FileWeight { file: file.clone(), elements, is_external })))
        }
        _ => elements.read(reader).map(Weight::Loaded),
    }
}

fn shape_of(dims: &[i64]) -> Result<Shape> {
    let size = |&dim| usize::try_from(dim).map_err(|_| err!(Format, "shape {dims:?} has a negative size"));
    dims.iter().map(size).collect()
}

/// The field that holds a type's values when `raw_data` does not.
fn typed_field(dtype: DType) -> u64 {
    match dtype {
        DType::F32 | DType::Complex64 => tensor::FLOAT_DATA,
        DType::F64 | DType::Complex128 => tensor::DOUBLE_DATA,
        DType::I64 => tensor::INT64_DATA,
        DType::U32 | DType::U64 => tensor::UINT64_DATA,
        _ => tensor::INT32_DATA,
    }
}

fn wire_type_of(typed_field: u64) -> WireType {
    match typed_field {
        tensor::FLOAT_DATA => WireType::Fixed32,
        tensor::DOUBLE_DATA => WireType::Fixed64,
        _ => WireType::Varint,
    }
}
