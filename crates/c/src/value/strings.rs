//! The elements of a tensor of strings.

use std::ffi::{CStr, c_char};

use super::Value;
use crate::abi::{Array, ArrayMut, Out};
use crate::status::{Result, status};

fn with_string<R>(value: &Value, index: usize, work: impl FnOnce(&mut Vec<u8>) -> Result<R>) -> Result<R> {
    let mut strings = value.tensor()?.strings()?;
    let count = strings.len();
    work(
        strings.get_mut(index).ok_or_else(|| {
            status!(INVALID_ARGUMENT, "the index {index} is out of range for {count} strings")
        })?,
    )
}

fn fill(value: &Value, given: Array<*const c_char>, count: usize) -> Result<()> {
    let mut strings = value.tensor()?.strings()?;
    if count != strings.len() {
        return Err(status!(
            INVALID_ARGUMENT,
            "the tensor holds {} strings, but {count} are given",
            strings.len()
        ));
    }
    *strings = given
        .each::<&CStr>(count, "string")?
        .map(|string| Ok(string?.to_bytes().into()))
        .collect::<Result<_>>()?;
    Ok(())
}

fn set(value: &Value, given: &CStr, index: usize) -> Result<()> {
    with_string(value, index, |string| {
        *string = given.to_bytes().into();
        Ok(())
    })
}

fn resize(value: &Value, index: usize, len: usize, out: Out<*mut c_char>) -> Result<()> {
    with_string(value, index, |string| {
        // One byte is to spare, since some callers end the text with a NUL.
        string
            .try_reserve(len.saturating_add(1))
            .map_err(|_| status!(FAIL, "there is no memory for a string of {len} bytes"))?;
        string.resize(len, 0);
        out.set(string.as_mut_ptr().cast());
        Ok(())
    })
}

fn total_len(value: &Value, out: Out<usize>) -> Result<()> {
    value.tensor()?.strings().map(|strings| out.set(strings.iter().map(Vec::len).sum()))
}

fn read_all(
    value: &Value,
    text: ArrayMut<u8>,
    room: usize,
    offsets: ArrayMut<usize>,
    count: usize,
) -> Result<()> {
    let strings = value.tensor()?.strings()?;
    text.fill(room, strings.concat().into_iter())?;
    let mut end = 0;
    let starts = strings.iter().map(|string| {
        end += string.len();
        end - string.len()
    });
    offsets.fill(count, starts)
}

fn len(value: &Value, index: usize, out: Out<usize>) -> Result<()> {
    with_string(value, index, |string| Ok(string.len())).map(|len| out.set(len))
}

exports![
    FillStringTensor = fill,
    FillStringTensorElement = set,
    GetResizedStringTensorElementBuffer = resize,
    GetStringTensorDataLength = total_len,
    GetStringTensorContent = read_all,
    GetStringTensorElementLength = len,
    GetStringTensorElement =
        |value: &Value, room: usize, index: usize, out: ArrayMut<u8>| with_string(value, index, |string| out
            .fill(room, string.iter().copied())),
];
