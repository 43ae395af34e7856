//! An HTTP server for the Open Inference Protocol (KServe v2), with Triton's binary tensor extension.
//!
//! Connections are asynchronous. Each model has a queue and threads of its own, which join the requests that wait.
#![forbid(unsafe_code)]

mod batching;
mod body;
mod metrics;
mod model;
mod options;
mod protocol;
mod queue;
mod refusal;
mod routes;
mod server;

pub use options::ServerOptions;
pub use server::Server;
