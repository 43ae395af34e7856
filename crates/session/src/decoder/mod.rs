//! Step-by-step generation with a KV cache.

mod caches;

use std::fmt;
use std::iter::zip;
use std::sync::Arc;

use sardonyx_tensor::{Result, Tensor, Value, bail, err};

use crate::{AsModel, IntoValue, Outputs, Port, RunOptions, Session, SessionOptions, names};
use caches::{Kind, Slot, pairs_by_name, with_positions_first};

const BRANCH: &str = "use_cache_branch";

/// A model that takes its past keys and values and gives the present ones, made ready to run step by step.
///
/// The keys and values stay in a [`KeyValueCache`], to which a step only appends, where a [`Session`] would copy them
/// all. Any number of threads may use one decoder at once, each with a cache of its own.
///
/// ```no_run
/// use sardonyx::{Decoder, KeyValueCache, Model, Tensor};
///
/// let decoder = Decoder::new(&Model::load("smollm2.onnx")?)?;
/// let mut cache = KeyValueCache::new();
/// decoder.step(&mut cache, [("input_ids", Tensor::new(&[1, 3], vec![1i64, 504, 3575])?)])?;
/// let outputs = decoder.step(&mut cache, [("input_ids", Tensor::new(&[1, 1], vec![282i64])?)])?;
/// let logits = outputs["logits"].view::<f32>()?;
/// assert_eq!(cache.len(), 4);
/// # Ok::<(), sardonyx::Error>(())
/// ```
pub struct Decoder {
    session: Session,
    slots: Arc<[Slot]>,
    inputs: Vec<Port>,
    outputs: Arc<[Port]>,
    /// For each output of the session, the slot that it goes to.
    destinations: Vec<Option<usize>>,
}

/// The KV cache of a [`Decoder`], for one batch of sequences.
///
/// The cache is append-only, and clones share it: the first to append writes in place, and each other one copies it
/// once. Keep a clone to return to, or make one for each continuation of a prompt.
#[derive(Clone, Default)]
pub struct KeyValueCache {
    /// The slots of the decoder that filled this cache.
    slots: Option<Arc<[Slot]>>,
    tensors: Vec<Tensor>,
    len: usize,
}

impl Decoder {
    /// Pairs each input that has `past` in its name with the output that has `present` in its place.
    pub fn new(model: &impl AsModel) -> Result<Self> {
        Self::with_options(model, &SessionOptions::new())
    }

    /// Like [`new`](Self::new), with a choice of threads and custom operators.
    pub fn with_options(model: &impl AsModel, options: &SessionOptions) -> Result<Self> {
        Self::with_pairs(model, options, pairs_by_name(model.model_data())?)
    }

    /// Pairs each cache input with the output that feeds it in the next step.
    ///
    /// A cache starts with no positions. One without a sequence axis, such as a recurrent state, starts as zeros.
    pub fn with_pairs(
        model: &impl AsModel,
        options: &SessionOptions,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        let pairs: Vec<_> = pairs.into_iter().map(|(input, output)| (input.into(), output.into())).collect();
        let (model, slots) = with_positions_first(model.model_data(), &pairs)?;
        let mut options = options.clone();
        if let Some(names) = &mut options.engine.outputs {
            names.extend(slots.iter().map(|slot| slot.output.clone()));
        }
        let session = Session::with_options(&model, &options)?;
        let destination = |port: &Port| slots.iter().position(|slot| slot.output == port.name());
        let is_callers = |port: &&Port| slots.iter().all(|slot| slot.input != port.name());
        Ok(Self {
            inputs: session.inputs().iter().filter(is_callers).cloned().collect(),
            outputs: session.outputs().iter().filter(|port| destination(port).is_none()).cloned().collect(),
            destinations: session.outputs().iter().map(destination).collect(),
            slots: slots.into(),
            session,
        })
    }

    /// The inputs that a step needs, which are all but the cache. It may leave out `use_cache_branch`.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What a step gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// As [`Session::warnings`].
    pub fn warnings(&self) -> &[String] {
        self.session.warnings()
    }

