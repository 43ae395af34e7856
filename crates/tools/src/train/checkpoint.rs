//! The state of training between two epochs, as a safetensors file.

use std::collections::HashMap;
use std::path::Path;

use sardonyx_data::{self as data, Contents, Reading};
use sardonyx_tensor::{Result, Tensor, Value, bail, err};

use super::{Epoch, Trainer};

const FORMAT: i64 = 1;

pub fn check_destination(path: &Path) -> Result<()> {
    if path.extension().is_none_or(|extension| extension != "safetensors") {
        bail!(Input, "the name of the checkpoint {} must end in .safetensors", path.display());
    }
    data::check_destination(path, 2)
}

impl Trainer {
    /// The settings that a resumed run must share with the original. NaN stands for one that is not set.
    fn settings(&self) -> Tensor {
        let options = &self.options;
        let momentum =
            if let super::Optimizer::Sgd { momentum } = options.optimizer { momentum } else { f64::NAN };
        let (batch, seed) =
            (options.batch_size.map_or(f64::NAN, |rows| rows as f64), f64::from_bits(options.seed));
        Tensor::vector(vec![
            options.learning_rate,
            options.weight_decay,
            momentum,
            batch,
            options.validation,
            seed,
        ])
    }

    fn named_state(&mut self) -> impl Iterator<Item = (String, &mut Tensor)> {
        self.parameters.iter_mut().flat_map(|parameter| {
            let tensors = [&mut parameter.value].into_iter().chain(&mut parameter.moments);
            let name = &parameter.name;
            ["weight", "mean", "square"].map(|kind| format!("{kind}/{name}")).into_iter().zip(tensors)
        })
    }

    pub(super) fn save_checkpoint(&mut self, path: &Path) -> Result<()> {
        let row = |epoch: &Epoch| {
            [Some(epoch.loss), epoch.validation_loss, epoch.validation_accuracy]
                .map(|x| x.unwrap_or(f64::NAN))
        };
        let history = Tensor::new(&[self.history.len(), 3], self.history.iter().flat_map(row).collect())?;
        let own = [
            ("format", Tensor::scalar(FORMAT)),
            ("settings", self.settings()),
            ("steps", Tensor::scalar(self.steps)),
            ("history", history),
        ];
        let mut entries: Vec<(String, Value)> =
            own.into_iter().map(|(name, tensor)| (name.into(), tensor.into())).collect();
        entries.extend(self.named_state().map(|(name, tensor)| (name, tensor.clone().into())));
        let entries: Vec<_> = entries.iter().map(|(name, value)| (name.as_str(), value)).collect();
        data::write_weights(path, &entries, self.model.ir())
    }

    pub(super) fn load_checkpoint(&mut self, path: &Path) -> Result<()> {
        let Contents::Named(entries) = Reading::default().file(path)? else {
            bail!(Format, "it is no checkpoint")
        };
        let mut entries: HashMap<String, Value> = entries.into_iter().collect();
        let mut take = |name: &str| {
            let missing = || err!(Input, "it has no {name:?}, so it is not from this training");
            entries.remove(name).ok_or_else(missing)?.into_tensor()
        };
        if take("format")? != Tensor::scalar(FORMAT) {
            bail!(Unsupported, "it is from a newer release; update sardonyx");
        }
        if take("settings")? != self.settings() {
            bail!(Input, "it has another optimiser, learning rate, weight decay, batch size, split or seed");
        }
        self.steps = take("steps")?.as_slice::<u64>()?.first().copied().unwrap_or(0);
        let epoch = |&[loss, validation_loss, accuracy]: &[f64; 3]| {
            let [validation_loss, validation_accuracy] =
                [validation_loss, accuracy].map(|x| (!x.is_nan()).then_some(x));
            Epoch { loss, validation_loss, validation_accuracy }
        };
        self.history = take("history")?.as_slice::<f64>()?.as_chunks().0.iter().map(epoch).collect();
        for (name, own) in self.named_state() {
            let saved = take(&name)?;
            let [found, wanted] =
                [&saved, own].map(|tensor| format!("{}{:?}", tensor.dtype(), tensor.shape()));
            if found != wanted {
                bail!(Input, "its {name:?} is {found}, not {wanted}");
            }
            *own = saved;
        }
        self.parameters.iter_mut().for_each(|parameter| parameter.other = parameter.value.clone());
        let unused = entries.into_keys().min();
        unused.map_or(Ok(()), |name| Err(err!(Input, "it has {name:?}, which is not being trained")))
    }
}
