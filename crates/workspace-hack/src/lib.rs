//! Lets `cargo build --package` of a binding reuse a build of the whole workspace.
//!
//! Cargo unifies features only among the packages that it is asked for, and one different feature of a dependency
//! rebuilds the whole core. This crate has no code: its manifest turns on the features that the command and the bindings
//! add to the core's dependencies. To see whether one is missing, compare `cargo tree --format '{p} {f}'` with
//! `--workspace` and with `--package`.
