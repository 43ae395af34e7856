//! Reads the columns that a model needs, a page at a time.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use itertools::Itertools;
use parquet::column::reader::ColumnReader;
use parquet::file::reader::{FileReader, SerializedFileReader};
use sardonyx_format::file;
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Result, Tensor, bail, err};

use super::Column;
use crate::samples::{Block, Fill, Kept, KeptValues, SampleReader, Samples, Selection, gather};
use crate::table::shape_matrix;
use crate::{Contents, Origin, Reading};

/// The memory that a value takes while it is read and converted.
const BYTES_PER_VALUE: usize = 48;

/// What every block of a file shares.
struct Schema {
    headings: Vec<String>,
    selection: Selection,
}

struct Source {
    file: SerializedFileReader<File>,
    schema: Arc<Schema>,
    /// Each column that is needed: its position, the index of its leaf, and no rows of it.
    needed: Vec<(usize, usize, Column)>,
    /// The readers of the current row group, and its rows that are left.
    readers: Vec<ColumnReader>,
    left: usize,
    next_group: usize,
    done: Arc<AtomicU64>,
}

/// Some rows of the needed columns, by position.
struct Rows {
    schema: Arc<Schema>,
    columns: Vec<Option<Column>>,
    lines: Vec<u64>,
}

/// The library panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).map_err(|_| "it is damaged".to_owned());
    let outcome = outcome.and_then(|outcome| outcome.map_err(|error| error.to_string()));
    outcome.map_err(|why| {
        err!(Format, "it is not a readable Parquet file: {}", why.trim_start_matches("Parquet error: "))
    })
}

pub(crate) fn open(path: &Path, reading: &mut Reading) -> Result<Option<SampleReader>> {
    let mut source = Source::open(path, reading)?;
    let selection = &source.schema.selection;
    let has_lists = source
        .needed
        .iter()
        .any(|(at, _, column)| column.depth() > 0 && selection.fills[0].columns.contains(at));
    if !has_lists && !selection.takes_rows(reading)? {
        return Ok(None);
    }
    let progress = (source.done.clone(), source.file.metadata().file_metadata().num_rows().max(0) as u64);
    let mut reader = SampleReader::new(selection.filled(), move |count| {
        Ok(source.next(count)?.map(|rows| Box::new(move || Ok(rows.decode())) as Block))
    });
    reader.progress = progress;
    Ok(Some(reader))
}

/// Reads a whole file.
pub(crate) fn read(path: &Path, reading: &mut Reading) -> Result<Contents> {
    let Some(rows) = Source::open(path, reading)?.next(usize::MAX)? else {
        bail!(Format, "it has no rows of data")
    };
    let (Schema { headings, selection }, all) = (&*rows.schema, 0..rows.lines.len());
    if let Some(fill) = selection.matrix() {
        let headings = fill.columns.iter().map(|&column| headings[column].clone()).collect();
        reading.origin = Origin { headings, lines: rows.lines.clone(), margin: 0 };
        let matrix = rows.tensor(fill, all)?;
        return Ok(Contents::One(
            if matrix.rank() == 2 { shape_matrix(matrix, reading.target_tensor())? } else { matrix }.into(),
        ));
    }
    let values = selection.values(|fill| rows.tensor(fill, all.clone()))?;
    Ok(Contents::Named(values.into_iter().map(|(name, tensor)| (name, tensor.into())).collect()))
}

