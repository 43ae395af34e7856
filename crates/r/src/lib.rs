//! The native half of the R package in `bindings/r`.
