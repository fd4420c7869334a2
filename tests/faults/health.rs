//! Liveness fails only where a restart would help.

use harness::{Model, Proxy, World, until};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn a_stuck_loop_fails_liveness_and_a_longer_outage_does_not() {
    let mut world = migrated(World::new().await, &["ELASTICSEARCH_URL"]).await;
    world.set("FOLDLINE_STUCK_SECONDS", "10");
    let proxy = Proxy::to(&world.settings["ELASTICSEARCH_URL"]).await;
    proxy.cut();
    let mut search = world.launch("search-projector").env("ELASTICSEARCH_URL", proxy.url()).spawn();
    sell(&world, "", 5).await;
    trouble_is_named(&world, "search", "Elasticsearch").await;

    let mut hanging = world.spawn("hanging-projector");
    hanging.ready().await;
    assert_eq!(probe(&mut hanging, "/healthz").await.0, 200);
    world.append("job-1", json!([bare("Hung")])).await;
    let stuck = async || Some(probe(&mut hanging, "/healthz").await).filter(|(status, _)| *status == 503);
    let (_, reason) = until("the stuck loop shows", stuck).await;
    assert!(reason.starts_with("hanging has been stuck"), "{reason}");
    assert_eq!(probe(&mut search, "/healthz").await.0, 200);

    proxy.restore();
    world.converges(&[Model::Search]).await;
    until("the trouble is over", async || status_of(&world, "search").await["troubles"] == json!([])).await;
}
