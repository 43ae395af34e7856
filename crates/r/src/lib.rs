//! The native half of the R package in `bindings/r`, whose `src/init.c` registers each function here.
//!
//! The package's R code has checked the types of the arguments, made all text UTF-8, and replaced factors with their
//! labels. An error is returned as a condition, which that code signals.
#![allow(unsafe_code, reason = "this crate is the boundary to R")]

mod data_frame;
mod errors;
mod inputs;
mod interrupt;
mod layout;
mod lists;
mod model;
mod outputs;
mod vector;
mod verify;
