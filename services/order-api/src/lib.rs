//! Order commands and queries over HTTP, where a client can always read its own write.

mod commands;
mod conditions;
mod cursor;
mod guard;
mod input;
mod openapi;
mod order;
mod problem;
mod reports;
mod search;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::{Router, middleware};
use foldline::process::{self, Access, listen, probes};
use foldline::reading::{HashReader, IndexReader, LiveReader, Reads, TableReader};
use foldline::{Events, Result, Servers, Shutdown, Store};
use foldline_orders::{OrderEvent, OrderStats, StockEvent};
use stats_projector::{STATS, STOCK};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::problem::Problem;

const ORDER: &str = OrderEvent::CATEGORY;
const PRODUCT: &str = StockEvent::CATEGORY;

/// Where the API listens, and its limits.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Order API")]
pub struct Settings {
    /// Where the order API listens. Port 0 picks a free one
    #[arg(long, env = "FOLDLINE_API_ADDR", default_value = "127.0.0.1:8080", value_name = "ADDR")]
    pub api_addr: SocketAddr,

    /// How long a query waits for the write named by `after`, before it answers 503
    #[arg(long, env = "FOLDLINE_API_WAIT_MS", default_value_t = 5000, value_name = "MS")]
    #[arg(value_parser = clap::value_parser!(u64).range(100..=60_000))]
    pub api_wait_ms: u64,

    /// The most requests in progress. One more is answered 503 at once
    #[arg(long, env = "FOLDLINE_API_MAX_REQUESTS", default_value_t = 1024, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub api_max_requests: u16,
}

/// Listens at once, even if servers are down. The future serves until `shutdown`, and finishes the requests in progress.
pub fn serve(
    servers: &Servers,
    settings: &Settings,
    access: Access,
    shutdown: Shutdown,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let app = App::new(servers, Duration::from_millis(settings.api_wait_ms))?;
    let router = router(app, guard::Guard::new(access, settings.api_max_requests));
    Ok(process::serve(listen("api", settings.api_addr)?, router, shutdown))
}

fn router(app: App, guard: guard::Guard) -> Router {
    let (calls, document) = OpenApiRouter::with_openapi(openapi::outline())
        .routes(routes!(commands::create_order, search::search_orders))
        .routes(routes!(order::get_order))
        .routes(routes!(commands::add_item))
        .routes(routes!(commands::remove_item))
        .routes(routes!(commands::confirm_order))
        .routes(routes!(commands::ship_order))
        .routes(routes!(commands::cancel_order))
        .routes(routes!(reports::customer_stats))
        .routes(routes!(reports::daily_sales))
        .routes(routes!(reports::inventory))
        .split_for_parts();
    calls
        .merge(openapi::pages(&document))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such call; /docs lists them"))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "see the Allow header"))
        .layer(DefaultBodyLimit::max(input::BODY_BYTES))
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::admit))
        .layer(middleware::from_fn(guard::measure))
        .with_state(Arc::new(app))
        .merge(probes())
}

/// The store that commands write, and a reader for each thing that queries read.
struct App {
    store: Store,
    live: LiveReader,
    orders: TableReader,
    sales: TableReader,
    inventory: TableReader,
    search: Option<IndexReader>,
    cache: Option<HashReader>,
}

type State = axum::extract::State<Arc<App>>;

impl App {
    fn new(servers: &Servers, patience: Duration) -> Result<Self> {
        let store = &servers.store;
        Ok(Self {
            store: store.clone().with_inline::<OrderStats>(STATS, stats_projector::order_tables()),
            live: LiveReader::new(store, ORDER, patience),
            orders: TableReader::new(store, Reads::OneStream, &[(STATS, ORDER)], patience),
            sales: TableReader::new(store, Reads::Sums, &[(STATS, ORDER)], patience),
            inventory: TableReader::new(store, Reads::Sums, &[(STATS, ORDER), (STOCK, PRODUCT)], patience),
            search: IndexReader::new(servers, search_projector::index(), ORDER, patience),
            cache: HashReader::new(servers, cache_projector::hashes(), ORDER, patience)?,
        })
    }

    fn search(&self) -> Result<&IndexReader, Problem> {
        self.search.as_ref().ok_or_else(|| Problem::unconfigured("ELASTICSEARCH_URL"))
    }

    fn cache(&self) -> Result<&HashReader, Problem> {
        self.cache.as_ref().ok_or_else(|| Problem::unconfigured("REDIS_URL"))
    }
}
