use std::net::{SocketAddr, TcpListener};
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use foldline_engine::{Error, Monitor, Result};
use prometheus::proto::MetricFamily;

use crate::Shutdown;

type Measure = Box<dyn Fn() -> Pin<Box<dyn Future<Output = Vec<MetricFamily>> + Send>> + Send + Sync>;

static MEASURE: OnceLock<Measure> = OnceLock::new();
static READY: AtomicBool = AtomicBool::new(false);
pub(crate) static STUCK_AFTER: OnceLock<Duration> = OnceLock::new();

/// Sets what `/readyz` answers. A service calls it once it has started its work.
pub fn set_ready(ready: bool) {
    READY.store(ready, Ordering::Relaxed);
}

/// Adds metrics that are measured anew for each scrape, on the caller's runtime. A process has one such source: the first.
pub fn measure_at_scrape<F>(measure: impl Fn() -> F + Send + Sync + 'static)
where
    F: Future<Output = Vec<MetricFamily>> + Send + 'static,
{
    let runtime = tokio::runtime::Handle::current();
    let _ = MEASURE.set(Box::new(move || {
        let task = runtime.spawn(measure());
        Box::pin(async { task.await.unwrap_or_default() })
    }));
}

/// `/healthz`, `/readyz` and `/metrics`, which need no token.
pub fn probes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new().route("/healthz", get(healthz)).route("/readyz", get(readyz)).route("/metrics", get(metrics))
}

/// Binds an address, and logs the port that it got. `what` is `metrics`, `api` or `console`.
pub fn listen(what: &str, addr: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let listener = TcpListener::bind(addr)?;
        listener.set_nonblocking(true)?;
        tracing::info!(what, addr = %listener.local_addr()?, "listening");
        std::io::Result::Ok(listener)
    };
    let setting = format!("FOLDLINE_{}_ADDR", what.to_uppercase());
    bind().map_err(|error| Error::fatal(format!("cannot listen on {addr}: {error}; set {setting}")))
}

/// On a thread of its own, so that it can say what is stuck even if that has taken every worker.
pub(crate) fn serve_probes(listener: TcpListener) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // It is never told to end: the probes answer for as long as the process lives.
    let serve = crate::serve(listener, probes(), Shutdown::new());
    std::thread::Builder::new().name("probes".into()).spawn(move || runtime.block_on(serve)).map(drop)
}

/// A restart cures a stuck loop and not an outage, so only the first fails this.
async fn healthz() -> (StatusCode, String) {
    let limit = STUCK_AFTER.get().copied().unwrap_or(Duration::from_secs(90));
    match Monitor::all().into_iter().find(|monitor| monitor.silence() > limit) {
        Some(stuck) => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{} has been stuck for {} s\n", stuck.name(), stuck.silence().as_secs()),
        ),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn readyz() -> (StatusCode, &'static str) {
    match READY.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n"),
    }
}

async fn metrics() -> impl IntoResponse {
    let mut families = prometheus::gather();
    if let Some(measure) = MEASURE.get() {
        families.extend(measure().await);
    }
    let text = prometheus::TextEncoder::new().encode_to_string(&families);
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR))
}
