//! The listening socket, its connections, and an orderly end.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use sardonyx_kernels::Crew;
use sardonyx_session::{AsModel, CancelToken};
use sardonyx_tensor::{Error, Result, bail, err};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_io_timeout::TimeoutStream;

use crate::ServerOptions;
use crate::body::{Budget, PATIENCE};
use crate::model::Served;
use crate::routes::Routes;

/// The connections that the system holds until they are accepted.
const BACKLOG: u32 = 4096;

/// How often a cancel token is looked at, and how long the listener rests when it has run out of descriptors.
const PAUSE: Duration = Duration::from_millis(50);

/// Serves models over HTTP, in the Open Inference Protocol.
///
/// Requests that wait are joined into batches, where the model is proved to keep its rows apart.
///
/// ```no_run
/// use sardonyx::{Model, Server, ServerOptions};
///
/// let mut server = Server::bind(ServerOptions::new().port(8080))?;
/// server.add("digits", &Model::load("digits.onnx")?)?;
/// server.stop_on_signals()?;
/// server.run()?;
/// # Ok::<(), sardonyx::Error>(())
/// ```
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    models: Vec<Arc<Served>>,
    options: ServerOptions,
    /// Each message asks the server to stop. A second one does not wait for the requests in hand.
    stops: (mpsc::UnboundedSender<()>, mpsc::UnboundedReceiver<()>),
    runtime: Runtime,
}

fn failed(what: &str) -> impl Fn(io::Error) -> Error {
    move |error| err!(Io, "cannot {what}: {error}")
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows, this option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl Server {
    /// Takes the port. Connections wait until [`run`](Self::run) is called.
    pub fn bind(options: ServerOptions) -> Result<Self> {
        let threads = sardonyx_kernels::Threads::up_to(options.session.thread_limit()).count();
        let mut builder = runtime::Builder::new_multi_thread();
        builder
            .worker_threads(threads.div_ceil(2))
            .max_blocking_threads(threads)
            .thread_name("sardonyx-http")
            .enable_all();
        let runtime = builder.build().map_err(failed("start the server's threads"))?;
        let addresses = (options.host.trim_matches(['[', ']']), options.port).to_socket_addrs();
        // A name such as localhost may have addresses of both kinds, and more clients try IPv4.
        let first = addresses.and_then(|addresses| {
            addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable.into())
        });
        let listener = first.and_then(|address| runtime.block_on(async { listen(address) }));
        let (address, listener) =
            listener.and_then(|listener| Ok((listener.local_addr()?, listener))).map_err(|error| {
                let hint = (error.kind() == io::ErrorKind::AddrInUse)
                    .then_some("another program has that port; choose one with --port");
                hint.into_iter().fold(
                    err!(Io, "cannot listen on port {} of {}: {error}", options.port, options.host),
                    Error::with_hint,
                )
            })?;
        Ok(Self { listener, address, models: Vec::new(), options, stops: mpsc::unbounded_channel(), runtime })
    }

    /// The address that the server listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Prepares a model, which will answer at `/v2/models/NAME`. Gives notes for the user, such as why its requests
    /// cannot be joined.
    pub fn add(&mut self, name: &str, model: &impl AsModel) -> Result<Vec<String>> {
        if name.is_empty() {
            bail!(Input, "a served model needs a name");
        } else if self.models.iter().any(|model| model.name == name) {
            return Err(err!(Input, "two models would be named {name:?}")
                .with_hint("name one yourself, as in other=model.onnx"));
        }
        let served = Served::new(name, model, &self.options)
            .map_err(|error| error.at(format_args!("cannot serve {name:?}")))?;
        let alone = served
            .batching
            .as_ref()
            .err()
            .map(|why| format!("its requests are not joined into batches, because {why}"));
        let notes = served.session.warnings().iter().cloned().chain(alone).collect();
        self.models.push(served.into());
        Ok(notes)
    }

    /// Makes Ctrl-C and `SIGTERM` stop the server once it has answered the requests in hand, and a second signal at once.
    pub fn stop_on_signals(&self) -> Result<()> {
        let _context = self.runtime.enter();
        #[cfg(unix)]
        let streams =
            [tokio::signal::unix::SignalKind::interrupt(), tokio::signal::unix::SignalKind::terminate()]
                .map(tokio::signal::unix::signal);
        #[cfg(windows)]
        let streams = [tokio::signal::windows::ctrl_c()];
        for signals in streams {
            let (mut signals, stop) = (signals.map_err(failed("watch for signals"))?, self.stops.0.clone());
            tokio::spawn(async move { while signals.recv().await.is_some() && stop.send(()).is_ok() {} });
        }
        Ok(())
    }

    /// Makes this token stop the server, once it has answered the requests in hand.
    pub fn stop_on(&self, token: &CancelToken) {
        let (token, stop) = (token.clone(), self.stops.0.clone());
        self.runtime.spawn(async move {
            while !token.is_cancelled() {
                sleep(PAUSE).await;
            }
            stop.send(())
        });
    }

    /// Answers requests until the server is stopped.
    pub fn run(self) -> Result<()> {
        let Self { listener, models, options, stops: (_open, mut stops), runtime, .. } = self;
        let (routes, crew) = (
            Arc::new(Routes { models: models.clone(), budget: Budget::new(options.max_body) }),
            Crew::default(),
        );
        thread::scope(|scope| {
            let workers = models.iter().flat_map(|model| std::iter::repeat_n(model, model.session.threads()));
            let spawned = { workers }.try_for_each(|model| {
                thread::Builder::new()
                    .name("sardonyx-run".into())
                    .spawn_scoped(scope, || model.work(&crew))
                    .map(drop)
            });
            if spawned.is_ok() {
                runtime.block_on(async {
                    let connections = GracefulShutdown::new();
                    tokio::select! {
                        () = accept(listener, routes, &connections) => {}
                        _ = stops.recv() => {}
                    }
                    // A request may have to wait for its body, for its turn and for its run.
                    tokio::select! {
                        () = connections.shutdown() => {}
                        () = sleep(PATIENCE.saturating_add(options.timeout.saturating_mul(2))) => {}
                        _ = stops.recv() => {}
                    }
                });
            }
            // This drops any request that is left, which cancels its run.
            drop(runtime);
            models.iter().for_each(|model| model.queue.close());
            spawned.map_err(failed("start the server's threads"))
        })
    }
}

async fn accept(listener: TcpListener, routes: Arc<Routes>, connections: &GracefulShutdown) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        // A client that does not read its answer would hold that in memory for ever.
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(PATIENCE));
        let routes = routes.clone();
        let service = service_fn(move |request| {
            let routes = routes.clone();
            async move { Ok::<_, Infallible>(routes.respond(request).await) }
        });
        tokio::spawn(connections.watch(builder.serve_connection(TokioIo::new(Box::pin(stream)), service)));
    }
}
