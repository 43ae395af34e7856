use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use sardonyx_graph::{self as ir, canonical_domain};
use sardonyx_ir::Shared;
use sardonyx_runtime::{Cancellation, Options, StopCallback};
use sardonyx_tensor::Result;

use crate::custom::kernel::op_of;
use crate::{CustomOperator, Node};

/// How [`Session::with_options`](crate::Session::with_options) prepares a model.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionOptions {
    pub(crate) engine: Options,
    pub(crate) profiling: bool,
    pub(crate) squeezes_scalars: bool,
}

/// Limits on one run. A run that reaches one stops promptly, even inside a loop or a long kernel, with
/// [`ErrorKind::Interrupted`](sardonyx_tensor::ErrorKind::Interrupted). The session can then be used again.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RunOptions {
    timeout: Option<Duration>,
    cancel: Option<CancelToken>,
    stop_callback: Option<Shared<dyn Fn() -> bool + Send + Sync>>,
}

/// Stops runs from another thread. Its clones are the same token.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl SessionOptions {
    /// All cores, every optimisation, and the declared outputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most threads that a run may use, the caller's included. Zero means all that the process may.
    ///
    /// Results do not depend on it.
    pub fn threads(mut self, threads: usize) -> Self {
        self.engine.threads = threads;
        self
    }

    /// Whether the optimiser runs. Turn it off to find out whether it causes a wrong result.
    pub fn optimize(mut self, optimize: bool) -> Self {
        self.engine.optimize = optimize;
        self
    }

    /// Whether to skip the rewrites that change rounding: Winograd convolution, fused attention and activations, merged
    /// biases, QDQ fusion, and keeping float32 between float16 operators.
    pub fn strict_rounding(mut self, strict: bool) -> Self {
        self.engine.strict = strict;
        self
    }

    /// The values to compute in place of the declared outputs: any of the main graph.
    pub fn outputs(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.engine.outputs = Some(names.into_iter().map(|name| name.as_ref().to_owned()).collect());
        self
    }

    /// Seeds the random operators that have no seed of their own, so that sessions with the same seed draw the same
    /// numbers.
    pub fn seed(mut self, seed: u64) -> Self {
        self.engine.seed = Some(seed);
        self
    }

    /// Whether to time every kernel of every run, until [`Session::end_profiling`](crate::Session::end_profiling).
    pub fn profiling(mut self, profiling: bool) -> Self {
        self.profiling = profiling;
        self
    }

    /// Runs the nodes of this domain and name with an operator of your own, which `build` makes from each node.
    ///
    /// It serves every opset, in subgraphs and functions too. It takes the place of a function or a built-in
    /// operator of that name, and of one that was registered before.
    pub fn custom_operator<T: CustomOperator>(
        mut self,
        domain: &str,
        name: &str,
        build: impl Fn(Node<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let read = move |node: &ir::Node| op_of(|| build(Node(node)));
        self.engine.custom.0.insert((canonical_domain(domain).into(), name.into()), Arc::new(read));
        self
    }

    /// Lets a scalar input take any tensor of one element, as ONNX Runtime does.
    #[doc(hidden)]
    pub fn squeeze_scalars(mut self, squeezes: bool) -> Self {
        self.squeezes_scalars = squeezes;
        self
    }

    #[doc(hidden)]
    pub fn thread_limit(&self) -> usize {
        self.engine.threads
    }

    #[doc(hidden)]
    pub fn chosen_outputs(&self) -> Option<&[String]> {
        self.engine.outputs.as_deref()
    }

    #[doc(hidden)]
    pub fn has_custom_operators(&self) -> bool {
        !self.engine.custom.0.is_empty()
    }

    #[doc(hidden)]
    pub fn with_declared_outputs(&self) -> Self {
        Self { engine: Options { outputs: None, ..self.engine.clone() }, ..*self }
    }
}

impl RunOptions {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long a run may take, from its own start.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Lets this token stop the run.
    pub fn cancel_token(mut self, token: &CancelToken) -> Self {
        self.cancel = Some(token.clone());
        self
    }

    /// Stops the run once this function returns true. It is called often, on the run's own thread, so it should be
    /// quick.
    pub fn stop_if(mut self, stops: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.stop_callback = Some((Arc::new(stops) as StopCallback).into());
        self
    }

    /// Like [`stop_if`](Self::stop_if), but keeps the function that is set already.
    #[doc(hidden)]
    pub fn also_stop_if(mut self, stops: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let before = self.stop_callback.take();
        self.stop_if(move || stops() || before.as_ref().is_some_and(|before| before()))
    }

    pub(crate) fn start(&self) -> Cancellation {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let cancelled = self.cancel.as_ref().map(|token| token.0.clone());
        Cancellation::new(deadline, cancelled, self.stop_callback.clone().map(Shared::into_inner))
    }
}

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops every run that has this token, now or later.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
