//! Running a plan.

use std::sync::atomic::Ordering;
use std::time::Instant;

use sardonyx_tensor::Value;
use smallvec::SmallVec;

use crate::StepProfile;
use crate::buffer_pool::{Pool, StepMemory};
use crate::plan::{Place, Plan, Step};
use crate::prelude::*;

/// The working memory that concurrent runs left is freed once this many later runs have done without it.
const MAX_SPARE_RUNS: u64 = 128;

/// The working memory of one run, which a later run reuses.
pub struct State {
    slots: Vec<Option<Value>>,
    sizings: Vec<CachedSizing>,
    pool: Pool,
    /// The number of the plan's run that last used this.
    last_run: u64,
}

/// A step's last output shapes, with the input shapes and contents that they were inferred from.
#[derive(Default)]
struct CachedSizing {
    sizing: Option<InferredOutputs>,
    /// The rank and then the sizes of each input.
    shapes: Vec<usize>,
    contents: Vec<(usize, Tensor)>,
}

impl CachedSizing {
    #[inline]
    fn holds_for(&self, inputs: &[Option<&Value>]) -> bool {
        let mut shapes = self.shapes.iter();
        let same_shape = |value: &&Value| match value {
            Value::Tensor(tensor) => {
                shapes.next() == Some(&tensor.rank())
                    && tensor.shape().iter().all(|size| shapes.next() == Some(size))
            }
            _ => false,
        };
        let same_contents =
            |(input, old): &(usize, Tensor)| matches!(inputs[*input], Some(Value::Tensor(new)) if new == old);
        inputs.iter().flatten().all(same_shape) && self.contents.iter().all(same_contents)
    }

    #[inline]
    fn get(&mut self, step: &Step, inputs: &[Option<&Value>]) -> Result<&InferredOutputs> {
        if !self.holds_for(inputs) {
            self.sizing = None;
        }
        match &mut self.sizing {
            Some(sizing) => Ok(sizing),
            stale => {
                let sizing = InferredOutputs::of(&*step.op, inputs)?;
                let tensor = |input: usize| inputs.get(input).copied().flatten()?.as_tensor().ok();
                self.shapes.clear();
                for shape in (0..inputs.len()).filter_map(tensor).map(Tensor::shape) {
                    self.shapes.push(shape.len());
                    self.shapes.extend_from_slice(shape);
                }
                self.contents.clear();
                for &input in &sizing.contents_read {
                    if let Some(tensor) =
                        tensor(input).filter(|_| !matches!(step.inputs[input], Place::Constant(_)))
                    {
                        self.contents.push((input, tensor.copied()?));
                    }
                }
                Ok(stale.insert(sizing))
            }
        }
    }
}

impl Plan {
    /// Computes the outputs at the `chosen` positions, or all of them. It may take inputs that nothing else shares,
    /// but not before it has checked its assumptions.
    pub fn run(
        &self,
        inputs: &mut [Value],
        chosen: Option<&[usize]>,
        cancellation: &Cancellation,
        profile: Option<&mut Vec<StepProfile>>,
    ) -> Result<Vec<Value>> {
        let mut state = self.idle.take().unwrap_or_else(|| {
            Box::new(State {
                slots: vec![None; self.slot_count],
                sizings: self.steps.iter().map(|_| CachedSizing::default()).collect(),
                pool: Pool::default(),
                last_run: 0,
            })
        });
        // A failed run drops its state, which frees whatever the slots still hold.
        let chosen: Option<Vec<_>> =
            chosen.map(|chosen| chosen.iter().map(|&output| self.outputs[output]).collect());
        let needed =
            chosen.as_ref().filter(|chosen| **chosen != self.outputs).map(|chosen| self.steps_for(chosen));
        self.run_steps(&mut state, inputs, needed.as_deref(), cancellation, profile)?;
        let outputs = self.take_outputs(&mut state, inputs, chosen.as_deref().unwrap_or(&self.outputs))?;
        state.pool.end_run();
        let run = self.runs.fetch_add(1, Ordering::Relaxed);
        state.last_run = run;
        self.idle.put(state);
        if run.is_multiple_of(MAX_SPARE_RUNS) {
            self.idle.retain(|spare| spare.last_run + MAX_SPARE_RUNS > run);
        }
        Ok(outputs)
    }

