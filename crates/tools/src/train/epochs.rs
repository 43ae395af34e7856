//! The training loop: epochs, batches and validation.

use std::path::Path;

use sardonyx_tensor::{Result, Tensor, bail, err};

use super::examples::Examples;
use super::{EVALUATION, Trainer, files, number};

const USUAL_BATCH: usize = 32;

/// The results of one epoch.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Epoch {
    /// The mean training loss. Each row counts with the loss that it had when its batch was run.
    pub loss: f64,
    /// The mean loss on the validation rows, after the epoch.
    pub validation_loss: Option<f64>,
    /// With cross-entropy, the share of the validation rows whose class has the highest logit.
    pub validation_accuracy: Option<f64>,
}

/// The progress of training. It is reported after each batch, and once more after each epoch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Counted from 1.
    pub epoch: usize,
    /// The batches of this epoch that are done.
    pub batch: usize,
    /// The number of batches in this epoch, if that is known.
    pub batches: Option<usize>,
    /// The mean loss of this epoch so far.
    pub loss: f64,
    /// The epoch's result, once it is over and any checkpoint is written.
    pub finished: Option<Epoch>,
}

/// If `watch` returns an error, training stops and that error is returned.
impl Trainer {
    /// Trains on shuffled batches of arrays that each have a row for every example.
    ///
    /// An array goes to the input of its name, and one named `target`, `label` or `y` is the target. If that leaves as
    /// many arrays as are missing, those go in order, with the target last.
    pub fn fit(
        &mut self,
        arrays: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
        watch: impl FnMut(&Progress) -> Result<()>,
    ) -> Result<()> {
        let all = self.arrange(arrays)?;
        let mut order: Vec<usize> = (0..all.rows).collect();
        fastrand::Rng::with_seed(self.options.seed).shuffle(&mut order);
        let (held_out, kept) = order.split_at((self.options.validation * all.rows as f64).ceil() as usize);

        // A model that is fixed at one size cannot take a short last batch.
        let fixed = self.layout.ports[0].ty().0.shape().and_then(|axes| axes.first()?.fixed());
        let size = self.options.batch_size.or(fixed).unwrap_or(USUAL_BATCH).max(1);
        let batches = |rows: &[usize]| -> Vec<Vec<usize>> {
            let whole = rows.chunks(size).filter(|rows| fixed.is_none() || rows.len() == size);
            whole.map(<[usize]>::to_vec).collect()
        };
        if batches(kept).is_empty() || (!held_out.is_empty() && batches(held_out).is_empty()) {
            bail!(Input, "{} rows are too few for a batch to train on and one to hold out", all.rows);
        }
        let picked = |rows: Vec<usize>| all.pick(&rows);
        let shuffled = |seed: u64| {
            let mut order = kept.to_vec();
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
            Ok(batches(&order).into_iter().map(picked))
        };
        self.run_epochs(shuffled, |_, batch| Ok(batch), || batches(held_out).into_iter().map(picked), watch)
    }

    /// Like [`fit`](Self::fit), from an `.npz` or `.safetensors` file, or a CSV table with a row for each example.
    pub fn fit_file(
        &mut self,
        path: impl AsRef<Path>,
        watch: impl FnMut(&Progress) -> Result<()>,
    ) -> Result<()> {
        self.fit(files::read(path.as_ref(), &self.layout, self.options.table)?, watch)
    }

    /// Trains on the batches that `batches` gives for each epoch, as they come.
    pub fn fit_batches<I: IntoIterator<Item = Result<Vec<(String, Tensor)>>>>(
        &mut self,
        mut batches: impl FnMut() -> Result<I>,
        watch: impl FnMut(&Progress) -> Result<()>,
    ) -> Result<()> {
        if self.options.validation > 0.0 || self.options.batch_size.is_some() {
            bail!(Input, "batches that come ready cannot be split or resized; give whole arrays for that");
        }
        self.run_epochs(
            |_| batches().map(I::into_iter),
            |trainer, arrays| trainer.layout.arrange(arrays),
            std::iter::empty,
            watch,
        )
    }

    fn run_epochs<B, I: Iterator<Item = Result<B>>, V: Iterator<Item = Result<Examples>>>(
        &mut self,
        mut batches: impl FnMut(u64) -> Result<I>,
        arrange: impl Fn(&Self, B) -> Result<Examples>,
        held_out: impl Fn() -> V,
        mut watch: impl FnMut(&Progress) -> Result<()>,
    ) -> Result<()> {
        while self.history.len() < self.options.epochs {
            let (epoch, all) = (self.history.len() + 1, batches(self.seed_of_epoch(self.history.len()))?);
            let mut progress =
                Progress { epoch, batch: 0, batches: all.size_hint().1, loss: 0.0, finished: None };
            let mut rows = 0;
            for batch in all {
                let batch = arrange(self, batch?)?;
                rows += batch.rows;
                progress.loss += (self.step_on(&batch)? - progress.loss) * batch.rows as f64 / rows as f64;
                progress.batch += 1;
                watch(&progress)?;
            }
            if rows == 0 {
                return Err(err!(Input, "epoch {epoch} has no batches")
                    .with_hint("give something that can be gone through again"));
            }
            let [validation_loss, validation_accuracy] = self.evaluate(held_out())?;
            progress.finished = Some(Epoch { loss: progress.loss, validation_loss, validation_accuracy });
            self.history.extend(progress.finished);
            self.reseed();
            self.options.checkpoint.clone().iter().try_for_each(|path| self.save_checkpoint(path))?;
            watch(&progress)?;
        }
        Ok(())
    }

    /// The means of the loss and of the accuracy.
    fn evaluate(&mut self, batches: impl Iterator<Item = Result<Examples>>) -> Result<[Option<f64>; 2]> {
        let (mut sums, mut rows) = ([None; 2], 0.0);
        for batch in batches {
            let batch = batch?;
            for (sum, value) in sums.iter_mut().zip(self.run(EVALUATION, &batch)?) {
                *sum.get_or_insert(0.0) += number(&value)? * batch.rows as f64;
            }
            rows += batch.rows as f64;
        }
        Ok(sums.map(|sum| Some(sum? / rows)))
    }

    /// A model with random operators gets new sessions for each epoch, so that a resumed run draws the same numbers.
    fn reseed(&mut self) {
        let draws = |name: &str| {
            ["Random", "Dropout", "Bernoulli", "Multinomial"].iter().any(|start| name.starts_with(start))
        };
        if self.model.ir().graph.all_nodes().any(|node| draws(&node.op_type)) {
            self.graphs.iter_mut().for_each(|(_, session)| *session = None);
        }
    }
}
