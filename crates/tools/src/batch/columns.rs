//! Turns a run's outputs into columns with a row for each sample.

use itertools::Itertools;
use sardonyx_data::results::Output;
use sardonyx_data::{batch, flatten, like_maps};
use sardonyx_graph::{Axis, ValueInfo};
use sardonyx_tensor::{DType, Result, Tensor, Value, bail, err};

use super::{BatchJob, BatchOptions, Pooling};
use crate::ranking::{Class, Labels, Ranking};

/// What a run's outputs stand for.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// The first axis of each counts samples.
    Rows,
    /// One sample, which went in as a batch of one. An output may or may not have a batch axis.
    OneRow,
    /// One sample, without a batch axis.
    Whole,
}

pub(super) struct Presenter<'a> {
    options: &'a BatchOptions,
    labels: Labels,
    /// The outputs that are known to start with the batch axis.
    batched: Vec<&'a str>,
    /// The outputs that have a dynamic axis of their own, if samples can differ in size.
    ragged: Vec<&'a str>,
}

impl<'a> Presenter<'a> {
    pub fn new(job: &'a BatchJob, outputs: &'a [crate::Port]) -> Self {
        let (options, inputs) = (&job.options, job.inputs.unfilled());
        let batch_names = inputs.iter().filter_map(|input| input.axes().first()?.name()).collect_vec();
        let is_batch = |axis: &Axis| {
            axis.fixed() == Some(1)
                || axis
                    .name()
                    .map_or(axis.fixed().is_none() && job.has_rows(), |name| batch_names.contains(&name))
        };
        // Exporters often leave an output's axes open, although they follow from the weights.
        let described = || job.inputs.model.described().graph.outputs.iter();
        let inferred =
            |name: &str| described().find(|output| output.name == name).map_or(&[][..], ValueInfo::axes);
        let (mut batched, mut ragged) = (Vec::new(), Vec::new());
        let can_vary = !job.has_rows() || job.tokenizer.is_some() || job.may_have_lists();
        for port in outputs {
            let axes = port.ty().0.shape().unwrap_or_default();
            let has_batch = options.row_by_row
                || axes.first().is_some_and(is_batch)
                || inferred(port.name()).first().is_some_and(is_batch);
            let varies =
                |axes: &[Axis]| axes.iter().skip(has_batch.into()).any(|axis| axis.fixed().is_none());
            batched.extend(has_batch.then_some(port.name()));
            ragged.extend((can_vary && varies(axes) && varies(inferred(port.name()))).then_some(port.name()));
        }
        Self {
            options,
            labels: Labels::new(options.labels.clone(), job.inputs.labels_file(), job.inputs.table),
            batched,
            ragged,
        }
    }

    pub fn present(&self, outputs: Vec<(String, Value)>, shape: Shape) -> Result<Vec<Output>> {
        let mut outputs: Vec<_> = outputs
            .into_iter()
            .map(|(name, value)| self.by_rows(name, value, shape))
            .flatten_ok()
            .try_collect()?;
        let mut pooled = Vec::new();
        if let Some(pooling) = self.options.pool {
            for (name, value) in outputs.iter_mut().filter(|(_, value)| {
                value.as_tensor().is_ok_and(|tensor| tensor.rank() == 3 && tensor.dtype().is_float())
            }) {
                *value = pool(value.as_tensor()?, pooling)?.into();
                pooled.push(name.clone());
            }
            if pooled.is_empty() {
                return Err(
                    err!(Input, "no output has a vector for each token").with_hint("leave out --pool")
                );
            }
        }
        let top = self.options.top.or(self.options.labels.as_ref().map(|_| Ranking::USUAL_TOP));
        let values = || outputs.iter().map(|(name, value)| (name.as_str(), value));
        let is_scores =
            |(_, value): &(&str, &Value)| value.as_tensor().map_or(true, |tensor| tensor.rank() > 1);
        let ranking =
            top.map(|top| Ranking::new(values().filter(is_scores), top, &self.labels)).transpose()?;
        let mut columns = Vec::new();
        for (name, value) in values() {
            let is_ragged = self.ragged.contains(&name) && !pooled.iter().any(|own| own == name);
            let tensors = match ranking.as_ref().filter(|ranking| ranking.output == name) {
                Some(ranking) => best_classes(ranking)?,
                None => flatten(&[(name, value)])?,
            };
            columns.extend(tensors.into_iter().map(|(name, tensor)| Output {
                name,
                is_ragged: is_ragged && tensor.rank() > 1,
                tensor,
            }));
        }
        Ok(columns)
    }

    /// An output as tensors whose first axis counts samples, or as a classifier's map for each.
    fn by_rows(&self, name: String, value: Value, shape: Shape) -> Result<Vec<(String, Value)>> {
        let are_maps = matches!(&value, Value::Sequence(items) if like_maps(items.items()).is_some());
        let is_one_row = batch::row_count(&value) == Some(1)
            && (are_maps || value.as_tensor().is_ok() && self.batched.contains(&&*name));
        match shape {
            Shape::Rows if are_maps || value.as_tensor().is_ok() => Ok(vec![(name, value)]),
            Shape::Rows => bail!(Unsupported, "output {name:?} is {}, which has no rows", value.describe()),
            Shape::OneRow if is_one_row => Ok(vec![(name, value)]),
            Shape::OneRow | Shape::Whole => {
                let as_row = |(name, tensor): (String, Tensor)| {
                    Ok((name, tensor.reshape(&[&[1], tensor.shape()].concat())?.into()))
                };
                flatten(&[(&name, &value)])?.into_iter().map(as_row).collect()
            }
        }
    }
}

fn pool(tokens: &Tensor, pooling: Pooling) -> Result<Tensor> {
    let (&[rows, len @ (1..), width], wide) = (tokens.shape(), tokens.cast(DType::F64)?) else {
        bail!(Input, "there are no tokens to pool")
    };
    let taken = match pooling {
        Pooling::Mean => 0..len,
        Pooling::First => 0..1,
        Pooling::Last => len - 1..len,
    };
    let values = wide.as_slice::<f64>()?;
    let mean = |(row, column)| {
        taken.clone().map(|token| values[(row * len + token) * width + column]).sum::<f64>()
            / taken.len() as f64
    };
    Tensor::new(&[rows, width], (0..rows).cartesian_product(0..width).map(mean).collect())?
        .cast(tokens.dtype())
}

/// The columns `class_1`, `label_1`, `score_1`, `probability_1`, `class_2` and so on.
fn best_classes(ranking: &Ranking) -> Result<Vec<(String, Tensor)>> {
    let (mut columns, shape) = (Vec::new(), &ranking.shape);
    for rank in 0..ranking.rows.first().map_or(0, Vec::len) {
        let classes = || ranking.rows.iter().map(move |row| &row[rank]);
        let mut add = |name: &str, tensor| columns.push((format!("{name}_{}", rank + 1), tensor));
        add("class", Tensor::new(shape, classes().map(|class| class.index as i64).collect())?);
        if let Some(labels) = classes().map(|class| ranking.label(class).map(str::to_owned)).collect() {
            add("label", Tensor::from_strings(shape, labels)?);
        }
        add("score", Tensor::new(shape, classes().map(|class| class.score as f32).collect())?);
        let probability =
            |(class, &is_one): (&Class, &bool)| if is_one { class.score } else { class.softmax } as f32;
        add(
            "probability",
            Tensor::new(shape, classes().zip(&ranking.are_probabilities).map(probability).collect())?,
        );
    }
    Ok(columns)
}
