//! Forms batches of a chunk's samples, and runs them.

use std::ops::Range;

use itertools::Itertools;
use sardonyx_data::{Feed, batch};
use sardonyx_tensor::{ErrorKind, Result, Tensor, Value, err};

use super::{ROW_BY_ROW, Work, Worker};
use crate::batch::columns::Shape;
use crate::batch::splitting::Splitting;

impl Worker<'_, '_> {
    fn run(&self, inputs: impl IntoIterator<Item = (String, Value)>) -> Result<Vec<(String, Value)>> {
        let shared = self.job.inputs.iter().map(|(name, value)| (name.to_owned(), value.clone()));
        Ok(self.plan.session.run_with(shared.chain(inputs), &self.limits)?.into_iter().collect())
    }

    /// Runs inputs that are one sample, and have no batch axis.
    pub(super) fn run_whole(
        &self,
        work: &mut Work,
        position: usize,
        inputs: Vec<(String, Value)>,
    ) -> Result<()> {
        match self.run(inputs) {
            Ok(outputs) => {
                work.results.push((vec![position], self.presenter.present(outputs, Shape::Whole)?))
            }
            Err(error) => work.faults.push((position, self.locate(work, position, error))),
        }
        Ok(())
    }

    /// Joins the parts of like shapes, and runs them in batches.
    pub(super) fn run_parts(&self, work: &mut Work) -> Result<()> {
        let row_shapes = |(_, feed): &(Range<usize>, Feed)| {
            feed.iter().map(|(name, tensor)| (name.clone(), tensor.shape()[1..].to_vec())).collect_vec()
        };
        let groups = std::mem::take(&mut work.samples.parts).into_iter().into_group_map_by(row_shapes);
        let each_alone = work.has_many_files || self.job.tokenizer.is_some();
        if let Splitting::Never(why) = &self.plan.splitting {
            let is_lone_row = work.samples.lines.len() == 1 && self.job.files.len() > 1;
            if why.is_certain && (is_lone_row || each_alone && work.names_rows)
                || groups.len() > 1 && !each_alone
            {
                let error =
                    err!(Input, "{}, so the results depend on which samples run together", why.reason);
                return Err(
                    error.with_hint(format!("put the samples in one array or table; or, {ROW_BY_ROW}"))
                );
            }
        }
        for parts in groups.into_values().sorted_by_key(|parts| parts[0].0.start) {
            let positions = parts.iter().flat_map(|(range, _)| range.clone()).collect_vec();
            let join = |(index, (name, _)): (usize, &(String, Tensor))| {
                Ok((
                    name.clone(),
                    batch::join(&parts.iter().map(|(_, feed)| feed[index].1.clone()).collect_vec())?,
                ))
            };
            let feed: Feed = parts[0].1.iter().enumerate().map(join).collect::<Result<_>>()?;
            let is_never = matches!(self.plan.splitting, Splitting::Never(_));
            let size = if is_never && each_alone { 1 } else { self.plan.splitting.batch_size(&feed) };
            for start in (0..positions.len()).step_by(size) {
                self.run_batch(
                    work,
                    &feed,
                    &positions,
                    start..positions.len().min(start.saturating_add(size)),
                )?;
            }
        }
        Ok(())
    }

    /// Runs some rows of a feed. If that fails, it runs each half, until the bad samples are found.
    fn run_batch(&self, work: &mut Work, feed: &Feed, positions: &[usize], rows: Range<usize>) -> Result<()> {
        let first = positions[rows.start];
        if !self.job.options.skip_errors && work.faults.iter().any(|(earlier, _)| *earlier < first) {
            return Ok(());
        }
        let padded = if let Splitting::Fixed(size) = self.plan.splitting { size } else { rows.len() };
        let own = |(name, tensor): &(String, Tensor)| {
            let padding =
                std::iter::repeat_n(batch::rows(tensor, rows.start..rows.start + 1)?, padded - rows.len());
            let parts = std::iter::once(batch::rows(tensor, rows.clone())?).chain(padding);
            Ok((name.clone(), batch::join(&parts.collect_vec())?.into()))
        };
        let (outcome, count) = (self.run(feed.iter().map(own).collect::<Result<Vec<_>>>()?), rows.len());
        let all_have = |outputs: &[(String, Value)], rows| {
            outputs.iter().all(|(_, value)| batch::row_count(value) == Some(rows))
        };
        match (outcome, &self.plan.splitting) {
            (Err(error), _) if self.stop.is_cancelled() => return Err(error),
            (Ok(outputs), Splitting::Never(_) | Splitting::Fixed(1)) if count == 1 => {
                work.results.push((vec![first], self.presenter.present(outputs, Shape::OneRow)?));
            }
            (Ok(outputs), _) if all_have(&outputs, padded) => {
                let outputs = outputs
                    .into_iter()
                    .map(|(name, value)| Ok((name, batch::rows_of_value(&value, 0..count)?)));
                work.results.push((
                    positions[rows].to_vec(),
                    self.presenter.present(outputs.collect::<Result<_>>()?, Shape::Rows)?,
                ));
            }
            (Ok(outputs), Splitting::Never(_)) if work.samples.kept.is_empty() => {
                work.names_rows = false;
                work.results.push((vec![first], self.presenter.present(outputs, Shape::Whole)?));
            }
            (Ok(_), _) => {
                let error = err!(Input, "the model does not give one result for each of its {count} rows");
                return Err(error.at(self.path(work, first).display()).with_hint(ROW_BY_ROW));
            }
            (Err(error), Splitting::Never(why)) if count > 1 || error.kind() == ErrorKind::Input => {
                let error =
                    error.with_detail(format!("the rows are not split or padded, because {}", why.reason));
                work.faults.push((first, error.at(self.path(work, first).display())));
            }
            (Err(error), _) if count == 1 => work.faults.push((first, self.locate(work, first, error))),
            (Err(_), _) => {
                let middle = rows.start + count / 2;
                self.run_batch(work, feed, positions, rows.start..middle)?;
                self.run_batch(work, feed, positions, middle..rows.end)?;
            }
        }
        Ok(())
    }
}
