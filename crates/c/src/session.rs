//! `OrtSession`: building one, and what it says of its model.

use std::ffi::c_char;
use std::iter::repeat_n;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, UNIX_EPOCH};

use ort_sys::OrtLoggingLevel::{ORT_LOGGING_LEVEL_ERROR, ORT_LOGGING_LEVEL_WARNING};
use ort_sys::{OrtEpDevice, OrtMemoryInfo};
use sardonyx::{LoadOptions, Model, Port};

use crate::abi::{Array, ArrayMut, Handle, New, Out};
use crate::allocator::Allocator;
use crate::environment::Environment;
use crate::logger::Logger;
use crate::options::Options;
use crate::status::{Result, Status, status};
use crate::types::TypeInfo;
use crate::{custom, device, identity, memory_info};

pub struct Session {
    pub session: sardonyx::Session,
    /// With the sizes that shape inference finds, as ONNX Runtime reports them.
    outputs: Vec<Port>,
    profile_prefix: PathBuf,
    logger: Arc<Logger>,
}

/// Sessions do not share packed weights, so this holds nothing.
pub struct SharedWeights;

handle!(Session, OrtSession);
handle!(SharedWeights, OrtPrepackedWeightsContainer);

impl Session {
    fn new(
        environment: &Environment,
        options: Option<&Options>,
        load: impl FnOnce(&LoadOptions) -> sardonyx::Result<Model>,
    ) -> Result<Self> {
        let default = Options::default();
        let options = options.unwrap_or(&default);
        let go_on = || match options.is_cancelled.load(Ordering::Relaxed) {
            true => Err(status!(MODEL_LOAD_CANCELED, "the loading of the model was cancelled")),
            false => Ok(()),
        };
        go_on()?;
        let logger = options.logger(environment)?;
        let (data, overrides) = options.for_loading()?;
        let build = || {
            let model = load(&data)?.with_overrides(&overrides)?;
            let chosen = custom::register(options.for_session(environment), options, &model, &logger)?;
            let session = sardonyx::Session::with_options(&model, &chosen)?;
            if let Some(path) = &options.optimized_model {
                model.simplify()?.save(path)?;
            }
            let outputs = session.inferred_outputs(&model).unwrap_or_else(|_| session.outputs().to_vec());
            Ok((session, outputs))
        };
        let (session, outputs) = logger.during(build).map_err(Status::of_loading)?;
        go_on()?;
        session
            .warnings()
            .iter()
            .for_each(|warning| logger.log(ORT_LOGGING_LEVEL_WARNING, "session", warning));
        Ok(Self {
            session,
            outputs,
            profile_prefix: options.profile_prefix.clone().unwrap_or_default(),
            logger,
        })
    }

    fn profiling_start(&self) -> Duration {
        self.session
            .profiling_start()
            .and_then(|start| start.duration_since(UNIX_EPOCH).ok())
            .unwrap_or_default()
    }

    fn end_profiling(&self) -> Result<PathBuf> {
        let mut stem = self.profile_prefix.clone().into_os_string();
        stem.push(format!("_{}", self.profiling_start().as_millis()));
        Ok(self.session.end_profiling(stem)?.unwrap_or_default())
    }
}

/// A profile that nobody asked for by name is still written, as in ONNX Runtime.
impl Drop for Session {
    fn drop(&mut self) {
        if let Err(status) = self.end_profiling() {
            self.logger.log(ORT_LOGGING_LEVEL_ERROR, "session", &status.to_string());
        }
    }
}

fn from_file(
    environment: &Environment,
    path: PathBuf,
    options: Option<&Options>,
    out: New<Session>,
) -> Result<()> {
    Session::new(environment, options, |data| Model::load_with(path, data)).map(|session| out.share(session))
}

fn from_bytes(
    environment: &Environment,
    bytes: Array<u8>,
    len: usize,
    options: Option<&Options>,
    out: New<Session>,
) -> Result<()> {
    let (bytes, identity) = (bytes.get(len)?, identity::to_onnx(bytes.get(len)?));
    let load = |data: &_| Model::from_bytes_with(identity.as_deref().unwrap_or(bytes), data);
    Session::new(environment, options, load).map(|session| out.share(session))
}

