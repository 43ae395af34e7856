//! Some rows of one column, as Parquet stores them: the values that are there, with levels for nulls and lists.

use std::borrow::Cow;
use std::ops::Range;

use parquet::basic::{Repetition, Type as Physical};
use parquet::column::reader::ColumnReader;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::TypePtr;

use super::logical::Meaning;
use crate::json::Json;
use crate::samples::Field;

#[derive(Clone)]
pub(crate) struct Column {
    /// The schema's top-level field, which has one leaf.
    pub field: TypePtr,
    pub values: Values,
    /// For each value, null or empty list, how many of the optional and repeated fields above it are there.
    pub definitions: Vec<i16>,
    /// For each of those, the depth of the list that it continues, or 0 if it starts a row.
    pub repetitions: Vec<i16>,
    meaning: Meaning,
    /// For each depth of list, the definition level from which it has an item.
    lists: Vec<i16>,
    /// The definition level of a value.
    defined: i16,
    /// Where each row starts among the levels and the values, and where the last ends. Empty if each row is one value.
    starts: Vec<(usize, usize)>,
}

macro_rules! values {
    ($($variant:ident($type:ty): $physical:ident, $reader:ident, $writer:ident;)*) => {
        #[derive(Clone)]
        pub(crate) enum Values { $($variant(Vec<$type>)),* }

        impl Values {
            fn new(physical: Physical) -> Self {
                match physical { $(Physical::$physical => Self::$variant(Vec::new())),* }
            }

            fn len(&self) -> usize {
                match self { $(Self::$variant(values) => values.len()),* }
            }

            fn extend(&mut self, other: &Self, range: Range<usize>) {
                match (self, other) {
                    $((Self::$variant(own), Self::$variant(more)) => own.extend_from_slice(&more[range]),)*
                    _ => {}
                }
            }
        }

        impl Column {
            fn read_records(&mut self, reader: &mut ColumnReader, rows: usize) -> Result<usize> {
                let (definitions, repetitions) = (Some(&mut self.definitions), Some(&mut self.repetitions));
                match (reader, &mut self.values) {
                    $((ColumnReader::$reader(reader), Values::$variant(values)) => {
                        Ok(reader.read_records(rows, definitions, repetitions, values)?.0)
                    })*
                    _ => Err(mismatch()),
                }
            }

            pub fn write(&self, writer: &mut ColumnWriter) -> Result<()> {
                let definitions = (self.defined > 0).then_some(&self.definitions[..]);
                let repetitions = (!self.lists.is_empty()).then_some(&self.repetitions[..]);
                match (writer, &self.values) {
                    $((ColumnWriter::$writer(writer), Values::$variant(values)) => {
                        writer.write_batch(values, definitions, repetitions).map(drop)
                    })*
                    _ => Err(mismatch()),
                }
            }
        }
    };
}

values! {
    Bool(bool): BOOLEAN, BoolColumnReader, BoolColumnWriter;
    Int32(i32): INT32, Int32ColumnReader, Int32ColumnWriter;
    Int64(i64): INT64, Int64ColumnReader, Int64ColumnWriter;
    Int96(Int96): INT96, Int96ColumnReader, Int96ColumnWriter;
    Float(f32): FLOAT, FloatColumnReader, FloatColumnWriter;
    Double(f64): DOUBLE, DoubleColumnReader, DoubleColumnWriter;
    Bytes(ByteArray): BYTE_ARRAY, ByteArrayColumnReader, ByteArrayColumnWriter;
    Fixed(FixedLenByteArray): FIXED_LEN_BYTE_ARRAY, FixedLenByteArrayColumnReader, FixedLenByteArrayColumnWriter;
}

fn mismatch() -> ParquetError {
    ParquetError::General("a column does not hold what its schema says".into())
}

