//! The steps that the tests of the pipeline and its faults have in common.

mod database;
pub mod topic;

use anyhow::{Result, ensure};
pub use database::{Falls, blocked, execute, hold, number, tamper};
use harness::{Process, World, until};
use serde_json::{Value, json};

/// The services between the store and the read models.
pub const PIPELINE: [&str; 4] = ["outbox-relay", "stats-projector", "search-projector", "cache-projector"];

/// Migrates a world that keeps only these of its optional servers.
pub async fn migrated(mut world: World, servers: &[&str]) -> World {
    for unused in ["KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"].into_iter().filter(|it| !servers.contains(it)) {
        world.settings.remove(unused);
    }
    world.foldline(&["migrate"]).await;
    world
}

/// A migrated world with Postgres alone.
pub async fn store_world() -> World {
    migrated(World::new().await, &[]).await
}

/// A migrated world with Postgres and Kafka.
pub async fn kafka_world() -> World {
    migrated(World::new().await, &["KAFKA_BROKERS"]).await
}

/// A migrated world with all four servers.
pub async fn whole_world() -> World {
    let world = World::new().await;
    world.foldline(&["migrate"]).await;
    world
}

/// Starts the relay, and waits until projections will get new events through the topics and not from the store.
pub async fn open_relay(world: &World) -> Process {
    let relay = world.spawn("outbox-relay");
    let unseated = "select count(*) from foldline.lanes where seated_at is null";
    until("the topics are open", async || number(world, unseated).await == 0).await;
    relay
}

/// Imports the first orders of one generated history, less the events that the store has already.
pub async fn import_history(world: &World, orders: u32) -> String {
    let file = world.foldline(&["generate", "--orders", &orders.to_string()]).await;
    world.launch("foldline").args(["import", "-"]).stdin(file).output().await.success()
}

pub fn created(customer: &str) -> Value {
    json!({"type": "OrderCreated", "data": {"customerId": customer, "currency": "EUR"}})
}

pub fn item(product: &str, quantity: impl Into<Value>) -> Value {
    json!({"type": "OrderItemAdded", "data": {"productId": product, "quantity": quantity.into(), "unitPrice": "2.55"}})
}

pub fn bare(kind: &str) -> Value {
    json!({"type": kind, "data": {}})
}

/// The three events of an order that counts in every read model.
pub fn sale() -> Value {
    json!([created("c1"), item("p1", 2), bare("OrderConfirmed")])
}

/// Appends a [`sale`] to each of `count` streams, `order-<label>1` and so on, in one transaction.
pub async fn sell(world: &World, label: &str, count: u32) {
    let append = sqlx::query("select foldline.append('order-' || $1 || n, 0, $2) from generate_series(1, $3) n");
    append.bind(label).bind(sale()).bind(i64::from(count)).execute(&world.db).await.expect("the appends are accepted");
}

/// Appends generated orders at this many events a second, until it is dropped.
pub fn traffic(world: &World, rate: u32) -> Process {
    world.launch("foldline").args(["generate", "--live", &rate.to_string()]).spawn()
}

pub async fn status(world: &World) -> Value {
    serde_json::from_str(&world.foldline(&["status", "--json"]).await).expect("the status is JSON")
}

/// One projection's part of the status.
pub async fn status_of(world: &World, name: &str) -> Value {
    let status = status(world).await;
    let projections = status["projections"].as_array().expect("a list of projections");
    projections.iter().find(|each| each["name"] == name).expect("the projection is registered").clone()
}

/// The schema behind the views of a projection.
pub async fn serving_schema(world: &World, name: &str) -> String {
    format!("foldline_{name}_g{}", status_of(world, name).await["generation"])
}

/// Runs `update <change>` on a table behind a projection's views, which take no writes themselves.
pub async fn spoil(world: &World, name: &str, change: &str) {
    execute(world, &format!("update {}.{change}", serving_schema(world, name).await)).await;
}

/// Waits until the status shows that a projection, or the `relay`, is waiting out an error with this word in it.
pub async fn trouble_is_named(world: &World, name: &str, word: &str) {
    until(&format!("the status of {name} names {word}"), async || -> Result<()> {
        let part = if name == "relay" { status(world).await["relay"].take() } else { status_of(world, name).await };
        ensure!(part["troubles"].to_string().contains(word), "{part}");
        Ok(())
    })
    .await;
}

/// The status code and body of `/healthz`, `/readyz` or `/metrics`.
pub async fn probe(process: &mut Process, path: &str) -> (u16, String) {
    let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().expect("a client");
    let answer = client.get(process.url("metrics").await + path).send().await.expect("the probes answer");
    (answer.status().as_u16(), answer.text().await.expect("a body"))
}

/// The sum of a process's series that start with `series`, which may go on into the labels.
pub async fn metric(process: &mut Process, series: &str) -> f64 {
    let (_, text) = probe(process, "/metrics").await;
    let values = text.lines().filter(|line| line.starts_with(series)).filter_map(|line| line.rsplit(' ').next());
    values.map(|value| value.parse::<f64>().expect("a number")).sum()
}

/// The most memory that a running process has held, as Linux reports it.
pub fn peak_megabytes(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).expect("the process is running");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak");
    peak.trim_end_matches("kB").trim().parse::<u64>().expect("kilobytes") / 1024
}
