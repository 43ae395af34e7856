//! The native half of the Java library in `bindings/java`: the methods of its class `sardonyx.Native`.
//!
//! A model or a session lives here, and Java holds its address. Values live in Java, so they need no closing.
#![allow(unsafe_code, reason = "this crate is the boundary to Java")]

mod arrays;
mod classes;
mod errors;
mod handle;
mod native;
mod ports;
mod values;