impl Column {
    /// An empty column. `None` unless the field has exactly one leaf.
    pub fn new(field: &TypePtr) -> Option<Self> {
        let (mut node, mut lists, mut defined) = (field, Vec::new(), 0);
        loop {
            let info = node.get_basic_info();
            let repetition = if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED };
            defined += i16::from(repetition != Repetition::REQUIRED);
            lists.extend((repetition == Repetition::REPEATED).then_some(defined));
            if node.is_primitive() {
                break;
            }
            let [child] = node.get_fields() else { return None };
            node = child;
        }
        let (values, meaning) = (Values::new(node.get_physical_type()), Meaning::of(node));
        let (definitions, repetitions, starts) = Default::default();
        Some(Self { field: field.clone(), values, definitions, repetitions, meaning, lists, defined, starts })
    }

    pub fn depth(&self) -> usize {
        self.lists.len()
    }

    /// Reads exactly so many more rows.
    pub fn read(&mut self, reader: &mut ColumnReader, rows: usize) -> Result<()> {
        if self.read_records(reader, rows)? == rows { Ok(()) } else { Err(mismatch()) }
    }

    /// Finds the rows among the levels, once all `rows` are read.
    pub fn index(&mut self, rows: usize) -> Result<()> {
        if self.lists.is_empty() && self.values.len() == rows {
            return Ok(());
        }
        let mut value = 0;
        for (level, &definition) in self.definitions.iter().enumerate() {
            self.starts.extend(
                self.repetitions.get(level).is_none_or(|&depth| depth == 0).then_some((level, value)),
            );
            value += usize::from(definition == self.defined);
        }
        self.starts.push((self.definitions.len(), value));
        if self.starts.len() == rows + 1 && value == self.values.len() { Ok(()) } else { Err(mismatch()) }
    }

    fn start(&self, row: usize) -> (usize, usize) {
        self.starts.get(row).copied().unwrap_or((row, row))
    }

    /// Appends rows of an [indexed](Self::index) column of the same field, or with `None` all of any such column.
    pub fn extend(&mut self, other: &Self, rows: Option<Range<usize>>) {
        let all = ((0, 0), (other.definitions.len(), other.values.len()));
        let (start, end) = rows.map_or(all, |rows| (other.start(rows.start), other.start(rows.end)));
        self.values.extend(&other.values, start.1..end.1);
        self.definitions.extend(other.definitions.get(start.0..end.0).unwrap_or_default());
        self.repetitions.extend(other.repetitions.get(start.0..end.0).unwrap_or_default());
    }

    /// Makes the values own their bytes, so that they do not keep whole pages alive, and gives their rough size.
    pub fn detach(&mut self) -> usize {
        let mut len = 12 * self.values.len().max(self.definitions.len());
        let mut copy = |value: &mut ByteArray| {
            len += 64 + value.len();
            *value = value.data().to_vec().into();
        };
        match &mut self.values {
            Values::Bytes(values) => values.iter_mut().for_each(copy),
            Values::Fixed(values) => values.iter_mut().for_each(|value| copy(value)),
            _ => {}
        }
        len
    }

    #[inline]
    pub fn field(&self, row: usize) -> Field<'_> {
        let plain = self.starts.is_empty().then(|| self.meaning.scalar(&self.values, row)).flatten();
        plain.map_or_else(|| Field::Json(Cow::Owned(self.json(row))), Field::Scalar)
    }

    pub fn json(&self, row: usize) -> Json {
        match self.starts.get(row) {
            Some(&start) => self.assemble(0, &mut { start }),
            None => self.meaning.json(&self.values, row),
        }
    }

    /// Builds the item at a depth of lists from the levels and values at `at`, and moves past them.
    fn assemble(&self, depth: usize, at: &mut (usize, usize)) -> Json {
        let definition = self.definitions[at.0];
        match self.lists.get(depth) {
            Some(&filled) if definition >= filled => {
                let mut items = vec![self.assemble(depth + 1, at)];
                while self.repetitions.get(at.0).is_some_and(|&continued| continued as usize == depth + 1) {
                    items.push(self.assemble(depth + 1, at));
                }
                Json::List(items)
            }
            list => {
                *at = (at.0 + 1, at.1 + usize::from(definition == self.defined));
                match list {
                    Some(filled) if definition + 1 == *filled => Json::List(Vec::new()),
                    None if definition == self.defined => self.meaning.json(&self.values, at.1 - 1),
                    _ => Json::Null,
                }
            }
        }
    }
}
