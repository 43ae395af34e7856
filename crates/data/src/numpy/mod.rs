//! NumPy's `.npy` and `.npz`.

mod array;
mod pickle;

use std::io::{Cursor, Read, Write};

use array::Description;
pub(crate) use array::describe;
use sardonyx_tensor::{Error, Result, Tensor, Value, bail, err};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::unpacking::Allowance;
use sardonyx_format::file::reserve;

const MAGIC: &[u8] = b"\x93NUMPY";

/// Reads an array. An array of arrays, which NumPy pickles, becomes a sequence.
pub(crate) fn read_npy(mut data: &[u8]) -> Result<Value> {
    let (description, _) = read_header(&mut data)?;
    if description.holds_objects() { pickle::read(data) } else { description.read(data).map(Value::Tensor) }
}

/// Reads up to the elements, and also gives the number of bytes before them.
pub(crate) fn read_header(source: &mut impl Read) -> Result<(Description, usize)> {
    let mut take = |len: usize| {
        let mut bytes = Vec::new();
        let read = source.take(len as u64).read_to_end(&mut bytes).map_err(|error| err!(Io, "{error}"))?;
        if read == len { Ok(bytes) } else { Err(err!(Format, "it is cut off in its header")) }
    };
    let width =
        match take(MAGIC.len()).is_ok_and(|magic| magic == MAGIC).then(|| take(2)).transpose()?.as_deref() {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([version, _]) => bail!(Unsupported, "version {version} of the .npy format is unknown"),
            _ => bail!(Format, "it is not a .npy file"),
        };
    let len = take(width)?.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    Ok((parse_header(&String::from_utf8_lossy(&take(len)?))?, MAGIC.len() + 2 + width + len))
}

/// Reads a header such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
fn parse_header(header: &str) -> Result<Description> {
    let header = header.replace('"', "'").replace(char::is_whitespace, "");
    let value_of = |key: &str| header.split_once(&format!("'{key}':")).map(|(_, rest)| rest);
    if value_of("descr").is_some_and(|descr| descr.starts_with('[')) {
        return Err(
            err!(Unsupported, "it is a structured array").with_hint("save its fields with numpy.savez")
        );
    }
    let parsed = || {
        let descr = value_of("descr")?.strip_prefix('\'')?.split_once('\'')?.0.to_owned();
        let sizes = value_of("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
        // Python 2 marks long integers.
        let shape = sizes.map(|size| size.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
        Some(Description { descr, shape, fortran_order: value_of("fortran_order")?.starts_with("True") })
    };
    parsed().ok_or_else(|| err!(Format, "its header is damaged"))
}

pub(crate) fn read_npz(bytes: &[u8]) -> Result<Vec<(String, Value)>> {
    let damaged = |error: &dyn std::error::Error| err!(Format, "it is not a readable .npz archive: {error}");
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
    let (mut arrays, mut allowance) = (Vec::new(), Allowance::for_archive_of(bytes.len() as u64));
    for index in 0..archive.len() {
        allowance.spend_on_member(archive.by_index_raw(index).map_err(|error| damaged(&error))?.size())?;
    }
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(|error| damaged(&error))?;
        let file_name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let Some(name) = file_name.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) else {
            continue;
        };
        let (size, mut contents) = (member.size(), Vec::new());
        reserve(&mut contents, size as usize)?;
        // Reading one byte more triggers the checksum test, or shows that the stated size was false.
        if member.take(size + 1).read_to_end(&mut contents).map_err(|error| damaged(&error))? as u64 != size {
            bail!(Format, "its member {file_name:?} does not have the size that it states");
        }
        arrays.push((name.to_owned(), read_npy(&contents).map_err(|error| error.at(format!("{name:?}")))?));
    }
    if arrays.is_empty() {
        let error = err!(Format, "it is a zip archive with no NumPy arrays in it");
        return Err(error.with_hint("save a spreadsheet as CSV, and PyTorch tensors as .safetensors or .npz"));
    }
    Ok(arrays)
}

pub(super) fn encode_npy(tensor: &Tensor) -> Result<Vec<u8>> {
    let (descr, data) = describe(tensor)?;
    Ok([encode_header(&descr, tensor.shape())?, data].concat())
}

/// Its length does not depend on the first size, so that it can be written again once the rows are counted.
pub(super) fn encode_header(descr: &str, shape: &[usize]) -> Result<Vec<u8>> {
    let sizes: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let mut header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({sizes}), }}");
    header +=
        &" ".repeat(shape.first().map_or(0, |rows| usize::MAX.to_string().len() - rows.to_string().len()));
    // The data starts on a multiple of 64 bytes, after ten of preamble and a line break.
    header += &" ".repeat((header.len() + 11).wrapping_neg() % 64);
    let len = u16::try_from(header.len() + 1).map_err(|_| err!(Input, "the tensor has too many axes"))?;
    Ok([MAGIC, &[1, 0], &len.to_le_bytes(), header.as_bytes(), b"\n"].concat())
}

pub(super) fn encode_npz(tensors: &[(String, Tensor)]) -> Result<Vec<u8>> {
    fn failed(error: impl std::error::Error) -> Error {
        err!(Io, "{error}")
    }
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        archive.start_file(format!("{name}.npy"), options).map_err(failed)?;
        archive.write_all(&encode_npy(tensor)?).map_err(failed)?;
    }
    Ok(archive.finish().map_err(failed)?.into_inner())
}
