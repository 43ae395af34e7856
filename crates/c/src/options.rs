//! `OrtSessionOptions`. One that would change results is honoured or refused.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ort_sys::{OrtLoggingFunction, OrtValue, os_char};
use sardonyx::{LoadOptions, Overrides, SessionOptions, config};

use crate::abi::{Array, ArrayMut, Code, New, Out, OutCode, Raw};
use crate::custom::Domain;
use crate::environment::{Environment, thread_count};
use crate::logger::{Callback, Logger, severity};
use crate::pairs::Pairs;
use crate::status::{Result, status};
use crate::value::Value;

#[derive(Clone, Default)]
pub struct Options {
    threads: usize,
    has_global_threads: bool,
    is_unoptimized: bool,
    pub optimized_model: Option<PathBuf>,
    pub profile_prefix: Option<PathBuf>,
    pub entries: Pairs,
    overrides: Overrides,
    weights: Vec<Weight>,
    external_data: LoadOptions,
    pub domains: Vec<Domain>,
    log_callback: Option<Callback>,
    log_id: Option<CString>,
    log_severity: Option<i32>,
    pub is_cancelled: Arc<AtomicBool>,
    // These are kept only to be read back.
    execution_mode: i32,
    lacks_memory_pattern: bool,
}

/// It is read as a session is built, since the caller may fill its buffer until then.
#[derive(Clone)]
struct Weight {
    name: String,
    value: Arc<Value>,
    is_external: bool,
}

handle!(Options, OrtSessionOptions);

impl Options {
    pub fn for_loading(&self) -> Result<(LoadOptions, Overrides)> {
        let folder =
            self.entries.iter().filter(|&(key, folder)| key == config::DATA_FOLDER && !folder.is_empty());
        let mut data = folder.fold(self.external_data.clone(), |data, (_, folder)| data.data_folder(folder));
        let mut overrides = self.overrides.clone();
        for Weight { name, value, is_external } in &self.weights {
            let tensor = value.to_own_tensor()?;
            if *is_external {
                data = data.weight(name, tensor.clone());
            }
            overrides = overrides.weight(name, tensor);
        }
        Ok((data, overrides))
    }

    pub fn for_session(&self, environment: &Environment) -> SessionOptions {
        SessionOptions::new()
            .threads(if self.has_global_threads { environment.threads } else { self.threads })
            .optimize(!self.is_unoptimized)
            .strict_rounding(
                self.entries.iter().any(|(key, value)| config::asks_for_strict_rounding(key, value)),
            )
            .profiling(self.profile_prefix.is_some())
            .squeeze_scalars(true)
    }

    pub fn logger(&self, Environment { logger, .. }: &Environment) -> Result<Arc<Logger>> {
        let level = severity(Code(self.log_severity.unwrap_or(logger.severity())))?;
        Ok(Logger::new(
            self.log_callback.or(logger.callback),
            self.log_id.as_ref().unwrap_or(&logger.id).clone(),
            level,
        ))
    }
}

fn set_optimization_level(options: &mut Options, Code(level): Code) -> Result<()> {
    if !matches!(level, 0..=3 | 99) {
        return Err(status!(INVALID_ARGUMENT, "{level} is no GraphOptimizationLevel"));
    }
    options.is_unoptimized = level == 0;
    Ok(())
}

fn set_optimized_model(options: &mut Options, path: PathBuf) -> Result<()> {
    if path.extension().is_some_and(|extension| extension == "ort") {
        return Err(status!(NOT_IMPLEMENTED, "sardonyx does not write the .ort format; name an .onnx file"));
    }
    options.optimized_model = Some(path).filter(|path| !path.as_os_str().is_empty());
    Ok(())
}

fn add_entry(options: &mut Options, key: &CStr, value: &CStr) -> Result<()> {
    config::check(&key.to_string_lossy(), &value.to_string_lossy())?;
    options.entries.add_entry(key, value)
}

fn get_entry(options: &Options, key: &CStr, out: ArrayMut<c_char>, size: Out<usize>) -> Result<()> {
    let value = options
        .entries
        .get(key)
        .ok_or_else(|| status!(INVALID_ARGUMENT, "no config entry has the key {key:?}"))?;
    out.fill_or_measure_text(&size, value.to_bytes())
}

fn override_size(
    options: &mut Options,
    size: i64,
    add: impl FnOnce(Overrides, usize) -> Overrides,
) -> Result<()> {
    let size =
        size.try_into().map_err(|_| status!(INVALID_ARGUMENT, "an axis cannot have the size {size}"))?;
    options.overrides = add(take(&mut options.overrides), size);
    Ok(())
}

