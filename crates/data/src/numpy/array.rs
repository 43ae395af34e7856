//! NumPy's element types and orders.

use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Result, Tensor, TypeClass, bail, element_count, err};

const CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::Complex64),
    ("c16", DType::Complex128),
];

/// How an array's elements are stored.
#[derive(Clone)]
pub(crate) struct Description {
    /// A byte order, a kind and a size, such as `<f4`.
    pub descr: String,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
}

impl Description {
    pub fn holds_objects(&self) -> bool {
        self.code().starts_with('O')
    }

    fn code(&self) -> &str {
        self.descr.trim_start_matches(['<', '>', '|', '='])
    }

    /// The elements' type, and the bytes that each takes.
    pub fn element(&self) -> Result<(DType, usize)> {
        let code = self.code();
        let length_after = |kind: char| code.strip_prefix(kind)?.parse::<usize>().ok().filter(|&n| n > 0);
        match CODES.iter().find(|pair| pair.0 == code) {
            Some(&(_, dtype)) => Ok((dtype, dtype.size())),
            None => match length_after('U').map(|length| length.saturating_mul(4)).or(length_after('S')) {
                Some(size) => Ok((DType::String, size)),
                None => bail!(Unsupported, "its element type {:?} is none of ONNX's", self.descr),
            },
        }
    }

    pub fn read(&self, data: &[u8]) -> Result<Tensor> {
        let (code, big_endian, (dtype, size)) = (self.code(), self.descr.starts_with('>'), self.element()?);
        let needed = element_count(&self.shape)?.saturating_mul(size);
        if data.len() > needed {
            let error = err!(Format, "{} bytes follow its {dtype}{:?}", data.len() - needed, self.shape);
            return Err(error.with_hint("a .npy file holds one array; save several with numpy.savez"));
        }
        let data = data.get(..needed).ok_or_else(|| {
            err!(
                Format,
                "it is cut off: {dtype}{:?} takes {needed} bytes, but it has {}",
                self.shape,
                data.len()
            )
        })?;
        let reordered = self.fortran_order.then(|| to_row_major(data, &self.shape, size));
        let data = reordered.as_deref().unwrap_or(data);
        if dtype == DType::String {
            let strings = data.chunks(size).map(|bytes| string(bytes, code.starts_with('U'), big_endian));
            let strings =
                strings.collect::<Option<_>>().ok_or_else(|| err!(Format, "a string is not Unicode"))?;
            return Tensor::from_strings(&self.shape, strings);
        }
        let mut tensor = Tensor::from_bytes(dtype, &self.shape, data)?;
        if big_endian {
            let part = if dtype.class() == TypeClass::Complex { size / 2 } else { size };
            tensor.bytes_mut()?.chunks_mut(part).for_each(<[u8]>::reverse);
        }
        Ok(tensor)
    }
}

fn to_row_major(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let count = data.len() / size;
    let mut reordered = Vec::with_capacity(data.len());
    for mut index in 0..count {
        let mut position = 0;
        for &len in shape.iter().rev() {
            (position, index) = (position * len + index % len, index / len);
        }
        reordered.extend_from_slice(&data[position * size..][..size]);
    }
    reordered
}

/// One string of a fixed-width array, without the zeros that pad it.
fn string(bytes: &[u8], is_utf32: bool, big_endian: bool) -> Option<String> {
    let read = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    let padded: String = match is_utf32 {
        true => bytes.as_chunks().0.iter().map(|unit| char::from_u32(read(*unit))).collect::<Option<_>>()?,
        false => str::from_utf8(bytes).ok()?.to_owned(),
    };
    Some(padded.trim_end_matches('\0').to_owned())
}

/// A tensor's `descr` and data. A type that NumPy lacks is widened to one that holds every value.
pub(crate) fn describe(tensor: &Tensor) -> Result<(String, Vec<u8>)> {
    // Writing holds the data three times: as elements, as this array's file, and in the archive.
    const COPIES: usize = 3;
    if let Some((code, _)) = CODES.iter().find(|pair| pair.1 == tensor.dtype()) {
        ensure_memory(tensor.bytes().len(), COPIES)?;
        return Ok((format!("<{code}"), tensor.bytes().to_vec()));
    }
    match tensor.dtype().class() {
        TypeClass::Signed => describe(&tensor.cast(DType::I8)?),
        TypeClass::Unsigned => describe(&tensor.cast(DType::U8)?),
        TypeClass::Float => describe(&tensor.cast(DType::F32)?),
        _ => {
            let strings = tensor.as_strings()?;
            let length = strings.iter().map(|string| string.chars().count()).fold(1, usize::max);
            ensure_memory(strings.len(), length * size_of::<char>() * COPIES)?;
            let padded = strings.iter().flat_map(|s| s.chars().chain(std::iter::repeat('\0')).take(length));
            Ok((format!("<U{length}"), padded.flat_map(|c| u32::from(c).to_le_bytes()).collect()))
        }
    }
}
