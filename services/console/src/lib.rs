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
use std::path::PathBuf;
use std::sync::Arc;

use axum::{Router, middleware};
use foldline::engine::Secret;
use foldline::process::{self, Access, listen, measure_at_scrape, probes};
use foldline::{Result, Shutdown, Store};

use crate::status::SharedStatus;

/// Where the console listens, and who else may read its schemas.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Console")]
pub struct Settings {
    /// Where the page, its API and the schema registry listen. Port 0 picks a free one, which is logged
    #[arg(long, env = "FOLDLINE_CONSOLE_ADDR", default_value = "127.0.0.1:8081", value_name = "ADDR")]
    pub console_addr: SocketAddr,

    /// A token that opens the schema registry and nothing else, for those who consume the topics
    #[arg(long, env = "FOLDLINE_SCHEMA_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub schema_token: Option<Secret>,

    /// A file that holds the schema token
    #[arg(long, env = "FOLDLINE_SCHEMA_TOKEN_FILE", value_name = "FILE")]
    pub schema_token_file: Option<PathBuf>,
}

impl Settings {
    /// Who may use the schema registry. It fails if the schema token would open more than that.
    pub fn registry_access(&self, access: &Access) -> Result<Access> {
        access.clone().with_reader("FOLDLINE_SCHEMA_TOKEN", &self.schema_token_file, &self.schema_token)
    }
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
    let registry_access = settings.registry_access(&access)?;
    let listener = listen("console", settings.console_addr)?;
    let status = Arc::new(SharedStatus::new(store.control()));
    let measured = status.clone();
    measure_at_scrape(move || metrics::measure(measured.clone()));

    // Confluent's clients try paths that only newer registries have, and go on after a 404 but not after a 401.
    let registry = registry::routes()
        .fallback(refusal::no_such_path)
        .layer(middleware::from_fn_with_state(registry_access, guard::admit));
    let routes = Router::new()
        .merge(page::routes())
        .nest("/api", api::routes())
        .layer(middleware::from_fn_with_state(access, guard::admit))
        .merge(registry)
        .merge(probes())
        .layer(middleware::map_response(guard::confine))
        .with_state(Console { store, status });
    Ok(process::serve(listener, routes, shutdown))
}