fn add_external_initializers(
    options: &mut Options,
    names: Array<*const c_char>,
    values: Array<*const OrtValue>,
    count: usize,
) -> Result<()> {
    for (name, value) in
        names.each::<&str>(count, "name")?.zip(values.each::<Arc<Value>>(count, "initializer")?)
    {
        options.weights.push(Weight { name: name?.into(), value: value?, is_external: true });
    }
    Ok(())
}

fn add_external_files(
    options: &mut Options,
    names: Array<*const os_char>,
    contents: Array<*mut c_char>,
    lens: Array<usize>,
    count: usize,
) -> Result<()> {
    let files = names.each::<PathBuf>(count, "name")?.zip(contents.each::<ArrayMut<c_char>>(count, "file")?);
    for ((name, contents), &len) in files.zip(lens.get(count)?) {
        let (name, bytes) = (name?, contents?.as_const().get(len)?.iter().map(|&byte| byte as u8).collect());
        options.external_data = take(&mut options.external_data).data_file(&name.to_string_lossy(), bytes);
    }
    Ok(())
}

fn set_log_severity(options: &mut Options, level: i32) -> Result<()> {
    options.log_severity = (level != -1).then(|| severity(Code(level)).map(|_| level)).transpose()?;
    Ok(())
}

exports![
    CreateSessionOptions = |out: New<Options>| out.give(Options::default()),
    CloneSessionOptions = |options: &Options, out: New<Options>| out.give(options.clone()),
    ReleaseSessionOptions = drop::<Option<Box<Options>>>,
    SetIntraOpNumThreads = |options: &mut Options, count: i32| options.threads = thread_count(count),
    DisablePerSessionThreads = |options: &mut Options| options.has_global_threads = true,
    SetSessionGraphOptimizationLevel = set_optimization_level,
    SetOptimizedModelFilePath = set_optimized_model,
    EnableProfiling = |options: &mut Options, prefix: PathBuf| options.profile_prefix = Some(prefix),
    DisableProfiling = |options: &mut Options| options.profile_prefix = None,
    AddSessionConfigEntry = add_entry,
    HasSessionConfigEntry =
        |options: &Options, key: &CStr, out: Out<i32>| out.set(options.entries.get(key).is_some().into()),
    GetSessionConfigEntry = get_entry,
    GetSessionOptionsConfigEntries = |options: &Options, out: New<Pairs>| out.give(options.entries.clone()),
    AddFreeDimensionOverride =
        |options: &mut Options, denotation: &str, size: i64| override_size(options, size, |all, size| all
            .dim_by_denotation(denotation, size)),
    AddFreeDimensionOverrideByName =
        |options: &mut Options, name: &str, size: i64| override_size(options, size, |all, size| all
            .dim(name, size)),
    AddInitializer = |options: &mut Options, name: &str, value: Arc<Value>| options.weights.push(Weight {
        name: name.into(),
        value,
        is_external: false
    }),
    AddExternalInitializers = add_external_initializers,
    AddExternalInitializersFromMemory = add_external_files,
    SessionOptionsSetLoadCancellationFlag =
        |options: &Options, cancel: bool| options.is_cancelled.store(cancel, Ordering::Relaxed),
    SetUserLoggingFunction = |options: &mut Options,
                              function: Raw<OrtLoggingFunction>,
                              data: Raw<*mut c_void>| options.log_callback =
        Some(Callback(function.0, data.0)),
    SetSessionLogId = |options: &mut Options, id: &CStr| options.log_id = Some(id.into()),
    SetSessionLogSeverityLevel = set_log_severity,
    // The rest tune what only ONNX Runtime has. Results are always deterministic.
    SetSessionLogVerbosityLevel = |_: &Options, _: i32| (),
    SetInterOpNumThreads = |_: &Options, _: i32| (),
    SetSessionExecutionMode = |options: &mut Options, Code(mode): Code| options.execution_mode = mode,
    GetSessionExecutionMode = |options: &Options, out: OutCode| out.set(options.execution_mode),
    EnableMemPattern = |options: &mut Options| options.lacks_memory_pattern = false,
    DisableMemPattern = |options: &mut Options| options.lacks_memory_pattern = true,
    GetMemPatternEnabled = |options: &Options, out: Out<i32>| out.set((!options.lacks_memory_pattern).into()),
    EnableCpuMemArena = |_: &Options| (),
    DisableCpuMemArena = |_: &Options| (),
    SetDeterministicCompute = |_: &Options, _: bool| (),
];
