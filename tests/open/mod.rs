//! The event stream as other teams meet it: schemas, other languages, reactions, priorities, traces and sizing.

mod fulfilment;
mod lanes;
mod plan;
mod python;
mod reactions;
mod registry;
mod schemas;
mod traces;

use harness::{Process, World};
use serde_json::{Value, json};

/// A migrated world whose only read models are those in Postgres.
async fn world() -> World {
    let world = unmigrated_world().await;
    world.foldline(&["migrate"]).await;
    world
}

async fn unmigrated_world() -> World {
    let mut world = World::new().await;
    world.settings.retain(|name, _| name != "ELASTICSEARCH_URL" && name != "REDIS_URL");
    world.set("KAFKA_PARTITIONS", "2");
    world
}

/// Returns once the projector reads the topics, so that what is appended next reaches it through Kafka.
async fn follows_topics(projector: &mut Process, name: &str, lanes: &[&str]) {
    harness::until(&format!("{name} has partitions"), async || {
        projector.assert_running();
        let log = projector.log();
        let lines = Vec::from_iter(log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
        let assigned = |lane: &&str| {
            lines
                .iter()
                .any(|line| line["message"] == "assigned" && line["projection"] == name && line["lane"] == *lane)
        };
        lanes.iter().all(assigned)
    })
    .await;
}

/// The events of an order of one line, up to its confirmation.
fn confirmed_order(price: &str) -> Value {
    json!([
        {"type": "OrderCreated", "data": {"customerId": "c1", "currency": "GBP"}},
        {"type": "OrderItemAdded", "data": {"productId": "p1", "name": "Lamp", "quantity": 2, "unitPrice": price}},
        {"type": "OrderConfirmed", "data": {}},
    ])
}

async fn json_of(world: &World, args: &[&str]) -> Value {
    serde_json::from_str(&world.foldline(&[args, &["--json"]].concat()).await).unwrap()
}

/// The sum of a counter's series, of which there must be some.
async fn metric(process: &mut Process, name: &str) -> u64 {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let page = client.get(process.url("metrics").await + "/metrics").send().await.unwrap().text().await.unwrap();
    let values = page.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' ')?.1.parse::<u64>().ok());
    values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("there is no {name} in {page}"))
}