    /// For each step, whether these outputs depend on it. A step without outputs, such as a guard, always runs.
    fn steps_for(&self, outputs: &[Place]) -> Vec<bool> {
        let (mut is_read, mut needed) = (vec![false; self.slot_count], vec![false; self.steps.len()]);
        outputs.iter().filter_map(Place::slot).for_each(|slot| is_read[slot] = true);
        for (step, needed) in self.steps.iter().zip(&mut needed).rev() {
            *needed = step.output_slots().is_empty() || is_read[step.output_slots()].contains(&true);
            if *needed {
                step.inputs.iter().filter_map(Place::slot).for_each(|slot| is_read[slot] = true);
            }
        }
        needed
    }

    #[inline]
    fn find<'a>(
        &'a self,
        place: Place,
        inputs: &'a [Value],
        slots: &'a [Option<Value>],
    ) -> Option<&'a Value> {
        match place {
            Place::Absent => None,
            Place::Input(index) => inputs.get(index),
            Place::Constant(index) => self.constants.get(index),
            Place::Slot(index) => slots[index].as_ref(),
        }
    }

    fn run_steps(
        &self,
        state: &mut State,
        inputs: &mut [Value],
        needed: Option<&[bool]>,
        cancellation: &Cancellation,
        mut profile: Option<&mut Vec<StepProfile>>,
    ) -> Result<()> {
        let State { slots, sizings, pool, .. } = state;
        for (index, (step, sizing)) in self.steps.iter().zip(sizings).enumerate() {
            if needed.is_some_and(|needed| !needed[index]) {
                step.releases.iter().for_each(|&slot| pool.release(slots[slot].take()));
                continue;
            }
            cancellation.check()?;
            let started = profile.is_some().then(Instant::now);
            let (earlier, later) = slots.split_at_mut(step.first_slot);
            let overwritten = step.overwritten.and_then(|input| match step.inputs[input] {
                Place::Slot(slot) => earlier[slot].take_if(|value| value.is_unshared()),
                Place::Input(index) if inputs[index].is_unshared() => {
                    Some(std::mem::replace(&mut inputs[index], Value::None))
                }
                _ => None,
            });
            let mut operands: SmallVec<[_; 8]> =
                step.inputs.iter().map(|&place| self.find(place, inputs, earlier)).collect();
            let sized = match step.overwritten.zip(overwritten.as_ref()) {
                Some((input, value)) => {
                    operands[input] = None;
                    let mut all: SmallVec<[_; 8]> = operands.iter().copied().collect();
                    all[input] = Some(value);
                    sizing.get(step, &all)
                }
                None => sizing.get(step, &operands),
            };
            let types = &sized.map_err(|error| error.at(&step.label))?.outputs;
            let (outputs, memory) = (
                &mut later[..step.output_caches.len()],
                &mut StepMemory { pool, output_caches: &step.output_caches },
            );
            let mut cx = Run::new(self.cpu, cancellation, &operands, types, outputs, memory);
            cx.give(overwritten);
            cx.apply(&*step.op).map_err(|error| error.at(&step.label))?;
            if let Some((profile, started)) = profile.as_mut().zip(started) {
                let (time, flops) = (started.elapsed(), step.op.flops(&cx));
                drop(cx);
                profile.push(StepProfile::new(step, &operands, outputs, time, flops));
            }
            drop(operands);
            step.releases.iter().for_each(|&slot| pool.release(slots[slot].take()));
        }
        cancellation.check()
    }

    fn take_outputs(&self, state: &mut State, inputs: &[Value], chosen: &[Place]) -> Result<Vec<Value>> {
        let find = |&place: &Place| self.find(place, inputs, &state.slots).cloned();
        let mut outputs: Vec<Value> = chosen.iter().filter_map(find).collect();
        ensure!(outputs.len() == chosen.len(), "a kernel left out one of the model's outputs");
        for place in &self.outputs {
            if let Place::Slot(slot) = *place {
                state.slots[slot] = None;
            }
        }
        outputs.iter_mut().try_for_each(|output| state.pool.compact(output))?;
        Ok(outputs)
    }
}
