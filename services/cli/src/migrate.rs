use std::collections::BTreeSet;

use foldline::engine::Class;
use foldline::{Lane, ProjectorSettings, Result, ServerSettings, Servers, Service, Store};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::output::{Format, line, remark};
use crate::{Outcome, reachable_store};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Settings {
    /// Leave out the order read models, from now on. --store-only=false adds them after all
    #[arg(long, env = "FOLDLINE_STORE_ONLY", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    store_only: Option<bool>,
    /// The schema that holds the read models' views, from now on. Those that exist move there [default: public]
    #[arg(long, env = "FOLDLINE_VIEW_SCHEMA", value_name = "NAME")]
    view_schema: Option<String>,
    #[command(flatten)]
    pub servers: ServerSettings,
    #[command(flatten)]
    pub projector: ProjectorSettings,
}

impl Settings {
    /// Creates or upgrades the store, and has it remember what was chosen.
    pub async fn migrate_store(&self, store: &Store) -> Result<()> {
        store.migrate().await?;
        foldline::schemas::add_common(store).await?;
        if let Some(schema) = self.view_schema.as_ref().filter(|schema| !schema.is_empty()) {
            store.set_view_schema(schema).await?;
        }
        if let Some(store_only) = self.store_only {
            // Beside order models that run elsewhere, the flag speaks only for this process.
            let registered = store.control().status().await?.projections;
            let has = |name| registered.iter().any(|each| each.name == name);
            store.set_store_only(store_only && !(has(stats_projector::STATS) && has(stats_projector::STOCK))).await?;
        }
        Ok(())
    }

    /// The stock projectors whose servers are set, unless the store is to have none.
    pub async fn stock_services(&self, servers: &Servers) -> Result<Vec<Service>> {
        if self.store_only == Some(true) || servers.store.is_store_only().await? {
            return Ok(Vec::new());
        }
        let search = servers.elasticsearch.as_ref().map(|_| search_projector::service());
        let cache = servers.redis.as_ref().map(|_| cache_projector::service());
        Ok([Some(stats_projector::service()), search, cache].into_iter().flatten().collect())
    }

    /// Fails if any of the services needs a name that is someone else's. It changes nothing.
    pub async fn check(&self, services: &[Service], servers: &Servers) -> Result<()> {
        try_join_all(services.iter().map(|service| service.check(servers, &self.projector))).await.map(drop)
    }

    /// Registers all of the stock services with their events' schemas, or none if the check fails.
    pub async fn register(&self, services: &[Service], servers: &Servers) -> Result<()> {
        self.check(services, servers).await?;
        for (category, kind, avsc) in foldline_orders::SCHEMAS.iter().filter(|_| !services.is_empty()) {
            foldline::schemas::add(&servers.store, category, kind, avsc).await?;
        }
        for service in services {
            service.register(servers, &self.projector).await?;
        }
        Ok(())
    }
}

pub async fn main(Args { format, settings }: Args) -> Outcome {
    let servers = settings.servers.servers()?;
    reachable_store(&settings.servers.postgres).await?;
    settings.migrate_store(&servers.store).await?;
    servers.store.reveal_hidden_events().await?;
    let stock = settings.stock_services(&servers).await?;
    let topics = async {
        // Migrating needs no broker, and whoever uses a topic checks again.
        match check_topics(&stock, &servers).await {
            Err(error) if error.class != Class::Fatal => {
                remark(format_args!("cannot check who owns the topics: {error}"))
            }
            checked => checked?,
        }
        Ok(())
    };
    tokio::try_join!(topics, settings.check(&stock, &servers))?;
    settings.register(&stock, &servers).await?;
    report(&servers.store, format, "The store is ready.").await
}

/// The categories that have events or readers, or will have once these stock services are registered.
pub async fn categories(stock: &[Service], store: &Store) -> Result<Vec<String>> {
    let mut categories = BTreeSet::from_iter(store.categories().await?);
    categories.extend(foldline_orders::SCHEMAS.iter().filter(|_| !stock.is_empty()).map(|schema| schema.0.to_owned()));
    Ok(Vec::from_iter(categories))
}

/// Fails if a topic that the relay will need is another installation's.
pub async fn check_topics(stock: &[Service], servers: &Servers) -> Result<()> {
    servers.check_topics(&categories(stock, &servers.store).await?, &Lane::ALL).await
}

pub async fn report(store: &Store, format: Format, verdict: &str) -> Outcome {
    let names = Vec::from_iter(store.control().status().await?.projections.into_iter().map(|each| each.name));
    let listed = if names.is_empty() { "none".into() } else { names.join(", ") };
    format.print(&json!({ "projections": names }), |_| line(format_args!("{verdict} Projections: {listed}")))?;
    Ok(true)
}
