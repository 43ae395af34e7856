//! Conversion between Rust's slices and Java's arrays.
//!
//! Each object of an array is handled in a local frame of its own, so that local references do not pile up.

use jni::Env;
use jni::objects::{JByteArray, JLongArray, JObjectArray, JString};
use jni::refs::Reference;
use sardonyx_tensor::err;

use crate::errors::{Failure, Result};

/// Room for the local references that the conversion of one object makes.
const FRAME_CAPACITY: usize = 16;

pub fn new_objects<'local, E: Reference + Send + Sync, T>(
    env: &mut Env<'local>,
    items: impl ExactSizeIterator<Item = T>,
    make: impl for<'frame> Fn(&mut Env<'frame>, T) -> Result<E::Kind<'frame>>,
) -> Result<JObjectArray<'local, E::Kind<'local>>>
where
    E::Kind<'static>: AsRef<E::Kind<'static>>,
{
    check_length(items.len())?;
    let array = JObjectArray::<E>::new(env, items.len(), E::null::<'static>())?;
    let objects = env.as_cast::<JObjectArray>(&array)?;
    for (index, item) in items.enumerate() {
        env.with_local_frame(FRAME_CAPACITY, |env| {
            let object = make(env, item)?;
            objects.set_element(env, index, object).map_err(Failure::from)
        })?;
    }
    Ok(array)
}

pub fn read_objects<'array, E: Reference + 'array, T>(
    env: &mut Env,
    array: &JObjectArray<'array, E>,
    read: impl for<'frame> Fn(&mut Env<'frame>, usize, E::Kind<'frame>) -> Result<T>,
) -> Result<Vec<T>> {
    let read_at = |index| {
        env.with_local_frame(FRAME_CAPACITY, |env| {
            let object = array.get_element(env, index)?;
            read(env, index, object)
        })
    };
    (0..array.len(env)?).map(read_at).collect()
}

/// The `jni` crate converts between UTF-8 and the JVM's modified UTF-8.
pub fn new_strings<'local>(
    env: &mut Env<'local>,
    strings: &[impl AsRef<str>],
) -> Result<JObjectArray<'local, JString<'local>>> {
    new_objects::<JString, _>(env, strings.iter(), |env, string| Ok(env.new_string(string)?))
}

pub fn read_strings(env: &mut Env, array: &JObjectArray<JString>) -> Result<Vec<String>> {
    read_objects(env, array, |env, _, string| Ok(string.try_to_string(env)?))
}

pub fn new_bytes<'local>(env: &mut Env<'local>, bytes: &[u8]) -> Result<JByteArray<'local>> {
    check_length(bytes.len())?;
    let array = JByteArray::new(env, bytes.len())?;
    array.set_region(env, 0, bytemuck::cast_slice(bytes))?;
    Ok(array)
}

pub fn new_longs<'local>(
    env: &mut Env<'local>,
    longs: impl Iterator<Item = i64>,
) -> Result<JLongArray<'local>> {
    let longs: Vec<i64> = longs.collect();
    let array = JLongArray::new(env, longs.len())?;
    array.set_region(env, 0, &longs)?;
    Ok(array)
}

pub fn new_shape<'local>(env: &mut Env<'local>, shape: &[usize]) -> Result<JLongArray<'local>> {
    new_longs(env, shape.iter().map(|&size| size as i64))
}

pub fn read_shape(env: &Env, array: &JLongArray) -> Result<Vec<usize>> {
    let mut sizes = vec![0; array.len(env)?];
    array.get_region(env, 0, &mut sizes)?;
    // A size that does not fit becomes one that every tensor refuses.
    Ok(sizes.into_iter().map(|size| size.try_into().unwrap_or(usize::MAX)).collect())
}

fn check_length(length: usize) -> Result<()> {
    if i32::try_from(length).is_err() {
        return Err(err!(
            Unsupported,
            "it needs an array of length {length}, which is more than Java allows"
        )
        .into());
    }
    Ok(())
}