fn nth(ports: &[Port], index: usize) -> Result<&Port> {
    ports.get(index).ok_or_else(|| {
        status!(INVALID_ARGUMENT, "the index {index} is out of range: there are {}", ports.len())
    })
}

fn give_name(ports: &[Port], index: usize, allocator: Allocator, out: Name) -> Result<()> {
    allocator.give(nth(ports, index)?.name(), &out)
}

fn give_type(ports: &[Port], index: usize, out: New<TypeInfo>) -> Result<()> {
    nth(ports, index).map(|port| out.give(port.ty().into()))
}

fn for_each<T: Handle>(
    ports: &[Port],
    answer: &T,
    out: ArrayMut<*const T::Opaque>,
    room: usize,
) -> Result<()> {
    out.fill(room, repeat_n(answer.lend(), ports.len()))
}

type Name = Out<*mut c_char>;

exports![
    CreateSession = from_file,
    CreateSessionFromArray = from_bytes,
    CreateSessionWithPrepackedWeightsContainer =
        |environment: &Environment,
         path: PathBuf,
         options: Option<&Options>,
         _: &SharedWeights,
         out: New<Session>| from_file(environment, path, options, out),
    CreateSessionFromArrayWithPrepackedWeightsContainer =
        |environment: &Environment,
         bytes: Array<u8>,
         len: usize,
         options: Option<&Options>,
         _: &SharedWeights,
         out: New<Session>| from_bytes(environment, bytes, len, options, out),
    ReleaseSession = drop::<Option<Arc<Session>>>,
    CreatePrepackedWeightsContainer = |out: New<SharedWeights>| out.give(SharedWeights),
    ReleasePrepackedWeightsContainer = drop::<Option<Box<SharedWeights>>>,
    SessionGetInputCount = |it: &Session, out: Out<usize>| out.set(it.session.inputs().len()),
    SessionGetOutputCount = |it: &Session, out: Out<usize>| out.set(it.outputs.len()),
    SessionGetOverridableInitializerCount =
        |it: &Session, out: Out<usize>| out.set(it.session.overridable_weights().len()),
    SessionGetInputName =
        |it: &Session, at: usize, by: Allocator, out: Name| give_name(it.session.inputs(), at, by, out),
    SessionGetOutputName =
        |it: &Session, at: usize, by: Allocator, out: Name| give_name(&it.outputs, at, by, out),
    SessionGetOverridableInitializerName = |it: &Session, at: usize, by: Allocator, out: Name| give_name(
        it.session.overridable_weights(),
        at,
        by,
        out
    ),
    SessionGetInputTypeInfo =
        |it: &Session, at: usize, out: New<TypeInfo>| give_type(it.session.inputs(), at, out),
    SessionGetOutputTypeInfo = |it: &Session, at: usize, out: New<TypeInfo>| give_type(&it.outputs, at, out),
    SessionGetOverridableInitializerTypeInfo =
        |it: &Session, at: usize, out: New<TypeInfo>| give_type(it.session.overridable_weights(), at, out),
    SessionGetMemoryInfoForInputs = |it: &Session, out: ArrayMut<*const OrtMemoryInfo>, room: usize| for_each(
        it.session.inputs(),
        &memory_info::CPU,
        out,
        room
    ),
    SessionGetMemoryInfoForOutputs =
        |it: &Session, out: ArrayMut<*const OrtMemoryInfo>, room: usize| for_each(
            &it.outputs,
            &memory_info::CPU,
            out,
            room
        ),
    SessionGetEpDeviceForInputs = |it: &Session, out: ArrayMut<*const OrtEpDevice>, room: usize| for_each(
        it.session.inputs(),
        &*device::CPU,
        out,
        room
    ),
    SessionGetEpDeviceForOutputs = |it: &Session, out: ArrayMut<*const OrtEpDevice>, room: usize| for_each(
        &it.outputs,
        &*device::CPU,
        out,
        room
    ),
    SessionEndProfiling = |it: &Session, by: Allocator, out: Name| by
        .give(it.end_profiling()?.as_os_str().as_encoded_bytes(), &out),
    SessionGetProfilingStartTimeNs =
        |it: &Session, out: Out<u64>| out.set(it.profiling_start().as_nanos() as u64),
    // These are for other providers.
    SetEpDynamicOptions = |_: &Session, _: Array<*const c_char>, _: Array<*const c_char>, _: usize| (),
];
