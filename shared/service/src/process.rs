use std::process::ExitCode;
use std::time::Duration;

use foldline_engine::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::otlp::Exporter;
use crate::{Settings, Shutdown, health, http, logs};

/// Nothing is lost by leaving before the work is done, so a server that hangs cannot hold up an exit.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(7);

/// The body of a service's `main`: runs `work` until it fails, or ends after SIGTERM or SIGINT.
/// An error is printed as one line, and makes the exit code 1.
pub fn run<F: Future<Output = Result<()>>>(
    name: &str,
    settings: &Settings,
    work: impl FnOnce(Shutdown) -> F,
) -> ExitCode {
    match try_run(name, settings, work) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn try_run<F: Future<Output = Result<()>>>(
    name: &str,
    settings: &Settings,
    work: impl FnOnce(Shutdown) -> F,
) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().map_err(Error::fatal)?;
    let exporter = Exporter::start(name, settings, runtime.handle())?;
    let result = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::fatal)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::fatal)?;
        logs::start_logs(&settings.log, settings.log_format)?;
        let shutdown = Shutdown::new();
        let work = work(shutdown.clone());
        health::STUCK_AFTER.get_or_init(|| Duration::from_secs(settings.stuck_seconds));
        http::TIMEOUT.get_or_init(|| Duration::from_secs(settings.http_timeout_seconds));
        health::serve_probes(health::listen("metrics", settings.metrics_addr)?).map_err(Error::fatal)?;
        let told_to_end = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            tracing::info!(service = name, "stopping");
            health::set_ready(false);
            shutdown.cancel();
            tokio::time::sleep(SHUTDOWN_LIMIT).await;
        };
        tokio::select! {
            result = work => result,
            () = told_to_end => Ok(()),
        }
    });
    if let Some(exporter) = exporter {
        exporter.flush();
    }
    runtime.shutdown_background();
    result
}
