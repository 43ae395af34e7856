//! Custom operators: domains of `OrtCustomOp`s, and the libraries that register them.

mod catch;
mod context;
mod info;
mod kernel;

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_void};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(unix)]
use libloading::os::unix::Library;
#[cfg(windows)]
use libloading::os::windows::Library;
use ort_sys::{OrtApi, OrtApiBase, OrtCustomOp, OrtSessionOptions, OrtStatusPtr};
use sardonyx::{Model, SessionOptions};
use sardonyx_graph::canonical_domain;

use self::info::Surroundings;
use self::kernel::{Definition, Operator};
use crate::abi::{New, Out, Raw};
use crate::logger::Logger;
use crate::options::Options;
use crate::status::{Result, Status, status};

/// Options keep a clone, which shares the operators: a caller may add to a domain that it has registered.
#[derive(Clone)]
pub struct Domain {
    name: String,
    definitions: Arc<std::sync::Mutex<Vec<Definition>>>,
}

handle!(Domain, OrtCustomOpDomain);

impl Domain {
    fn definitions(&self) -> std::sync::MutexGuard<'_, Vec<Definition>> {
        self.definitions.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// Adds the operators of `options` that fit the model's opsets. One name may have several, for different types.
pub fn register(
    mut session: SessionOptions,
    options: &Options,
    model: &Model,
    logger: &Arc<Logger>,
) -> sardonyx::Result<SessionOptions> {
    let opsets: HashMap<_, _> = model.opsets().into_iter().collect();
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for domain in &options.domains {
        let name = canonical_domain(&domain.name);
        let opset = opsets.get(name).copied().unwrap_or(1);
        for definition in domain.definitions().iter().filter(|definition| definition.serves(opset)) {
            by_name.entry((name, definition.name.clone())).or_default().push(definition.clone());
        }
    }
    for ((domain, name), definitions) in by_name {
        let nodes = model
            .all_nodes()
            .filter(|node| (canonical_domain(node.domain()), node.op_type()) == (domain, &name));
        let around = Arc::new(Surroundings::new(model, nodes, options.entries.clone(), logger.clone())?);
        session = session.custom_operator(domain, &name, move |node| {
            Ok(Operator::new(node, definitions.clone(), around.clone()))
        });
    }
    Ok(session)
}

/// Calls a function that adds domains to the options. No reference to them may be alive meanwhile.
fn call_registration(
    library: &Library,
    name: &CStr,
    Raw(options): Raw<*mut OrtSessionOptions>,
) -> Result<()> {
    type Register = unsafe extern "system" fn(*mut OrtSessionOptions, *const OrtApiBase) -> OrtStatusPtr;
    if options.is_null() {
        return Err(status!(INVALID_ARGUMENT, "the session options are null"));
    }
    // SAFETY: the header prescribes this signature.
    unsafe {
        let register = library
            .get::<Register>(name.to_bytes_with_nul())
            .map_err(|_| status!(INVALID_ARGUMENT, "the function {name:?} was not found"))?;
        Status::check(register(options, crate::OrtGetApiBase()))
    }
}

/// Gives the system's handle. The library stays loaded, since its code runs for as long as any session has it.
fn load_library(options: Raw<*mut OrtSessionOptions>, path: &Path) -> Result<*mut c_void> {
    // SAFETY: the caller trusts the library's code.
    let library = unsafe { Library::new(path) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        status!(FAIL, "cannot load the library {}: {cause}", path.display())
    })?;
    let outcome = call_registration(&library, c"RegisterCustomOps", options);
    #[allow(clippy::unnecessary_cast, reason = "a handle is an integer on Windows")]
    let handle = library.into_raw() as *mut c_void;
    outcome.map(|()| handle)
}

fn register_by_function(options: Raw<*mut OrtSessionOptions>, name: &CStr) -> Result<()> {
    #[cfg(unix)]
    let program = Library::this();
    #[cfg(windows)]
    let program = Library::this().map_err(|error| status!(FAIL, "{error}"))?;
    call_registration(&program, name, options)
}

mod domains {
    use super::*;

    exports![
        CreateCustomOpDomain = |name: &str, out: New<Domain>| out
            .give(Domain { name: name.into(), definitions: Arc::default() }),
        CustomOpDomain_Add = |domain: &Domain, op: Raw<*const OrtCustomOp>| Definition::new(op)
            .map(|op| domain.definitions().push(op)),
        AddCustomOpDomain = |options: &mut Options, domain: &Domain| options.domains.push(domain.clone()),
        ReleaseCustomOpDomain = drop::<Option<Box<Domain>>>,
        RegisterCustomOpsLibrary =
            |options: Raw<*mut OrtSessionOptions>, path: &str, out: Out<*mut c_void>| load_library(
                options,
                path.as_ref()
            )
            .map(|handle| out.set(handle)),
        RegisterCustomOpsLibrary_V2 =
            |options: Raw<*mut OrtSessionOptions>, path: PathBuf| load_library(options, &path).map(drop),
        // This asks for the operators of onnxruntime-extensions, of which ours are built in.
        EnableOrtCustomOps = |_: &Options| (),
        RegisterCustomOpsUsingFunction = register_by_function,
    ];
}

pub fn export(api: &mut OrtApi) {
    [context::export, domains::export, info::export].iter().for_each(|export| export(api));
}
