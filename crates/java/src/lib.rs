//! The native half of the Java library in `bindings/java`.
