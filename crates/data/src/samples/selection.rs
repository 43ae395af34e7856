//! Which columns of a table fill which inputs, and which are carried over to the results.

use itertools::Itertools;
use sardonyx_graph::wording::{counted, its, suggest};
use sardonyx_graph::{Axis, ShowDims, TensorType, ValueInfo};
use sardonyx_tensor::{DType, Error, Result, Tensor, bail, err};

use super::{Feed, Filled};
use crate::Reading;
use crate::table::{sample_len, takes_one_column};

/// The columns that a caller has named, by heading or by number from 1.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    /// Those to copy to the results.
    pub kept: Vec<String>,
    /// Those that fill the inputs, in order. If there are none, the headings decide.
    pub chosen: Vec<String>,
}

impl Columns {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.kept.iter().chain(&self.chosen).map(String::as_str)
    }
}

/// An input, and the columns that fill it.
#[derive(Clone)]
pub(crate) struct Fill {
    pub name: String,
    pub declared: TensorType,
    pub columns: Vec<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub fills: Vec<Fill>,
    pub kept: Vec<(String, usize)>,
    /// Whether the columns fill one input in their order, whatever their headings.
    is_matrix: bool,
    /// The headings of those columns, unless the caller has chosen them.
    ordered_headings: Vec<String>,
}

impl Fill {
    fn new(input: Option<&ValueInfo>, columns: Vec<usize>) -> Self {
        let declared = input.and_then(|input| input.ty.as_ref()?.as_tensor()).cloned();
        let declared = declared.unwrap_or(TensorType { dtype: None, shape: None });
        Self { name: input.map_or(String::new(), |input| input.name.clone()), declared, columns }
    }

    pub fn dtype(&self) -> DType {
        self.declared.dtype.unwrap_or(DType::F32)
    }

    /// Gives each row the shape of one sample, where that is clear. The session refuses any other.
    fn shape(&self, rows: Tensor) -> Result<Tensor> {
        let (Some([_, sample @ ..]), [count, own @ ..]) = (self.declared.shape.as_deref(), rows.shape())
        else {
            return Ok(rows);
        };
        let fixed = sample.iter().map(Axis::fixed).collect::<Option<Vec<_>>>();
        let shape =
            fixed.filter(|_| own.len() <= 1 && sample_len(&self.declared) == Some(own.iter().product()));
        let shape = shape.unwrap_or_else(|| [&vec![1; sample.len().saturating_sub(own.len())], own].concat());
        rows.reshape(&[&[*count], &shape[..]].concat())
    }
}

impl Selection {
    /// Fills each input from the column that is headed with its name.
    pub fn named(
        named: Vec<(usize, &ValueInfo)>,
        headings: &[String],
        reading: &mut Reading,
    ) -> Result<Self> {
        if let Some(name) = named.iter().map(|(_, input)| &input.name).duplicates().next() {
            bail!(Format, "two columns are headed {name:?}");
        }
        let kept = kept_columns(headings, reading)?;
        let is_used =
            |column| named.iter().any(|own| own.0 == column) || kept.iter().any(|own| own.1 == column);
        let unused =
            headings.iter().enumerate().filter(|&(column, heading)| !heading.is_empty() && !is_used(column));
        let unused = unused.map(|(_, heading)| format!("{heading:?}")).join(", ");
        if !unused.is_empty() {
            reading.notes.push(format!("these columns name no input, and were left out: {unused}"));
        }
        let fills = named.into_iter().map(|(column, input)| Fill::new(Some(input), vec![column])).collect();
        Ok(Self { fills, kept, ..Self::default() })
    }

    /// Fills the next input from the chosen columns, or else from `columns` without those that are kept. As many chosen
    /// columns as there are inputs fill one each.
    pub fn in_order(mut columns: Vec<usize>, headings: &[String], reading: &mut Reading) -> Result<Self> {
        let (kept, chosen) = (kept_columns(headings, reading)?, &reading.columns.chosen);
        if !chosen.is_empty() {
            columns = chosen.iter().map(|name| position(name, headings)).collect::<Result<_>>()?;
            if columns.len() > 1 && columns.len() == reading.targets.len() {
                let fills = reading
                    .targets
                    .iter()
                    .zip(columns)
                    .map(|(input, column)| Fill::new(Some(input), vec![column]));
                return Ok(Self { fills: fills.collect(), kept, ..Self::default() });
            }
        } else {
            // A kept column is a feature too only if the input needs every column.
            if reading.target_tensor().and_then(sample_len) != Some(columns.len()) {
                columns.retain(|&column| kept.iter().all(|own| own.1 != column));
            }
            if let ([only], false) = (&columns[..], kept.is_empty())
                && !headings[*only].is_empty()
            {
                let heading = headings[*only].to_lowercase();
                if ["id", "key", "index"]
                    .iter()
                    .any(|word| heading.rsplit(['_', ' ', '-']).next() == Some(word))
                {
                    return Err(doubtful_column(&headings[*only]));
                }
                reading.notes.push(format!("the model gets the column {:?}", headings[*only]));
            }
            if let [first, .., last] = columns[..]
                && !headings[first].is_empty()
            {
                let (first, last) = (&headings[first], &headings[last]);
                reading
                    .notes
                    .push(format!("its columns are taken in the file's order, from {first:?} to {last:?}"));
            }
        }
        let ordered = columns.iter().map(|&column| headings[column].to_lowercase());
        let ordered_headings =
            ordered.filter(|heading| reading.columns.chosen.is_empty() && !heading.is_empty()).collect();
        if columns.is_empty() {
            return Err(err!(Input, "no column is left for the model")
                .with_hint("name the model's columns with --column"));
        }
        Ok(Self {
            fills: vec![Fill::new(reading.target(), columns)],
            kept,
            is_matrix: true,
            ordered_headings,
        })
    }