impl Source {
    fn open(path: &Path, reading: &mut Reading) -> Result<Self> {
        let file = file::open(path)?;
        let file = guarded(|| SerializedFileReader::new(file))?;
        let metadata = file.metadata().file_metadata();
        let (descriptor, fields) = (metadata.schema_descr(), metadata.schema().get_fields());
        let headings = fields.iter().map(|field| field.name().to_owned()).collect_vec();
        // pandas stores a data frame's index as columns, and lists those in the metadata.
        let pandas = metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
        let pandas: Option<serde_json::Value> =
            pandas.and_then(|entry| serde_json::from_str(entry.value.as_ref()?).ok());
        let index = pandas.iter().filter_map(|pandas| pandas["index_columns"].as_array()).flatten();
        let index = index.filter_map(|name| name.as_str().map(str::to_owned)).collect_vec();
        let selection = Selection::by_headings(&headings, &index, reading)?;
        let used = selection
            .fills
            .iter()
            .flat_map(|fill| fill.columns.clone())
            .chain(selection.kept.iter().map(|kept| kept.1));
        let needed = used.unique().map(|at| {
            let leaf = (0..descriptor.num_columns()).find(|&leaf| descriptor.get_column_root_idx(leaf) == at);
            leaf.zip(Column::new(&fields[at])).map(|(leaf, column)| (at, leaf, column)).ok_or_else(|| {
                err!(Unsupported, "column {:?} holds structs or maps", headings[at])
                    .with_hint("save each of its fields as a column")
            })
        });
        let needed = needed.collect::<Result<_>>()?;
        let schema = Arc::new(Schema { headings, selection });
        Ok(Self { file, schema, needed, readers: Vec::new(), left: 0, next_group: 0, done: Arc::default() })
    }

    fn next(&mut self, count: usize) -> Result<Option<Rows>> {
        let (mut columns, mut len) = (self.needed.iter().map(|needed| needed.2.clone()).collect_vec(), 0);
        while len < count && (self.left > 0 || self.next_group < self.file.num_row_groups()) {
            if self.left == 0 {
                (self.readers, self.left) = guarded(|| {
                    let group = self.file.get_row_group(self.next_group)?;
                    let readers = self.needed.iter().map(|&(_, leaf, _)| group.get_column_reader(leaf));
                    Ok((readers.try_collect()?, group.metadata().num_rows().try_into()?))
                })?;
                self.next_group += 1;
            }
            let more = self.left.min(count - len);
            ensure_memory(len.saturating_add(more), columns.len() * BYTES_PER_VALUE)?;
            guarded(|| {
                columns
                    .iter_mut()
                    .zip(&mut self.readers)
                    .try_for_each(|(column, reader)| column.read(reader, more))
            })?;
            (self.left, len) = (self.left - more, len + more);
        }
        let mut by_position = vec![None; self.schema.headings.len()];
        for (mut column, (position, ..)) in columns.into_iter().zip(&self.needed) {
            guarded(|| column.index(len))?;
            by_position[*position] = Some(column);
        }
        let lines = (self.done.fetch_add(len as u64, Relaxed) + 1..).take(len).collect();
        Ok((len > 0).then(|| Rows { schema: self.schema.clone(), columns: by_position, lines }))
    }
}

impl Rows {
    fn tensor(&self, fill: &Fill, range: std::ops::Range<usize>) -> Result<Tensor> {
        let place = |row: usize, column: usize| {
            format!("row {}, column {:?}", self.lines[row], self.schema.headings[column])
        };
        let missing = || crate::samples::Field::Scalar(crate::Scalar::Missing);
        gather(
            fill,
            range,
            |row, column| self.columns[column].as_ref().map_or_else(missing, |column| column.field(row)),
            place,
        )
    }

    fn decode(mut self) -> Samples {
        let schema = self.schema.clone();
        let mut samples = Samples::decode(self.lines.clone(), |range| {
            schema.selection.values(|fill| self.tensor(fill, range.clone()))
        });
        samples
            .notes
            .extend(samples.has_nan().then(|| "it has nulls or NaN, which the model gets as NaN".into()));
        let kept = |(name, at): &(String, usize)| {
            Some(Kept { name: name.clone(), values: KeptValues::Stored(self.columns[*at].take()?) })
        };
        samples.kept = schema.selection.kept.iter().filter_map(kept).collect();
        samples
    }
}
