//! A reaction of the test's own, which reads straight from the store.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use foldline::{Event, Outcome, ProjectorSettings, Reaction, Servers, Service, Shutdown, Store};
use foldline_orders::OrderEvent;
use harness::{Model, World, until};
use serde_json::json;

use super::{confirmed_order, json_of};

/// Notes every call, and fails on version 2 of the streams that it is told to.
#[derive(Clone, Default)]
struct Probe {
    calls: Arc<Mutex<BTreeMap<String, Vec<u64>>>>,
    failures: Arc<Mutex<BTreeMap<&'static str, Outcome>>>,
}

impl Reaction for Probe {
    type Event = OrderEvent;

    async fn handle(&self, _: OrderEvent, stored: &Event) -> Result<(), Outcome> {
        self.calls.lock().unwrap().entry(stored.stream.to_string()).or_default().push(stored.version);
        let failure = self.failures.lock().unwrap().get(stored.stream.as_str()).cloned();
        failure.filter(|_| stored.version == 2).map_or(Ok(()), Err)
    }
}

impl Probe {
    /// It runs until the test ends. Each test has its own name, since troubles are kept by name in a process.
    async fn start(world: &World, name: &str) -> Self {
        let (probe, servers) = (Self::default(), Servers::of(Store::at(&world.settings["DATABASE_URL"]).unwrap()));
        let (reaction, settings) = (probe.clone(), ProjectorSettings::default());
        let service = Service::new("probe").react(name, move |_| reaction.clone());
        service.register(&servers, &settings).await.unwrap();
        tokio::spawn(async move { service.run(&servers, &settings, Shutdown::new()).await.unwrap() });
        probe
    }

    fn calls(&self, stream: &str) -> Vec<u64> {
        self.calls.lock().unwrap().get(stream).cloned().unwrap_or_default()
    }
}

async fn world_without_kafka() -> World {
    let mut world = super::unmigrated_world().await;
    world.settings.remove("KAFKA_BROKERS");
    world.foldline(&["migrate"]).await;
    world
}

#[tokio::test]
async fn a_new_reaction_starts_at_the_head_and_no_rebuild_or_repair_runs_it() {
    let world = world_without_kafka().await;
    let _projector = world.spawn("stats-projector");
    world.append("order-old", confirmed_order("1")).await;
    let probe = Probe::start(&world, "newcomer").await;
    world.append("order-old", json!([{"type": "OrderShipped", "data": {}}])).await;
    world.append("order-new", confirmed_order("1")).await;
    world.foldline(&["wait"]).await;
    assert_eq!(json_of(&world, &["trace", "order-old"]).await[2]["consumers"]["newcomer"], "beforeStart");

    world.foldline(&["rebuild", "--all"]).await;
    crate::rig::spoil(&world, "stats", "orders_view set item_count = 9").await;
    world.foldline(&["verify", "--repair"]).await;
    for command in [&["rebuild", "newcomer"][..], &["verify", "newcomer", "--repair"]] {
        let refused = world.launch("foldline").args(command).output().await;
        assert!(!refused.status.success() && refused.stderr.contains("is a reaction"), "{refused:?}");
    }
    world.foldline(&["wait"]).await;
    world.converges(Model::POSTGRES).await;
    assert_eq!((probe.calls("order-old"), probe.calls("order-new")), (vec![4], vec![1, 2, 3]));
}

#[tokio::test]
async fn a_reaction_keeps_each_streams_order_through_retries_and_parking() {
    let world = super::unmigrated_world().await;
    world.foldline(&["migrate", "--store-only"]).await;
    let probe = Probe::start(&world, "touchy").await;
    let fail = |stream, outcome| probe.failures.lock().unwrap().insert(stream, outcome);
    fail("order-fixed", Outcome::Park("no such card".into()));
    fail("order-skipped", Outcome::Park("no such card".into()));
    for stream in ["order-fixed", "order-skipped"] {
        world.append(stream, confirmed_order("1")).await;
    }
    world.append("order-long", json!(vec![json!({"type": "OrderConfirmed", "data": {}}); 50])).await;
    until("the others flow past the parked ones", async || {
        probe.calls("order-long").len() == 50 && json_of(&world, &["parked"]).await.as_array().unwrap().len() == 2
    })
    .await;
    assert_eq!(probe.calls("order-long"), Vec::from_iter(1..=50));
    let trace = json_of(&world, &["trace", "order-fixed"]).await;
    assert_eq!([0, 1, 2].map(|index| &trace[index]["consumers"]["touchy"]), ["applied", "parked", "owed"]);

    fail("order-retried", Outcome::Retry("the gateway is down".into()));
    world.append("order-retried", confirmed_order("1")).await;
    until("the status names the outage", async || world.foldline(&["status"]).await.contains("the gateway is down"))
        .await;
    assert!(!probe.calls("order-retried").contains(&3) && !probe.calls("order-fixed").contains(&3));

    probe.failures.lock().unwrap().retain(|stream, _| *stream == "order-skipped");
    world.foldline(&["parked", "retry", "touchy", "order-fixed"]).await;
    world.foldline(&["parked", "skip", "touchy", "order-skipped"]).await;
    world.foldline(&["wait"]).await;
    for stream in ["order-fixed", "order-skipped", "order-retried"] {
        let mut calls = probe.calls(stream);
        calls.dedup_by(|one, other| *one == 2 && *other == 2);
        assert_eq!(calls, [1, 2, 3], "{stream}");
    }
}
