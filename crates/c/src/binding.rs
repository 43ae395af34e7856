//! `OrtIoBinding`: inputs and outputs that are kept from run to run.

use std::ffi::c_char;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ort_sys::OrtValue;

use crate::abi::{New, Out};
use crate::allocator::Allocator;
use crate::memory_info::MemoryInfo;
use crate::run::{Input, Output, RunOptions, compute};
use crate::session::Session;
use crate::status::{Result, status};
use crate::value::Value;

#[derive(Default)]
struct Bound {
    input_names: Vec<String>,
    inputs: Vec<Input<String>>,
    outputs: Vec<Output<String>>,
    /// For each output, its tensor or else its result in the last run.
    results: Vec<Output<String>>,
}

/// A run writes its results here through a constant pointer.
pub struct Binding(Mutex<Bound>);

handle!(Binding, OrtIoBinding);

impl Binding {
    fn lock(&self) -> MutexGuard<'_, Bound> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn new(Session { session, .. }: &Session) -> Self {
        let ports = session.inputs().iter().chain(session.optional_inputs());
        Self(Mutex::new(Bound {
            input_names: ports.map(|port| port.name().into()).collect(),
            ..Bound::default()
        }))
    }

    fn bind_input(&self, name: &str, value: Arc<Value>) -> Result<()> {
        let mut bound = self.lock();
        if !bound.input_names.iter().any(|own| own == name) {
            return Err(status!(
                INVALID_ARGUMENT,
                "the model has no input {name:?}, but {:?}",
                bound.input_names
            ));
        }
        put(&mut bound.inputs, name, value);
        Ok(())
    }

    fn bind_output(&self, name: &str, place: Option<Arc<Value>>) {
        let mut bound = self.lock();
        put(&mut bound.outputs, name, place.clone());
        put(&mut bound.results, name, place);
    }
}

fn put<T>(entries: &mut Vec<(String, T)>, name: &str, value: T) {
    match entries.iter_mut().find(|entry| entry.0 == name) {
        Some(entry) => entry.1 = value,
        None => entries.push((name.into(), value)),
    }
}

fn run(session: &Session, options: Option<&RunOptions>, binding: &Binding) -> Result<()> {
    let mut bound = binding.lock();
    let results = compute(session, &RunOptions::for_run(options), &bound.inputs, &bound.outputs)?;
    for ((_, last), result) in bound.results.iter_mut().zip(results) {
        // A caller may keep a result, and expect the next run in it.
        match last.as_ref().filter(|last| Arc::strong_count(last) > 1 && !Arc::ptr_eq(last, &result)) {
            Some(kept) if kept.check_room_for(&result).is_ok() => kept.overwrite(&result)?,
            _ => *last = Some(result),
        }
    }
    Ok(())
}

fn names(
    binding: &Binding,
    allocator: Allocator,
    text: Out<*mut c_char>,
    lens: Out<*mut usize>,
    count: Out<usize>,
) -> Result<()> {
    let bound = binding.lock();
    let names: Vec<&str> = bound.outputs.iter().map(|output| &*output.0).collect();
    text.set(allocator.array(names.concat().as_bytes())?.cast());
    lens.set(allocator.array(&names.iter().map(|name| name.len()).collect::<Vec<_>>())?);
    count.set(names.len());
    Ok(())
}

fn values(
    binding: &Binding,
    allocator: Allocator,
    out: Out<*mut *mut OrtValue>,
    count: Out<usize>,
) -> Result<()> {
    let nothing = || Arc::new(Value::Other(sardonyx::Value::None.into()));
    let values: Vec<_> =
        binding.lock().results.iter().map(|result| result.1.clone().unwrap_or_else(nothing)).collect();
    out.set(
        allocator
            .array(&values.iter().map(|value| Arc::as_ptr(value).cast_mut().cast()).collect::<Vec<_>>())?,
    );
    count.set(values.len());
    // Each count now belongs to the caller.
    values.into_iter().for_each(std::mem::forget);
    Ok(())
}

fn clear_outputs(binding: &Binding) {
    let mut bound = binding.lock();
    (bound.outputs, bound.results) = Default::default();
}

exports![
    CreateIoBinding = |session: &Session, out: New<Binding>| out.give(Binding::new(session)),
    ReleaseIoBinding = drop::<Option<Box<Binding>>>,
    BindInput = Binding::bind_input,
    BindOutput = |binding: &Binding, name: &str, value: Arc<Value>| binding.bind_output(name, Some(value)),
    BindOutputToDevice = |binding: &Binding, name: &str, info: &MemoryInfo| info
        .check_usable()
        .map(|()| binding.bind_output(name, None)),
    RunWithBinding = run,
    GetBoundOutputNames = names,
    GetBoundOutputValues = values,
    ClearBoundInputs = |binding: &Binding| binding.lock().inputs.clear(),
    ClearBoundOutputs = clear_outputs,
    // A CPU has nothing to wait for.
    SynchronizeBoundInputs = |_: &Binding| (),
    SynchronizeBoundOutputs = |_: &Binding| (),
];
