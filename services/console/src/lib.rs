//! The operator's page and API, lag metrics, and the read half of Confluent's schema registry API.
//!
//! It needs only Postgres, keeps nothing of its own, and does nothing while nobody asks.

mod api;
mod guard;
mod metrics;
mod page;
mod refusal;
mod registry;
mod status;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::{Router, middleware};
use foldline::process::{self, Access, listen, measure_at_scrape, probes};
use foldline::{Result, Shutdown, Store};

use crate::status::SharedStatus;

/// Where the console listens.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Console")]
pub struct Settings {
    /// Where the page, its API and the schema registry listen. Port 0 picks a free one, which is logged
    #[arg(long, env = "FOLDLINE_CONSOLE_ADDR", default_value = "127.0.0.1:8081", value_name = "ADDR")]
    pub console_addr: SocketAddr,
}

#[derive(Clone)]
struct Console {
    store: Store,
    status: Arc<SharedStatus>,
}

/// Binds the address and adds the lag metrics to this process's `/metrics`. The future answers until `shutdown`.
pub fn serve(
    store: Store,
    settings: &Settings,
    access: Access,
    shutdown: Shutdown,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let listener = listen("console", settings.console_addr)?;
    let status = Arc::new(SharedStatus::new(store.control()));
    let measured = status.clone();
    measure_at_scrape(move || metrics::measure(measured.clone()));

    let routes = Router::new()
        .merge(page::routes())
        .nest("/api", api::routes())
        .merge(registry::routes())
        .fallback(refusal::no_such_path)
        .layer(middleware::from_fn_with_state(access, guard::admit))
        .merge(probes())
        .layer(middleware::map_response(guard::confine))
        .with_state(Console { store, status });
    Ok(process::serve(listener, routes, shutdown))
}
