//! A request's tensor, from JSON or from binary data.

use std::fmt;

use sardonyx_data::{Collector, Scalar};
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Result, Tensor, bail, element_count, err};
use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};

/// The memory that an element takes while it is read.
const BYTES_PER_ELEMENT: usize = 32;

/// Reads elements that are in one flat list, or nested as the shape says.
pub(super) fn from_json(json: &str, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let wanted = element_count(shape)?;
    ensure_memory(wanted.min(json.len()), BYTES_PER_ELEMENT)?;
    let mut found =
        Found { collector: Collector::new(dtype), dtype, wanted, count: 0, lengths: Vec::new(), depth: None };
    let read =
        Item { found: &mut found, depth: 0 }.deserialize(&mut serde_json::Deserializer::from_str(json));
    read.map_err(|error| {
        // The position is within the list, and would be taken for one in the request.
        let message = error.to_string();
        err!(
            Input,
            "element {}: {}",
            found.count,
            message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message)
        )
    })?;
    let lengths: Vec<usize> = found.lengths.into_iter().flatten().collect();
    if found.count != wanted {
        bail!(Input, "its shape {shape:?} has {wanted} elements, but its data has {}", found.count);
    } else if wanted > 0 && !shape.starts_with(&lengths[..lengths.len().saturating_sub(1)]) {
        bail!(Input, "its shape is {shape:?}, but its data is nested as {lengths:?}");
    }
    found.collector.finish(shape)
}

/// Reads little-endian elements, or strings that each follow their length.
pub(super) fn from_binary(mut bytes: &[u8], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let wanted = element_count(shape)?;
    if dtype != DType::String {
        let len = wanted.saturating_mul(dtype.size());
        if bytes.len() != len {
            bail!(
                Input,
                "its shape {shape:?} takes {len} bytes, but its binary_data_size is {}",
                bytes.len()
            );
        } else if let Some(at) = bytes.iter().position(|&byte| dtype == DType::Bool && byte > 1) {
            bail!(Input, "element {at} is {}, but a BOOL is 0 or 1", bytes[at]);
        }
        return Tensor::from_bytes(dtype, shape, bytes);
    }
    ensure_memory(wanted.min(bytes.len()), BYTES_PER_ELEMENT)?;
    let mut strings = Vec::new();
    while !bytes.is_empty() && strings.len() <= wanted {
        let split = bytes
            .split_first_chunk()
            .and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize));
        let Some((string, rest)) = split else {
            bail!(Input, "element {} runs past the end of its binary data", strings.len())
        };
        let string = str::from_utf8(string)
            .map_err(|_| err!(Input, "element {} is not UTF-8, which ONNX's strings are", strings.len()))?;
        strings.push(string.to_owned());
        bytes = rest;
    }
    if strings.len() != wanted {
        let found = if strings.len() > wanted { "more".into() } else { strings.len().to_string() };
        bail!(Input, "its shape {shape:?} has {wanted} elements, but its binary data has {found}");
    }
    Tensor::from_strings(shape, strings)
}

struct Found {
    collector: Collector,
    dtype: DType,
    wanted: usize,
    count: usize,
    /// The length of the lists at each depth.
    lengths: Vec<Option<usize>>,
    /// The depth of the elements.
    depth: Option<usize>,
}

/// An element or a list, at some depth.
struct Item<'a> {
    found: &'a mut Found,
    depth: usize,
}

impl Item<'_> {
    fn push<E: de::Error>(self, scalar: Scalar) -> Result<(), E> {
        if *self.found.depth.get_or_insert(self.depth) != self.depth {
            return Err(E::custom("lists and single values are mixed at one depth"));
        }
        // Elements beyond the shape are only counted.
        if self.found.count < self.found.wanted {
            self.found.collector.push(scalar).map_err(|error| E::custom(error.message()))?;
        }
        self.found.count += 1;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Item<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Item<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, or a value of the input's datatype")
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<(), E> {
        if self.found.dtype == DType::Bool {
            self.push(Scalar::Bool(truth))
        } else {
            Err(E::invalid_type(de::Unexpected::Bool(truth), &self))
        }
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.push(Scalar::Int(value.into()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.push(Scalar::Int(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.push(Scalar::Float(value))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let is_special = self.found.dtype.is_float() && ["NaN", "Infinity", "-Infinity"].contains(&text);
        self.push(text.parse().ok().filter(|_| is_special).map_or(Scalar::Text(text), Scalar::Float))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (Self { found, depth }, mut len) = (self, 0);
        while list.next_element_seed(Item { found, depth: depth + 1 })?.is_some() {
            len += 1;
        }
        found.lengths.resize(found.lengths.len().max(depth + 1), None);
        match *found.lengths[depth].get_or_insert(len) {
            first if first == len => Ok(()),
            first => Err(de::Error::custom(format!(
                "a list has {len} items, but the first at its depth has {first}"
            ))),
        }
    }
}
