//! Running a session, and `OrtRunOptions`.

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use ort_sys::{OrtStatusPtr, OrtValue};
use sardonyx::CancelToken;
use smallvec::SmallVec;

use crate::abi::{Array, ArrayMut, New, Out, Outcome, Raw, panicked};
use crate::pairs::Pairs;
use crate::session::Session;
use crate::status::{Result, Status, status};
use crate::value::Value;

pub type List<T> = SmallVec<[T; 2]>;

/// An input's name and value.
pub type Input<Name> = (Name, Arc<Value>);

/// An output's name, and the tensor that it is to be copied into, if any.
pub type Output<Name> = (Name, Option<Arc<Value>>);

pub struct RunOptions {
    /// Any thread may stop a run. A token stays cancelled, so to go on it is replaced.
    token: Mutex<CancelToken>,
    // These have no effect, and are kept to be read back.
    entries: Pairs,
    tag: CString,
    severity: i32,
    verbosity: i32,
}

handle!(RunOptions, OrtRunOptions);

impl RunOptions {
    fn new() -> Self {
        Self {
            token: Mutex::default(),
            entries: Pairs::default(),
            tag: CString::default(),
            severity: -1,
            verbosity: 0,
        }
    }

    fn token(&self) -> MutexGuard<'_, CancelToken> {
        self.token.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn go_on(&self) {
        let mut token = self.token();
        if token.is_cancelled() {
            *token = CancelToken::new();
        }
    }

    #[inline]
    pub fn for_run(options: Option<&Self>) -> sardonyx::RunOptions {
        options.iter().fold(sardonyx::RunOptions::new(), |all, options| all.cancel_token(&options.token()))
    }
}

struct Given<'a>(&'a Arc<Value>);

impl TryFrom<Given<'_>> for sardonyx::Value {
    type Error = Status;

    #[inline(always)]
    fn try_from(Given(value): Given) -> Result<Self> {
        value.to_input()
    }
}

/// Gives a value for each output. After an error, none of the caller's tensors has been written to.
#[inline]
pub fn compute<Name: AsRef<str>>(
    session: &Session,
    options: &sardonyx::RunOptions,
    inputs: &[Input<Name>],
    outputs: &[Output<Name>],
) -> Result<List<Arc<Value>>> {
    if outputs.is_empty() {
        return Err(status!(INVALID_ARGUMENT, "no output is asked for"));
    }
    // Plain loops, since collecting results into a `List` takes a fifth of a small model's call.
    let (mut names, mut results) = (List::new(), List::new());
    for (name, _) in outputs {
        names.push(name.as_ref());
    }
    let given = inputs.iter().map(|(name, value)| (name, Given(value)));
    for result in session.session.run_for(&names, given, options)?.into_values() {
        results.push(Arc::new(Value::new(result)?));
    }
    for ((name, place), result) in outputs.iter().zip(&results) {
        let fits = |place: &Arc<Value>| place.check_room_for(result);
        place
            .iter()
            .try_for_each(fits)
            .map_err(|error| status!(INVALID_ARGUMENT, "output {:?}: {error}", name.as_ref()))?;
    }
    for ((_, place), result) in outputs.iter().zip(&mut results) {
        if let Some(place) = place {
            place.overwrite(result)?;
            *result = place.clone();
        }
    }
    Ok(results)
}

type Names = Array<*const c_char>;
type Places = ArrayMut<*mut OrtValue>;

#[inline(always)]
fn inputs_of<'a, Name: From<&'a str>>(
    names: &'a Names,
    values: &Array<*const OrtValue>,
    count: usize,
) -> Result<List<Input<Name>>> {
    let pairs = names.each::<&str>(count, "the name of input")?.zip(values.each(count, "input")?);
    let mut inputs = List::new();
    for (name, value) in pairs {
        inputs.push((name?.into(), value?));
    }
    Ok(inputs)
}

#[inline(always)]
fn outputs_of<'a, Name: From<&'a str>>(
    names: &'a Names,
    places: &Places,
    count: usize,
) -> Result<List<Output<Name>>> {
    let places = places.as_const();
    let pairs = names.each::<&str>(count, "the name of output")?.zip(places.each::<Place>(count, "output")?);
    let mut outputs = List::new();
    for (name, place) in pairs {
        outputs.push((name?.into(), place?.0));
    }
    Ok(outputs)
}

/// An element of the array of outputs, which is null unless the caller has a tensor for it.
struct Place(Option<Arc<Value>>);

impl crate::abi::Argument<*mut OrtValue> for Place {
    type Raw = *mut OrtValue;

    unsafe fn new(raw: Self::Raw) -> Result<Self, &'static str> {
        // SAFETY: as the caller promises.
        Ok(Self(unsafe { <Arc<Value> as crate::abi::Argument<*mut OrtValue>>::new(raw) }.ok()))
    }
}

