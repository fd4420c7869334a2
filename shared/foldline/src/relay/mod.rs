//! The outbox relay: publishes every stored event to Kafka, at least once and in its stream's order.
//!
//! Run any number. One holds a lease and works; the store refuses the progress of any other.

mod encoder;
mod lane;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldline_engine::{Error, Monitor, Result};
use foldline_kafka::Topics;
use foldline_postgres::control::Troubles;
use foldline_projection::{Lane, Uuid};
use foldline_service::Shutdown;
use lane::Relay;
use prometheus::{IntGauge, register_int_gauge};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Servers;
use crate::persist::persist;
use crate::runner::{Precedence, resign};

const NAME: &str = "outbox-relay";
const TICK: Duration = Duration::from_secs(1);

static LEADER: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("foldline_relay_leader", "1 while this relay holds the lease").expect("it is registered once")
});

/// Runs until `shutdown`, or an error that needs a person. It waits out outages.
pub async fn run(servers: &Servers, shutdown: Shutdown) -> Result<()> {
    let kafka = servers.needed_kafka()?.clone();
    let (standing, _) = watch::channel(None);
    let relay = Arc::new(Relay {
        topics: Topics::new(&kafka)?,
        kafka,
        servers: servers.clone(),
        id: Uuid::new_v4(),
        standing,
        precedence: Precedence::default(),
        shutdown: shutdown.clone(),
    });
    let mut lanes = JoinSet::new();
    let ended = shutdown.run_until_cancelled(contend(&relay, &mut lanes)).await;
    // A saved cursor spares the next relay from publishing the same again.
    let _ = timeout(Duration::from_secs(3), async { while lanes.join_next().await.is_some() {} }).await;
    lanes.abort_all();
    resign(&servers.store, relay.id).await;
    ended.unwrap_or(Ok(()))
}

/// Keeps the lanes running while this relay holds the lease, and stopped while it does not.
async fn contend(relay: &Arc<Relay>, lanes: &mut JoinSet<Result<()>>) -> Result<()> {
    let (monitor, store) = (Monitor::new(NAME), &relay.servers.store);
    let mut troubles = Troubles::new(store, NAME);
    LEADER.set(0);
    loop {
        troubles.report().await;
        let Some(standing) = monitor.attempt("Postgres", store.relay_standing(relay.id)).await? else { continue };
        foldline_service::set_ready(true);
        LEADER.set(standing.leads.into());
        match (standing.leads, lanes.is_empty()) {
            (true, true) => {
                tracing::info!("leading");
                Lane::ALL.into_iter().for_each(|lane| drop(lanes.spawn(publish(relay.clone(), lane))));
            }
            (false, false) => {
                tracing::warn!("standing by: another relay has the lease, or the store was rolled back");
                lanes.shutdown().await;
            }
            _ => {}
        }
        relay.standing.send_replace(Some(standing));
        tokio::select! {
            Some(ended) = lanes.join_next() => ended.map_err(|panic| Error::fatal(format!("the relay crashed: {panic}")))??,
            () = sleep(TICK) => {}
        }
    }
}

async fn publish(relay: Arc<Relay>, lane: Lane) -> Result<()> {
    persist(NAME, &relay.shutdown, || relay.publish_lane(lane)).await
}
