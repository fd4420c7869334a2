//! The one HTTP server. No client can hold a connection for long, or keep others out.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use foldline_engine::{Error, Result};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutStream;

use crate::Shutdown;
use crate::waiting::{TimedBody, Waiting};

pub(crate) const DEFAULT_TIMEOUT_SECONDS: u64 = 20;
pub(crate) static TIMEOUT: OnceLock<Duration> = OnceLock::new();

/// Answers on a socket from [`listen`](crate::listen) until `shutdown`, and then finishes the requests in progress.
///
/// A client has `FOLDLINE_HTTP_TIMEOUT_SECONDS` to send a request's head, as long for its body, and as long to take
/// more of an answer. When connections near the limit on open files, the one that has waited longest is closed.
pub async fn serve(listener: std::net::TcpListener, routes: Router, shutdown: Shutdown) -> Result<()> {
    let mut listener = TcpListener::from_std(listener).map_err(Error::fatal)?;
    let (limit, mut tasks, mut open) = (connection_limit(), JoinSet::new(), HashMap::new());
    loop {
        tokio::select! {
            biased;
            () = shutdown.cancelled() => break,
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|aborted| aborted.id(), |(id, ())| id));
            }
            // axum's accept waits out an error, where tokio's returns it.
            (socket, _) = Listener::accept(&mut listener), if open.len() <= limit => {
                let waiting = Arc::new(Waiting::from_now());
                let task = tasks.spawn(answer(socket, routes.clone(), waiting.clone(), shutdown.clone()));
                open.insert(task.id(), (task, waiting));
                if open.len() > limit {
                    let waiters = open.values().filter_map(|(task, waiting)| Some((task, waiting.since()?)));
                    waiters.min_by_key(|(_, since)| *since).inspect(|(task, _)| task.abort());
                }
            }
        }
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
    Ok(())
}

/// A quarter of the files that the process may open: it has up to three servers, and needs files for its own work.
fn connection_limit() -> usize {
    // The soft limit is often 1,024, for the sake of `select`, which nothing here calls.
    let hard = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard });
    getrlimit(Resource::Nofile).current.and_then(|files| usize::try_from(files / 4).ok()).unwrap_or(usize::MAX)
}

async fn answer(socket: TcpStream, routes: Router, waiting: Arc<Waiting>, shutdown: Shutdown) {
    let timeout = TIMEOUT.get().copied().unwrap_or(Duration::from_secs(DEFAULT_TIMEOUT_SECONDS));
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(timeout));

    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|request: hyper::Request<_>| {
        waiting.end();
        let response = routes.call(request.map(|body| TimedBody::new(body, timeout, waiting.clone())));
        async { (response.await, waiting.begin()).0 }
    });
    // The time for a head runs from the end of the last answer, so it also ends an idle connection.
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(timeout);
    let mut connection = std::pin::pin!(server.serve_connection(TokioIo::new(Box::pin(socket)), service));
    if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
