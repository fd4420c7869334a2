use std::process::ExitCode;
use std::time::Duration;

use foldline::engine::Monitor;
use foldline::process::{Access, AccessSettings};
use foldline::{Error, Result, Servers, Service, Shutdown, Uuid, process};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::time::timeout;

use crate::{migrate, output};

/// Long enough to see a living owner renew its claim.
const CHECK_LIMIT: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub migrate: migrate::Settings,
    #[command(flatten)]
    pub access: AccessSettings,
    #[command(flatten)]
    pub process: process::Settings,
    #[command(flatten)]
    api: order_api::Settings,
    #[command(flatten)]
    pub console: foldline_console::Settings,
}

pub fn main(args: Args) -> ExitCode {
    process::run("foldline", &args.process, |shutdown| run(&args, shutdown))
}

async fn run(args: &Args, shutdown: Shutdown) -> Result<()> {
    let Args { migrate, .. } = args;
    let servers = migrate.servers.servers()?;
    let (access, made_up) = access(&args.access)?;
    if let Some(token) = made_up {
        // It is printed rather than logged, since logs are collected and kept.
        output::line(format_args!("FOLDLINE_TOKEN is not set, so this run has its own: {token}"))
            .map_err(Error::fatal)?;
    }
    let Some(stock) = shutdown.run_until_cancelled(prepare(migrate, &servers)).await.transpose()? else {
        return Ok(());
    };

    let mut services = Vec::new();
    if !stock.is_empty() {
        let api = order_api::serve(&migrate.servers.servers()?, &args.api, access.clone(), shutdown.clone())?;
        services.push(api.boxed_local());
    }
    let store = migrate.servers.postgres.store()?;
    services.push(foldline_console::serve(store, &args.console, access, shutdown.clone())?.boxed_local());
    services.push(pipeline(migrate, &servers, &stock, &shutdown).boxed_local());
    try_join_all(services).await.map(drop)
}

/// Migrates, and returns the stock services to run. It waits for Postgres, and for no other server.
async fn prepare(migrate: &migrate::Settings, servers: &Servers) -> Result<Vec<Service>> {
    let monitor = Monitor::new("migrate");
    monitor.retry("Postgres", || migrate.migrate_store(&servers.store)).await?;
    let stock = monitor.retry("Postgres", || migrate.stock_services(servers)).await?;
    if !stock.is_empty() {
        // Commands write `orders_view`, so it must exist before the first of them.
        let stats = [stats_projector::service()];
        monitor.retry("Postgres", || migrate.register(&stats, servers)).await?;
    }
    Ok(stock)
}

/// Runs the relay and the projectors.
async fn pipeline(
    migrate: &migrate::Settings,
    servers: &Servers,
    stock: &[Service],
    shutdown: &Shutdown,
) -> Result<()> {
    // Another owner that shows itself in one server must not lose the others meanwhile.
    let check = async |service: &Service| service.check(servers, &migrate.projector).await.or_else(Error::if_fatal);
    let checked = timeout(CHECK_LIMIT, try_join_all(stock.iter().map(check)));
    shutdown.run_until_cancelled(checked).await.and_then(Result::ok).transpose()?;

    let mut services = Vec::new();
    if servers.kafka.is_some() {
        services.push(foldline::relay::run(servers, shutdown.clone()).boxed_local());
    }
    for service in stock {
        // Each has its own connections, as it would in a process of its own, so that none can starve another.
        let servers = migrate.servers.servers()?;
        services.push(async move { service.run(&servers, &migrate.projector, shutdown.clone()).await }.boxed_local());
    }
    try_join_all(services).await.map(drop)
}

/// Makes a token if none is set, and then returns that too.
pub fn access(settings: &AccessSettings) -> Result<(Access, Option<String>)> {
    if settings.token_file.is_some() || settings.token.as_ref().is_some_and(|token| !token.expose().is_empty()) {
        return Ok((settings.access()?, None));
    }
    let token = Uuid::new_v4().simple().to_string();
    Ok((AccessSettings { token: Some(token.as_str().into()), ..settings.clone() }.access()?, Some(token)))
}
