//! Every phase of every kind of rebuild.

use super::crashes::{CAUGHT_UP, FILLED, SWITCHED, VERIFIED, survives_kills};

const PHASES: [&str; 4] = [FILLED, VERIFIED, CAUGHT_UP, SWITCHED];

#[tokio::test]
#[ignore = "each kill waits for leases to run out"]
async fn a_rebuild_in_postgres_survives_a_kill_at_every_phase() {
    survives_kills("stats", &PHASES).await;
}

#[tokio::test]
#[ignore = "each kill waits for leases to run out"]
async fn a_rebuild_in_elasticsearch_survives_a_kill_at_every_phase() {
    survives_kills("search", &PHASES).await;
}

#[tokio::test]
#[ignore = "each kill waits for leases to run out"]
async fn a_rebuild_in_redis_survives_a_kill_at_every_phase() {
    survives_kills("cache", &PHASES).await;
}
