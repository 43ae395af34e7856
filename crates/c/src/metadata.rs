//! `OrtModelMetadata`.

use std::ffi::c_char;
use std::ptr;

use sardonyx::Metadata;

use crate::abi::{New, Out};
use crate::allocator::Allocator;
use crate::session::Session;
use crate::status::Result;

handle!(Metadata, OrtModelMetadata);

type Text = Out<*mut c_char>;

fn look_up(metadata: &Metadata, allocator: Allocator, key: &str, out: Text) -> Result<()> {
    out.set(ptr::null_mut());
    metadata
        .custom
        .iter()
        .rfind(|entry| entry.0 == key)
        .map_or(Ok(()), |entry| allocator.give(&entry.1, &out))
}

fn keys(
    metadata: &Metadata,
    allocator: Allocator,
    out: Out<*mut *mut c_char>,
    count: Out<i64>,
) -> Result<()> {
    out.set(allocator.strings(metadata.custom.iter().map(|entry| &entry.0))?);
    count.set(metadata.custom.len() as i64);
    Ok(())
}

exports![
    SessionGetModelMetadata = |it: &Session, out: New<Metadata>| out.give(it.session.metadata().clone()),
    ModelMetadataGetProducerName = |it: &Metadata, by: Allocator, out: Text| by.give(&it.producer_name, &out),
    ModelMetadataGetGraphName = |it: &Metadata, by: Allocator, out: Text| by.give(&it.graph_name, &out),
    ModelMetadataGetGraphDescription =
        |it: &Metadata, by: Allocator, out: Text| by.give(&it.graph_description, &out),
    ModelMetadataGetDomain = |it: &Metadata, by: Allocator, out: Text| by.give(&it.domain, &out),
    ModelMetadataGetDescription = |it: &Metadata, by: Allocator, out: Text| by.give(&it.description, &out),
    // The largest number is ONNX Runtime's for a model without a version.
    ModelMetadataGetVersion = |it: &Metadata, out: Out<i64>| out.set(it.version.unwrap_or(i64::MAX)),
    ModelMetadataLookupCustomMetadataMap = look_up,
    ModelMetadataGetCustomMetadataMapKeys = keys,
    ReleaseModelMetadata = drop::<Option<Box<Metadata>>>,
];
