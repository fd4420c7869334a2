use std::process::ExitCode;

use foldline::engine::Monitor;
use foldline::{Result, Shutdown, process};
use futures_util::FutureExt;
use futures_util::future::try_join_all;

use crate::migrate;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    migrate: migrate::Args,
    #[command(flatten)]
    process: process::Settings,
}

pub fn main(args: Args) -> ExitCode {
    process::run("foldline", &args.process, |shutdown| run(&args, shutdown))
}

async fn run(args: &Args, shutdown: Shutdown) -> Result<()> {
    let Args { migrate, .. } = args;
    let servers = migrate.servers.servers()?;
    let migrated = async { Monitor::new("migrate").retry("Postgres", || migrate.migrate_store(&servers)).await };
    if shutdown.run_until_cancelled(migrated).await.transpose()?.is_none() {
        return Ok(());
    }

    let mut services = Vec::new();
    if servers.kafka.is_some() {
        services.push(foldline::relay::run(&servers, shutdown.clone()).boxed_local());
    }
    for service in migrate.stock_services(&servers) {
        // Each has its own connections, as it would in a process of its own, so that none can starve another.
        let (servers, shutdown) = (migrate.servers.servers()?, shutdown.clone());
        services.push(async move { service.run(&servers, &migrate.projector, shutdown).await }.boxed_local());
    }
    try_join_all(services).await.map(drop)
}