    /// The selection for a format whose columns always have names, and may hold lists. `index` has the columns that
    /// only label the rows.
    pub fn by_headings(headings: &[String], index: &[String], reading: &mut Reading) -> Result<Self> {
        let named = headings
            .iter()
            .enumerate()
            .filter_map(|(column, heading)| Some((column, reading.input_headed(heading)?)));
        let named = named.collect_vec();
        // Among the features of a matrix, one may have the matrix's own name.
        let is_whole_row = reading
            .target_tensor()
            .is_some_and(|to| !takes_one_column(to) && sample_len(to) == Some(headings.len()));
        match named.is_empty()
            || !reading.columns.chosen.is_empty()
            || is_whole_row && reading.targets.len() == 1
        {
            true => Self::in_order(
                (0..headings.len()).filter(|&at| !index.contains(&headings[at])).collect(),
                headings,
                reading,
            ),
            false => Self::named(named, headings, reading),
        }
    }

    pub fn matrix(&self) -> Option<&Fill> {
        self.fills.first().filter(|_| self.is_matrix)
    }

    pub fn filled(&self) -> Filled {
        Filled {
            inputs: self.fills.iter().map(|fill| fill.name.clone()).collect(),
            ordered_headings: self.ordered_headings.clone(),
        }
    }

    /// Whether a row of single values is one sample. If not, the whole table may be one, or else this is an error.
    pub fn takes_rows(&self, reading: &Reading) -> Result<bool> {
        let Some(Fill { name, declared, columns }) = self.matrix() else { return Ok(true) };
        let Some(axes) = declared.shape.as_deref() else { return Ok(true) };
        let len = sample_len(declared);
        if !axes.is_empty() && len == Some(columns.len()) || axes.len() == 2 && len.is_none() {
            return Ok(true);
        }
        if axes.len() != 2
            && declared.dtype != Some(DType::String)
            && reading.columns.names().next().is_none()
        {
            return Ok(false);
        }
        let error = err!(
            Input,
            "a row has {}, but input {name:?} has shape {}",
            counted(columns.len(), "value"),
            ShowDims(axes)
        );
        Err(match len {
            Some(len) if len < columns.len() => {
                error.with_hint("name the model's columns with --column, or the others with --keep")
            }
            Some(_) if !self.kept.is_empty() => {
                error.with_hint("if a kept column is a feature too, name the model's columns with --column")
            }
            _ => error,
        })
    }

    /// Each input, from a tensor that has a row for each sample.
    pub fn values(&self, rows: impl Fn(&Fill) -> Result<Tensor>) -> Result<Feed> {
        self.fills.iter().map(|fill| Ok((fill.name.clone(), fill.shape(rows(fill)?)?))).collect()
    }
}

/// For the one column that is not kept, if the kept one was more likely meant for the model too.
pub(crate) fn doubtful_column(heading: &str) -> Error {
    err!(Input, "the only column that is not kept is {heading:?}, which may not be meant for the model")
        .with_hint("name the model's column with --column")
}

fn kept_columns(headings: &[String], reading: &Reading) -> Result<Vec<(String, usize)>> {
    let columns = reading.columns.kept.iter().map(|name| position(name, headings));
    let name = |column: usize| {
        if headings[column].is_empty() { format!("column_{}", column + 1) } else { headings[column].clone() }
    };
    columns.process_results(|columns| columns.unique().map(|column| (name(column), column)).collect())
}

fn position(name: &str, headings: &[String]) -> Result<usize> {
    let all = |is_match: &dyn Fn(&str) -> bool| {
        headings.iter().positions(|heading| is_match(heading)).collect_vec()
    };
    let found = Some(all(&|heading| heading == name)).filter(|found| !found.is_empty());
    let by_number = name.parse::<usize>().ok().filter(|number| (1..=headings.len()).contains(number));
    match (&found.unwrap_or_else(|| all(&|heading| heading.eq_ignore_ascii_case(name)))[..], by_number) {
        (&[column], _) => Ok(column),
        ([], Some(number)) => Ok(number - 1),
        ([], None) if headings.iter().all(String::is_empty) => {
            Err(err!(Input, "it has no header, and so no column {name:?}")
                .with_hint("name a column by its number, from 1"))
        }
        ([], None) => {
            let quoted = headings.iter().map(|heading| format!("{heading:?}")).collect_vec();
            let error = err!(Input, "it has no column {name:?}").with_detail(its("columns", &quoted));
            Err(suggest(error, name, headings.iter().map(String::as_str)))
        }
        _ => Err(err!(Input, "two columns are headed {name:?}").with_hint("name one by its number, from 1")),
    }
}