/// Hands the new values to the caller, who already owns the others.
#[inline(always)]
fn deliver<Name>(results: List<Arc<Value>>, outputs: &[Output<Name>], places: &Places) -> Result<()> {
    let raw = |(result, (_, place)): (Arc<Value>, &Output<Name>)| {
        if place.is_some() { Arc::as_ptr(&result) } else { Arc::into_raw(result) }
    };
    places.fill(outputs.len(), results.into_iter().zip(outputs).map(raw).map(|raw| raw.cast_mut().cast()))
}

#[expect(clippy::too_many_arguments, reason = "the header has them")]
fn run(
    session: &Session,
    options: Option<&RunOptions>,
    input_names: Names,
    values: Array<*const OrtValue>,
    input_count: usize,
    output_names: Names,
    output_count: usize,
    places: Places,
) -> Result<()> {
    let inputs = inputs_of::<&str>(&input_names, &values, input_count)?;
    let outputs = outputs_of(&output_names, &places, output_count)?;
    deliver(compute(session, &RunOptions::for_run(options), &inputs, &outputs)?, &outputs, &places)
}

type Callback = unsafe extern "C" fn(*mut c_void, *mut *mut OrtValue, usize, OrtStatusPtr);

/// Where the results of an asynchronous run go.
struct Reply {
    callback: Callback,
    data: *mut c_void,
    places: Places,
}

// SAFETY: the header has the caller keep these valid until the callback, which comes on another thread.
unsafe impl Send for Reply {}

impl Reply {
    fn send(self, count: usize, work: impl FnOnce(&Places) -> Result<()>) {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&self.places)))
            .unwrap_or_else(|panic| Err(panicked("RunAsync", panic)));
        let count = if outcome.is_ok() { count } else { 0 };
        // SAFETY: these are the arguments that the header declares.
        unsafe { (self.callback)(self.data, self.places.as_ptr(), count, outcome.into_c()) }
    }
}

#[expect(clippy::too_many_arguments, reason = "the header has them")]
fn run_async(
    session: Arc<Session>,
    options: Option<&RunOptions>,
    input_names: Names,
    values: Array<*const OrtValue>,
    input_count: usize,
    output_names: Names,
    output_count: usize,
    places: Places,
    callback: Option<Raw<Callback>>,
    Raw(data): Raw<*mut c_void>,
) -> Result<()> {
    let Raw(callback) =
        callback.ok_or_else(|| status!(INVALID_ARGUMENT, "the callback of RunAsync is null"))?;
    let inputs = inputs_of::<String>(&input_names, &values, input_count)?;
    let outputs = outputs_of(&output_names, &places, output_count)?;
    let (options, reply) = (RunOptions::for_run(options), Reply { callback, data, places });
    // The closure owns the session and the values, so they are let go before the callback, which may release them.
    let work =
        move |places: &Places| deliver(compute(&session, &options, &inputs, &outputs)?, &outputs, places);
    // The stack is that of a main thread, on which a custom operator may count.
    let thread = thread::Builder::new().name("sardonyx run".into()).stack_size(8 << 20);
    thread
        .spawn(move || reply.send(output_count, work))
        .map(drop)
        .map_err(|error| status!(FAIL, "cannot start a thread: {error}"))
}

exports![
    Run = run,
    RunAsync = run_async,
    CreateRunOptions = |out: New<RunOptions>| out.give(RunOptions::new()),
    ReleaseRunOptions = drop::<Option<Box<RunOptions>>>,
    RunOptionsSetTerminate = |options: &RunOptions| options.token().cancel(),
    RunOptionsUnsetTerminate = RunOptions::go_on,
    RunOptionsSetRunTag = |options: &mut RunOptions, tag: &CStr| options.tag = tag.into(),
    RunOptionsGetRunTag = |options: &RunOptions, out: Out<*const c_char>| out.set(options.tag.as_ptr()),
    RunOptionsSetRunLogSeverityLevel = |options: &mut RunOptions, level: i32| options.severity = level,
    RunOptionsGetRunLogSeverityLevel = |options: &RunOptions, out: Out<i32>| out.set(options.severity),
    RunOptionsSetRunLogVerbosityLevel = |options: &mut RunOptions, level: i32| options.verbosity = level,
    RunOptionsGetRunLogVerbosityLevel = |options: &RunOptions, out: Out<i32>| out.set(options.verbosity),
    AddRunConfigEntry =
        |options: &mut RunOptions, key: &CStr, value: &CStr| options.entries.add_entry(key, value),
    GetRunConfigEntry = |options: &RunOptions, key: &CStr| options.entries.lend_value(key),
    RunOptionsDisableProfiling = |_: &RunOptions| (),
];
