//! Several projections in one process, and where they read.

use std::sync::Arc;

use foldline::testkit::counter::Counter;
use foldline::testkit::counter::CounterEvent::{Added, Shown};
use foldline::{Hashes, Index, Service};
use harness::{Model, Proxy, World, until};
use serde_json::{Value, json};

use super::support::{Running, append, counter_tables, rows, until_rows, without_kafka};

#[tokio::test]
async fn a_projection_that_hangs_or_fails_holds_up_no_other() {
    let (world, mut servers) = without_kafka().await;
    let (silent, broken) =
        (Proxy::to(&world.settings["ELASTICSEARCH_URL"]).await, Proxy::to(&world.settings["REDIS_URL"]).await);
    let search = foldline::elasticsearch::Settings { elasticsearch_url: Some(silent.url().into()), ..<_>::default() };
    let cache = foldline::redis::Settings { redis_url: Some(broken.url().into()), ..<_>::default() };
    (servers.elasticsearch, servers.redis) = (search.client().unwrap(), cache.client().unwrap());
    let service = Service::new("test")
        .project::<Counter>("hangs", Index::new("counters", json!({})))
        .project::<Counter>("fails", Hashes::new("counter:{id}"))
        .project::<Counter>("table", counter_tables())
        .project::<Counter>("board", Arc::new(hotel::Board::default()));
    let _running = Running::start(service, &servers);
    append(&servers.store, "counter-a", [Shown { label: "red".into() }]).await;
    until_rows(&world, "(select count(*) from foldline.projections)", &["(4)"]).await;
    world.foldline(&["wait"]).await;

    silent.black_hole();
    broken.cut();
    for count in 1..=5 {
        append(&servers.store, "counter-a", [Added { amount: 1 }]).await;
        until_rows(&world, "counters", &[format!("(a,red,{count})")]).await;
    }
    until("each has a checkpoint of its own", async || {
        let status = servers.store.control().status().await.unwrap();
        let lags = Vec::from_iter(status.projections.iter().map(|each| (each.name.as_str(), each.lag_events)));
        lags == [("board", 0), ("fails", 5), ("hangs", 5), ("table", 0)]
    })
    .await;

    silent.restore();
    broken.restore();
    world.foldline(&["wait"]).await;
    world.foldline(&["verify"]).await;
}

#[tokio::test]
async fn kafka_can_be_added_and_taken_away_with_no_rebuild() {
    let mut world = World::new().await;
    let brokers = world.settings["KAFKA_BROKERS"].clone();
    world.settings.retain(|name, _| !["KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"].contains(&name.as_str()));
    let item = json!({"type": "OrderItemAdded", "data": {"productId": "p", "quantity": 2, "unitPrice": "1.50"}});
    let order =
        json!([{"type": "OrderCreated", "data": {"customerId": "c"}}, item, {"type": "OrderConfirmed", "data": {}}]);
    let mut generations = Vec::new();
    for (round, with_kafka) in [false, true, false].into_iter().enumerate() {
        let launch = world.launch("foldline").args(["run"]);
        let mut run = if with_kafka { launch.env("KAFKA_BROKERS", &brokers) } else { launch }.spawn();
        run.ready().await;
        until("both projections read from where they should", async || {
            let status: Value = serde_json::from_str(&world.foldline(&["status", "--json"]).await).unwrap();
            [0, 1].iter().all(|index| status["projections"][index]["fromKafka"] == with_kafka)
        })
        .await;
        world.append(&format!("order-{round}"), order.clone()).await;
        world.foldline(&["wait"]).await;
        world.append("order-0", json!([item])).await;
        world.converges(Model::POSTGRES).await;

        generations.push(rows(&world, "(select projection, number from foldline.generations)").await.unwrap());
        assert!(round == 0 || !run.log().contains("filling from the store"), "{}", run.log());
        assert!(run.terminate().await.success());
        world.append("order-0", json!([item])).await;
    }
    assert!(generations.iter().all(|each| *each == generations[0]), "{generations:?}");
}
