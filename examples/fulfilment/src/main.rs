//! Four teams react to one confirmed order, each at its own pace. A declined payment cancels the order, and the others
//! then undo their work.

mod audit_log;
mod billing;
mod notification;
mod warehouse;

use std::process::ExitCode;

use audit_log::AuditLog;
use billing::Billing;
use foldline::engine::Monitor;
use foldline::postgres::sqlx;
use foldline::{
    AsOf, Error, Event, LoadError, Outcome, ProjectorSettings, ServerSettings, Service, Shutdown, Store, main_with,
};
use foldline_orders::{Document, OrderDocument};
use notification::Notification;
use warehouse::Warehouse;

#[derive(clap::Args)]
struct Settings {
    /// The reactions to run in this process
    #[arg(default_values = ["billing", "warehouse", "notification", "audit-log"])]
    teams: Vec<Team>,
    #[command(flatten)]
    servers: ServerSettings,
    #[command(flatten)]
    projector: ProjectorSettings,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Team {
    Billing,
    Warehouse,
    Notification,
    AuditLog,
}

fn main() -> ExitCode {
    main_with("fulfilment", "Bills, picks, announces and logs orders", run)
}

async fn run(settings: Settings, shutdown: Shutdown) -> foldline::Result<()> {
    let servers = settings.servers.servers()?;
    let create_tables = || async {
        sqlx::raw_sql(include_str!("tables.sql")).execute(servers.store.pool()).await.map_err(Error::transient)
    };
    Monitor::new("fulfilment").retry("Postgres", create_tables).await?;

    let service = settings.teams.iter().fold(Service::new("fulfilment"), |service, team| match team {
        Team::Billing => service.react("billing", |servers| Billing(servers.store.clone())),
        Team::Warehouse => service.react("warehouse", |servers| Warehouse(servers.store.clone())),
        Team::Notification => service.react("notification", |servers| Notification(servers.store.clone())),
        Team::AuditLog => service.react("audit_log", |servers| AuditLog(servers.store.clone())),
    });
    service.run(&servers, &settings.projector, shutdown).await
}

/// The order as it was at this event, so that a second delivery sees what the first one saw.
async fn order_at(store: &Store, stored: &Event) -> Result<Document, Outcome> {
    match store.live::<OrderDocument>(stored.stream_id(), AsOf::Version(stored.version)).await {
        Ok(folded) => folded.view().ok_or_else(|| Outcome::Park("the order was never created".into())),
        Err(unreadable @ LoadError::Unreadable { .. }) => Err(Outcome::Park(unreadable.to_string())),
        Err(outage) => Err(outage.into()),
    }
}
