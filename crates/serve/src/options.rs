use std::time::Duration;

use derive_setters::Setters;
use sardonyx_session::SessionOptions;

/// Where a [`Server`](crate::Server) listens, and its limits.
#[derive(Clone, Debug, Setters)]
#[must_use]
pub struct ServerOptions {
    /// The name or address to listen on. The default, 127.0.0.1, can be reached from this machine alone.
    #[setters(into)]
    pub(crate) host: String,
    /// The port, which is 8000 by default. With 0, the system picks a free one.
    pub(crate) port: u16,
    /// The most rows that are joined into one run, which is 32 by default. A larger request runs by itself.
    pub(crate) max_batch: usize,
    /// The most requests that wait for each model, which is 1,024 by default. Another gets 503.
    pub(crate) max_queue: usize,
    /// The most bytes in a request's body, which is 256 MiB by default. A larger one gets 413. All bodies and answers may
    /// have four times as many, and beyond that a request gets 503.
    pub(crate) max_body: usize,
    /// How long a run may take, which is two minutes by default. A longer one gets 504, and a request that has waited for
    /// as long gets 503.
    pub(crate) timeout: Duration,
    /// How each model is prepared. The threads are those of the whole server.
    pub(crate) session: SessionOptions,
}

impl ServerOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 8000,
            max_batch: 32,
            max_queue: 1024,
            max_body: 256 << 20,
            timeout: Duration::from_secs(120),
            session: SessionOptions::new(),
        }
    }
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self::new()
    }
}
