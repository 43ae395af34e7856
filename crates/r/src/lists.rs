//! Builds R's lists and strings.
//!
//! A `Sexp` is not protected from the garbage collector. So each item is made only once its list exists, and is stored
//! before anything else is allocated.

use sardonyx_tensor::err;
use savvy::{OwnedListSexp, OwnedStringSexp, Sexp};

use crate::errors::Result;

pub fn list<T>(items: impl ExactSizeIterator<Item = T>, make: impl Fn(T) -> Result<Sexp>) -> Result<Sexp> {
    let mut list = OwnedListSexp::new(items.len(), false)?;
    for (index, item) in items.enumerate() {
        list.set_value(index, make(item)?)?;
    }
    Ok(list.into())
}

pub fn named_list<'a, T>(
    items: impl ExactSizeIterator<Item = (&'a str, T)>,
    make: impl Fn(&str, T) -> Result<Sexp>,
) -> Result<OwnedListSexp> {
    let mut list = OwnedListSexp::new(items.len(), true)?;
    for (index, (name, item)) in items.enumerate() {
        list.set_name(index, without_nul(name)?)?;
        list.set_value(index, make(name, item)?)?;
    }
    Ok(list)
}

/// A name, and a function that makes its value.
type Field<'a> = (&'a str, &'a dyn Fn() -> Result<Sexp>);

pub fn record(fields: &[Field]) -> Result<OwnedListSexp> {
    named_list(fields.iter().copied(), |_, make| make())
}

pub fn strings(texts: impl ExactSizeIterator<Item = impl AsRef<str>>) -> Result<OwnedStringSexp> {
    let mut strings = OwnedStringSexp::new(texts.len())?;
    for (index, text) in texts.enumerate() {
        strings.set_elt(index, without_nul(text.as_ref())?)?;
    }
    Ok(strings)
}

pub fn string(text: &str) -> Result<Sexp> {
    Ok(strings([text].iter())?.into())
}

fn without_nul(text: &str) -> Result<&str> {
    if text.contains('\0') {
        return Err(err!(Unsupported, "{text:?} has a NUL character, which R's strings cannot hold").into());
    }
    Ok(text)
}
