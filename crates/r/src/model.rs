//! Loads, describes and runs a model that R holds by an external pointer.

use std::cell::OnceCell;
use std::rc::Rc;

use sardonyx::{Dim, Model, Port, Session, SessionOptions, Weight};
use sardonyx_tensor::err;
use savvy::{
    IntoExtPtrSexp, NotAvailableValue, NullSexp, OwnedRealSexp, OwnedStringSexp, RawSexp, Sexp, StringSexp,
    savvy,
};

use crate::errors::{Result, or_condition};
use crate::inputs::feed;
use crate::interrupt::interruptible;
use crate::lists::{list, record, string, strings};
use crate::outputs::{Int64, to_array, to_named_list};
use crate::vector::Na;

/// A model with its session, which the first run builds, so that a model that cannot run can still be inspected.
struct Loaded {
    model: Model,
    options: SessionOptions,
    session: OnceCell<Session>,
}

/// What the external pointer owns. Each call takes a share, since R code that runs at an interrupt may close the model.
struct Pointee(Rc<Loaded>);

impl IntoExtPtrSexp for Pointee {}

impl Loaded {
    fn into_pointer(model: Model, threads: i32) -> Sexp {
        let options = SessionOptions::new().threads(threads.unsigned_abs() as usize);
        Pointee(Rc::new(Self { model, options, session: OnceCell::new() })).into_external_pointer()
    }

    fn at(pointer: &Sexp) -> Result<Rc<Self>> {
        pointer.assert_external_pointer()?;
        // SAFETY: It is an external pointer, and the R code passes only those from `into_pointer`. R or `close_model`
        // clears the address of one that no longer points to its `Pointee`.
        let pointee = unsafe { savvy::get_external_pointer_addr(pointer.0).map(|at| &*at.cast::<Pointee>()) };
        pointee.map(|pointee| pointee.0.clone()).map_err(|_| {
            let error = err!(Input, "the model is closed, or comes from another R process");
            error.with_hint("load it again with load_model(); saveRDS() cannot store a model").into()
        })
    }

    fn session(&self) -> Result<&Session> {
        if let Some(session) = self.session.get() {
            return Ok(session);
        }
        let session = Session::with_options(&self.model, &self.options)?;
        Ok(self.session.get_or_init(|| session))
    }
}

#[savvy]
fn load_file(path: &str, threads: i32) -> savvy::Result<Sexp> {
    or_condition(|| Ok(Loaded::into_pointer(Model::load(path)?, threads)))
}

#[savvy]
fn load_bytes(bytes: RawSexp, threads: i32) -> savvy::Result<Sexp> {
    or_condition(|| Ok(Loaded::into_pointer(Model::from_bytes(bytes.as_slice())?, threads)))
}

#[savvy]
fn close_model(pointer: Sexp) -> savvy::Result<()> {
    pointer.assert_external_pointer()?;
    // SAFETY: As in `Loaded::at`. This clears the address, so the finalizer and a second call find nothing to free.
    drop(unsafe { savvy::take_external_pointer_value::<Pointee>(pointer.0) });
    Ok(())
}

#[savvy]
fn parameter_count(pointer: Sexp) -> savvy::Result<Sexp> {
    or_condition(|| Ok((Loaded::at(&pointer)?.model.parameter_count() as f64).try_into()?))
}

/// Gives the lists `inputs`, `outputs` and `weights`, each with the columns of a data frame.
#[savvy]
fn describe(pointer: Sexp) -> savvy::Result<Sexp> {
    or_condition(|| {
        let model = &Loaded::at(&pointer)?.model;
        let description = record(&[
            ("inputs", &|| describe_ports(model.inputs())),
            ("outputs", &|| describe_ports(model.outputs())),
            ("weights", &|| describe_weights(&model.weights().collect::<Vec<_>>())),
        ])?;
        Ok(description.into())
    })
}

fn describe_ports(ports: &[Port]) -> Result<Sexp> {
    let dtypes = ports.iter().map(|port| port.dtype().map_or(<&str>::na(), |dtype| dtype.name()));
    let size = |dim| if let Dim::Fixed(size) = dim { size as f64 } else { f64::na() };
    let shape =
        |port: &Port| port.shape().map_or(Ok(NullSexp.into()), |axes| doubles(axes.into_iter().map(size)));
    let columns = record(&[
        ("name", &|| Ok(strings(ports.iter().map(Port::name))?.into())),
        ("type", &|| Ok(strings(ports.iter().map(|port| port.ty().to_string()))?.into())),
        ("dtype", &|| Ok(OwnedStringSexp::try_from_iter(dtypes.clone())?.into())),
        ("shape", &|| list(ports.iter(), shape)),
    ])?;
    Ok(columns.into())
}

fn describe_weights(weights: &[Weight]) -> Result<Sexp> {
    let columns = record(&[
        ("name", &|| Ok(strings(weights.iter().map(|weight| weight.name()))?.into())),
        ("dtype", &|| Ok(strings(weights.iter().map(|weight| weight.dtype().name()))?.into())),
        ("shape", &|| list(weights.iter(), |weight| doubles(weight.shape().iter().map(|&size| size as f64)))),
    ])?;
    Ok(columns.into())
}

fn doubles(values: impl Iterator<Item = f64>) -> Result<Sexp> {
    Ok(OwnedRealSexp::try_from_iter(values)?.into())
}

#[savvy]
fn read_weight(pointer: Sexp, name: &str, integer64: bool) -> savvy::Result<Sexp> {
    or_condition(|| {
        let tensor = Loaded::at(&pointer)?.model.weight(name)?.read()?;
        to_array(&tensor, None, Int64::new(integer64))
            .map_err(|error| error.at(format_args!("weight {name:?}")))
    })
}

/// Builds the session, and gives its warnings.
#[savvy]
fn prepare(pointer: Sexp) -> savvy::Result<Sexp> {
    or_condition(|| list(Loaded::at(&pointer)?.session()?.warnings().iter(), |warning| string(warning)))
}

#[savvy]
fn run(
    pointer: Sexp,
    inputs: Sexp,
    na_as_nan: bool,
    integer64: bool,
    outputs: Option<StringSexp>,
) -> savvy::Result<Sexp> {
    or_condition(|| {
        let loaded = Loaded::at(&pointer)?;
        let session = loaded.session()?;
        let feed = feed(inputs, session, if na_as_nan { Na::Nan } else { Na::Error })?;
        let results = interruptible(|options| match outputs {
            Some(names) => session.run_for(&names.to_vec(), feed, &options),
            None => session.run_with(feed, &options),
        })?;
        to_named_list("output", results.iter(), Int64::new(integer64))
    })
}
