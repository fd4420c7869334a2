use foldline::{Lane, Result, Servers};

use crate::migrate::{Args, Settings, categories, check_topics, report};
use crate::output::remark;
use crate::{Outcome, reachable_store};

const DONE: &str = "What was abandoned is now this store's. For ten minutes, your own projections and the relay take \
    over theirs as they start.";

pub async fn main(Args { format, settings }: Args) -> Outcome {
    let servers = settings.servers.servers()?;
    reachable_store(&settings.servers.postgres).await?;
    settings.migrate_store(&servers.store).await?;
    remark("watching for up to 15 s, to be sure that no other installation still runs");
    servers.store.control().allow_takeover(true).await?;
    if let Err(error) = take_over(&settings, &servers).await {
        servers.store.control().allow_takeover(false).await?;
        return Err(error.into());
    }
    report(&servers.store, format, DONE).await
}

async fn take_over(settings: &Settings, servers: &Servers) -> Result<()> {
    let stock = settings.stock_services(servers).await?;
    tokio::try_join!(check_topics(&stock, servers), settings.check(&stock, servers))?;
    settings.register(&stock, servers).await?;
    servers.claim_topics(&categories(&stock, &servers.store).await?, &Lane::ALL).await
}