    /// Runs the model on some more positions, and adds them to the cache. If it fails, the cache is as it was.
    pub fn step(
        &self,
        cache: &mut KeyValueCache,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
    ) -> Result<Outputs> {
        self.step_with(cache, inputs, &RunOptions::new())
    }

    /// Like [`step`](Self::step), with a time limit or a way to cancel.
    pub fn step_with(
        &self,
        cache: &mut KeyValueCache,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let (ports, mut own) = (self.inputs.iter().chain(self.session.optional_inputs()), Vec::new());
        for (name, value) in inputs {
            let port = ports.clone().find(|port| port.name() == name.as_ref());
            let unknown =
                || names::unknown_input(name.as_ref(), &self.inputs, self.session.optional_inputs());
            own.push((port.ok_or_else(unknown)?, value.into_value()?));
        }
        self.choose_branch(cache, &mut own)?;
        let has_input = own.iter().all(|(_, value)| value.as_tensor().is_ok_and(|tensor| !tensor.is_empty()));
        let own: Vec<(&Port, &Value)> = own.iter().map(|(port, value)| (*port, value)).collect();
        let mut tensors = match &cache.slots {
            Some(slots) if Arc::ptr_eq(slots, &self.slots) => cache.tensors.clone(),
            Some(_) => bail!(Input, "the cache was filled by another decoder"),
            None => self.slots.iter().map(|slot| slot.blank(&own)).collect::<Result<_>>()?,
        };
        for (slot, past) in zip(&*self.slots, &mut tensors) {
            if slot.kind == Kind::SelfAttention && !past.is_append_only() {
                *past = past.appended(&[], past.shape())?;
            }
        }
        let pasts = zip(&*self.slots, &tensors).map(|(slot, past)| (slot.input.as_str(), Value::from(past)));
        let all = own.iter().map(|(port, value)| (port.name(), Value::clone(value))).chain(pasts);

        let (results, mut outputs, mut len) = (self.session.run_with(all, options)?, Vec::new(), 0);
        for (value, destination) in results.into_values().into_iter().zip(&self.destinations) {
            let Some(index) = *destination else {
                // A view of the cache would keep all of it alive.
                let view = value.as_tensor().ok().filter(|tensor| tensor.is_append_only());
                outputs.push(view.map(Tensor::copied).transpose()?.map_or(value, Value::from));
                continue;
            };
            let slot = &self.slots[index];
            tensors[index] = slot.next(&tensors[index], value.into_tensor()?, has_input)?;
            if slot.kind == Kind::SelfAttention {
                len = len.max(tensors[index].shape().first().copied().unwrap_or(0));
            }
        }
        *cache = KeyValueCache { slots: Some(self.slots.clone()), tensors, len };
        Ok(Outputs::new(self.outputs.clone(), outputs))
    }

    /// Supplies the input with which a merged export chooses between its first step and its later ones.
    fn choose_branch<'a>(&'a self, cache: &KeyValueCache, given: &mut Vec<(&'a Port, Value)>) -> Result<()> {
        let Some(port) = self.inputs.iter().find(|port| port.name() == BRANCH) else { return Ok(()) };
        let is_later = cache.slots.is_some();
        let Some((_, choice)) = given.iter().find(|(port, _)| port.name() == BRANCH) else {
            let shape = vec![1; port.shape().map_or(1, |shape| shape.len())];
            given.push((port, Tensor::new(&shape, vec![is_later])?.into()));
            return Ok(());
        };
        let skips_encoder = !is_later
            && self.slots.iter().any(|slot| slot.kind == Kind::CrossAttention)
            && choice.as_tensor()?.as_slice::<bool>().is_ok_and(|choice| choice.contains(&true));
        if skips_encoder {
            return Err(err!(
                Input,
                "{BRANCH:?} is true in the first step, when the cache has nothing of the encoder's"
            )
            .with_hint("leave that input out, and the decoder sets it"));
        }
        Ok(())
    }
}

impl KeyValueCache {
    /// An empty cache. Its first step decides its batch size.
    pub fn new() -> Self {
        Self::default()
    }

    /// The positions that it holds, not counting an encoder's.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no positions.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for KeyValueCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyValueCache").field("len", &self.len).finish_non_exhaustive()
    }
}
