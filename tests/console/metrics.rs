use std::collections::BTreeMap;

use futures_util::future::join_all;
use harness::{Proxy, World, until};
use serde_json::{Value, json};

use super::{Console, unreadable_order, world_with};

const LAG_EVENTS: &str = r#"foldline_projection_lag_events{projection="stats"}"#;
const LAG_SECONDS: &str = r#"foldline_projection_lag_seconds{projection="stats"}"#;

type Series = BTreeMap<String, f64>;

impl Console {
    async fn scrape(&self) -> Series {
        self.scrape_at(&self.url).await
    }

    async fn scrape_at(&self, url: &str) -> Series {
        let text = self.client.get(format!("{url}/metrics")).send().await.unwrap().text().await.unwrap();
        let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
        samples.map(|(name, value)| (name.into(), value.parse().unwrap())).collect()
    }

    /// Waits for a scrape that has all these values, and gives it.
    async fn shows(&self, expected: &[(&str, f64)]) -> Series {
        until(&format!("the metrics show {expected:?}"), async || {
            let series = self.scrape().await;
            if expected.iter().all(|(name, value)| series.get(*name) == Some(value)) { Ok(series) } else { Err(series) }
        })
        .await
    }

    async fn ages_by_a_second(&self, name: &str) {
        let before = until("a scrape", async || self.scrape().await.get(name).copied()).await;
        until(&format!("{name} rises"), async || self.scrape().await.get(name) > Some(&(before + 1.0))).await;
    }
}

async fn append_a_thousand(world: &World, stream: &str) {
    world.append(stream, Value::Array(vec![json!({"type": "OrderCreated", "data": {}}); 1000])).await;
}

#[tokio::test]
async fn lag_rises_in_events_and_seconds_while_a_projector_or_the_relay_is_dead() {
    let world = world_with(&["KAFKA_BROKERS"]).await;
    let (console, relay, projector) =
        (Console::start(&world).await, world.spawn("outbox-relay"), world.spawn("stats-projector"));
    append_a_thousand(&world, "order-1").await;
    world.foldline(&["wait", "--timeout", "150"]).await;
    console.shows(&[(LAG_EVENTS, 0.0), (LAG_SECONDS, 0.0), ("foldline_relay_lag_events", 0.0)]).await;

    drop(projector);
    append_a_thousand(&world, "order-2").await;
    let stopped = r#"foldline_projection_state{projection="stats",state="stopped"}"#;
    let series = console.shows(&[(LAG_EVENTS, 1000.0), ("foldline_relay_lag_events", 0.0), (stopped, 1.0)]).await;
    assert_eq!(series[r#"foldline_projection_lag_events{projection="stock"}"#], 0.0, "it reads another category");
    let in_partitions = series.iter().filter(|(name, _)| name.starts_with("foldline_partition_lag_events"));
    assert_eq!(in_partitions.map(|(_, events)| events).sum::<f64>(), 1000.0, "{series:?}");
    console.ages_by_a_second(LAG_SECONDS).await;

    drop(relay);
    append_a_thousand(&world, "order-3").await;
    console.shows(&[(LAG_EVENTS, 2000.0), ("foldline_relay_lag_events", 1000.0)]).await;
    console.ages_by_a_second("foldline_relay_lag_seconds").await;

    let _restarted = (world.spawn("outbox-relay"), world.spawn("stats-projector"));
    console.shows(&[(LAG_EVENTS, 0.0), (LAG_SECONDS, 0.0), ("foldline_relay_lag_seconds", 0.0), (stopped, 0.0)]).await;
}

#[tokio::test]
async fn each_scrape_of_either_address_is_fresh_and_a_forgotten_projection_leaves_no_series() {
    let world = world_with(&[]).await;
    let mut console = Console::start(&world).await;
    let addresses = [console.process.url("metrics").await, console.url.clone()];
    for (stored, url) in (1..).zip(addresses.iter().cycle().take(4)) {
        world.append("order-1", json!([{"type": "OrderCreated", "data": {}}])).await;
        let series = console.scrape_at(url).await;
        assert_eq!((series["foldline_store_events"], series[LAG_EVENTS]), (stored.into(), stored.into()));
        assert!(!series.contains_key("foldline_relay_lag_seconds"), "no relay has ever run");
    }

    world.foldline(&["forget", "stats"]).await;
    let series = console.scrape().await;
    assert!(series.keys().any(|name| name.contains(r#""stock""#)), "{series:?}");
    assert!(!series.keys().any(|name| name.contains(r#""stats""#)), "{series:?}");
}

#[tokio::test]
async fn a_parked_stream_is_counted_and_is_not_lag_in_foldline_run() {
    let world = world_with(&[]).await;
    world.append("order-1", unreadable_order()).await;
    let console = Console::within(world.launch("foldline").args(["run"]).spawn()).await;
    let parked = r#"foldline_parked_streams{projection="stats"}"#;
    console.shows(&[(parked, 1.0), (LAG_EVENTS, 0.0), (LAG_SECONDS, 0.0)]).await;
}

#[tokio::test]
async fn no_lag_is_reported_while_postgres_is_down_or_hung() {
    let mut world = world_with(&[]).await;
    let network = Proxy::to(&world.settings["DATABASE_URL"]).await;
    world.set("DATABASE_URL", network.url());
    let mut console = Console::start(&world).await;
    for fault in [Proxy::cut, Proxy::black_hole] {
        console.shows(&[("foldline_store_up", 1.0), (LAG_EVENTS, 0.0)]).await;
        fault(&network);
        // Were they not to share one query, these would wait in turn for longer than the client does.
        for series in join_all((0..100).map(|_| console.scrape())).await {
            assert_eq!(series, Series::from([("foldline_store_up".into(), 0.0)]));
        }
        console.process.ready().await;
        network.restore();
    }
    console.shows(&[("foldline_store_up", 1.0)]).await;
}
