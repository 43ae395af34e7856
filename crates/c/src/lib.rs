//! ONNX Runtime's C API for inference on a CPU, so that its clients run on sardonyx unchanged.
//!
//! Each module holds one of the API's objects, and ends in a table of the header's functions for it. Those take
//! references and strings, and return a `Result`: [`abi`] makes entry points of them.
#![allow(unsafe_code)]

#[macro_use]
mod abi;

mod allocator;
mod binding;
mod custom;
mod device;
mod environment;
mod identity;
mod logger;
mod memory_info;
mod metadata;
mod options;
mod pairs;
mod run;
mod session;
mod status;
mod types;
mod unsupported;
mod value;

use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::LazyLock;

use ort_sys::{OrtApi, OrtApiBase, OrtSessionOptions, OrtStatusPtr};

use crate::status::status;

/// The release of ONNX Runtime that this stands in for. Clients parse it, and compare it with their own.
const VERSION: &CStr = c"1.32.0";
const API_VERSION: u32 = 32;

#[repr(C)]
struct Table {
    api: OrtApi,
    /// For the functions that are newer than `OrtApi` as ort-sys has it.
    newer: [extern "system" fn() -> OrtStatusPtr; 64],
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    extern "system" fn newer() -> OrtStatusPtr {
        status!(NOT_IMPLEMENTED, "sardonyx does not implement the functions that version 32 of the API added")
            .into_raw()
    }
    let mut api = ort_sys::stub::api();
    let modules = [
        allocator::export,
        binding::export,
        custom::export,
        device::export,
        environment::export,
        logger::export,
        memory_info::export,
        metadata::export,
        options::export,
        pairs::export,
        run::export,
        session::export,
        status::export,
        types::export,
        unsupported::export,
        value::export,
    ];
    modules.iter().for_each(|export| export(&mut api));
    Table { api, newer: [newer; _] }
});

extern "system" fn get_api(version: u32) -> *const OrtApi {
    if (1..=API_VERSION).contains(&version) { ptr::from_ref::<Table>(&TABLE).cast() } else { ptr::null() }
}

#[unsafe(no_mangle)]
extern "system" fn OrtGetApiBase() -> *const OrtApiBase {
    extern "system" fn version() -> *const c_char {
        VERSION.as_ptr()
    }
    static BASE: OrtApiBase = OrtApiBase { GetApi: get_api, GetVersionString: version };
    &raw const BASE
}

#[unsafe(no_mangle)]
extern "system" fn OrtSessionOptionsAppendExecutionProvider_CPU(
    options: *mut OrtSessionOptions,
    _use_arena: c_int,
) -> OrtStatusPtr {
    match options.is_null() {
        true => status!(INVALID_ARGUMENT, "the session options are null").into_raw(),
        false => OrtStatusPtr::default(),
    }
}
