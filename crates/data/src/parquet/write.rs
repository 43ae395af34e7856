//! Writes results as Parquet. A tensor's further axes become nested lists.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{DType, Error, Result, Tensor, TypeClass, bail, err};

use super::Column;
use super::column::Values;
use crate::json::Json;
use crate::results::Rows;
use crate::samples::{Kept, KeptValues};

/// About how many bytes are gathered for a row group.
const ROW_GROUP: usize = 12 << 20;

fn failed(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => err!(Io, "{cause}"),
        error => err!(Io, "{error}"),
    }
}

/// Some rows as columns, and their rough size in memory.
pub(crate) fn columns_of(rows: &Rows) -> Result<(Vec<Column>, usize)> {
    let kept = rows.kept.iter().map(|kept| of_kept(kept, rows.range.clone()));
    let outputs = rows.outputs.iter().map(|output| of_tensor(&output.name, &output.tensor));
    let mut columns = kept.chain(outputs).collect::<Result<Vec<_>>>()?;
    let len = columns.iter_mut().map(Column::detach).sum();
    Ok((columns, len))
}

/// An empty column of values in `depth` nested lists.
fn column(
    name: &str,
    physical: Physical,
    logical: Option<LogicalType>,
    repetition: Repetition,
    depth: usize,
) -> Result<Column> {
    let name_at = |level: usize| if level == 0 { name } else { "element" };
    let leaf = Type::primitive_type_builder(name_at(depth), physical)
        .with_repetition(repetition)
        .with_logical_type(logical);
    let field = (0..depth).rev().fold(leaf.build(), |item, level| {
        let items = Type::group_type_builder("list")
            .with_repetition(Repetition::REPEATED)
            .with_fields(vec![item?.into()]);
        let list = Type::group_type_builder(name_at(level)).with_repetition(Repetition::REQUIRED);
        list.with_logical_type(Some(LogicalType::List)).with_fields(vec![items.build()?.into()]).build()
    });
    Column::new(&field.map_err(failed)?.into()).ok_or_else(|| err!(Input, "{name:?} makes no column"))
}

fn of_kept(kept: &Kept, range: Range<usize>) -> Result<Column> {
    let values = match &kept.values {
        KeptValues::Json(values) => &values[range],
        KeptValues::Stored(stored) => {
            let mut part =
                Column::new(&stored.field).ok_or_else(|| err!(Input, "{:?} makes no column", kept.name))?;
            part.extend(stored, Some(range));
            return Ok(part);
        }
    };
    // JSON has no column types, and a later record may differ from the first. Text holds any of them.
    let mut column =
        column(&kept.name, Physical::BYTE_ARRAY, Some(LogicalType::String), Repetition::OPTIONAL, 0)?;
    column.definitions = values.iter().map(|value| i16::from(*value != Json::Null)).collect();
    column.values = Values::Bytes(
        values
            .iter()
            .filter(|value| **value != Json::Null)
            .map(|value| value.plain().as_ref().into())
            .collect(),
    );
    Ok(column)
}

fn of_tensor(name: &str, tensor: &Tensor) -> Result<Column> {
    ensure_memory(tensor.len().max(tensor.shape()[0]), 32)?;
    let (dtype, row) = (tensor.dtype(), &tensor.shape()[1..]);
    let integer = Some(LogicalType::integer(dtype.bits().max(8) as i8, dtype.class() == TypeClass::Signed));
    let (physical, logical, values) = match (dtype, dtype.class()) {
        (DType::String, _) => {
            let strings = tensor.as_strings()?.iter().map(|text| text.as_str().into());
            (Physical::BYTE_ARRAY, Some(LogicalType::String), Values::Bytes(strings.collect()))
        }
        (DType::Bool, _) => (Physical::BOOLEAN, None, Values::Bool(tensor.as_slice()?.to_vec())),
        (DType::F64, _) => (Physical::DOUBLE, None, Values::Double(tensor.as_slice()?.to_vec())),
        (_, TypeClass::Float) => {
            (Physical::FLOAT, None, Values::Float(tensor.cast(DType::F32)?.as_slice()?.to_vec()))
        }
        (_, TypeClass::Complex) => bail!(Unsupported, "Parquet has no complex numbers"),
        // An unsigned integer is stored as the signed one of the same bits.
        (DType::I64 | DType::U64, _) => (Physical::INT64, integer, Values::Int64(tensor.bits()?.to_vec())),
        (DType::U32, _) => (Physical::INT32, integer, Values::Int32(tensor.bits()?.to_vec())),
        _ => (Physical::INT32, integer, Values::Int32(tensor.cast(DType::I32)?.as_slice()?.to_vec())),
    };
    let mut column = column(name, physical, logical, Repetition::REQUIRED, row.len())?;
    column.values = values;
    if !row.is_empty() {
        // An empty tensor is one empty list in each row.
        let filled = if tensor.is_empty() { &[] } else { row };
        let repetitions = filled.iter().enumerate().rev().fold(vec![0], |inner: Vec<i16>, (axis, &size)| {
            let mut levels = inner.repeat(size);
            levels.iter_mut().step_by(inner.len()).skip(1).for_each(|level| *level = axis as i16 + 1);
            levels
        });
        column.repetitions = repetitions.repeat(tensor.shape()[0]);
        column.definitions = vec![filled.len() as i16; column.repetitions.len()];
    }
    Ok(column)
}

/// Gathers rows into row groups. The first rows give the schema.
pub(crate) struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    pending: Vec<Column>,
    pending_len: usize,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(sink: W, first: &[Column]) -> Result<Self> {
        let fields: Vec<TypePtr> = first.iter().map(|column| column.field.clone()).collect();
        let pending = fields.iter().filter_map(Column::new).collect();
        let schema = Type::group_type_builder("schema").with_fields(fields).build().map_err(failed)?;
        // A model's scores seldom repeat, so a dictionary would only be built to be dropped.
        let properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
        // An index of the pages would be held until the end, and so grow with the file.
        let properties =
            properties.set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true);
        let file =
            SerializedFileWriter::new(sink, schema.into(), Arc::new(properties.build())).map_err(failed)?;
        Ok(Self { file, pending, pending_len: 0 })
    }

    pub fn write(&mut self, columns: &[Column], len: usize) -> Result<()> {
        let differs = self.pending.iter().zip(columns).find(|(own, new)| own.field != new.field);
        if let Some((own, _)) =
            differs.or((self.pending.len() != columns.len()).then(|| (&self.pending[0], &columns[0])))
        {
            let error = err!(Input, "column {:?} does not have one type for all samples", own.field.name());
            return Err(error.with_hint("write the results to .jsonl"));
        }
        self.pending.iter_mut().zip(columns).for_each(|(own, new)| own.extend(new, None));
        self.pending_len += len;
        if self.pending_len >= ROW_GROUP { self.flush().map_err(failed) } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), ParquetError> {
        let mut group = self.file.next_row_group()?;
        for column in &mut self.pending {
            if let Some((mut writer, empty)) = group.next_column()?.zip(Column::new(&column.field)) {
                std::mem::replace(column, empty).write(writer.untyped())?;
                writer.close()?;
            }
        }
        self.pending_len = 0;
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<W> {
        if self.pending_len > 0 {
            self.flush().map_err(failed)?;
        }
        self.file.into_inner().map_err(failed)
    }
}
