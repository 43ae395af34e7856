//! Describes a model's inputs, outputs and weights to Java.

use jni::Env;
use jni::objects::{JLongArray, JObjectArray};
use sardonyx::{DType, Dim, Port, Weight};

use crate::arrays::{new_longs, new_objects, new_shape, new_strings};
use crate::classes::{JPort, JWeight};
use crate::errors::Result;

pub fn new_ports<'local>(
    env: &mut Env<'local>,
    ports: &[Port],
) -> Result<JObjectArray<'local, JPort<'local>>> {
    new_objects::<JPort, _>(env, ports.iter(), new_port)
}

/// An unknown element type is 0, an unknown rank has no sizes, and a dynamic axis has the size -1.
fn new_port<'local>(env: &mut Env<'local>, port: &Port) -> Result<JPort<'local>> {
    let (name, ty) = (env.new_string(port.name())?, env.new_string(port.ty().to_string())?);
    let shape = port.shape();
    let (sizes, labels): (Vec<i64>, Vec<&str>) = (shape.iter().flatten())
        .map(|dim| match dim {
            Dim::Fixed(size) => (*size as i64, ""),
            Dim::Named(label) => (-1, label.as_str()),
            _ => (-1, ""),
        })
        .unzip();
    let sizes = if shape.is_some() { new_longs(env, sizes.into_iter())? } else { JLongArray::null() };
    let labels = new_strings(env, &labels)?;
    Ok(JPort::new(env, name, ty, port.dtype().map_or(0, DType::code), sizes, labels)?)
}

pub fn new_weight<'local>(env: &mut Env<'local>, weight: Weight) -> Result<JWeight<'local>> {
    let (name, shape) = (env.new_string(weight.name())?, new_shape(env, weight.shape())?);
    Ok(JWeight::new(env, name, weight.dtype().code(), shape)?)
}
