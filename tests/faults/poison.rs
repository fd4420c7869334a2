//! What cannot be read stops its own stream at most, and nothing is skipped unless an operator says so.

use anyhow::{Result, ensure};
use harness::{Model, World, oracle, until};
use rdkafka::Message;
use serde_json::{Value, json};

use crate::rig::topic::Topic;
use crate::rig::*;

/// An order whose third event no projection can read.
fn spoiled() -> Value {
    json!([created("c1"), item("p1", 1), item("p1", "many"), item("p2", 3), bare("OrderConfirmed")])
}

/// Waits until `foldline parked` lists exactly these, each as `<projection> <stream>@<version>`.
async fn parked_are(world: &World, expected: &[&str]) {
    until("the right streams are parked", async || {
        let list: Vec<Value> = serde_json::from_str(&world.foldline(&["parked", "--json"]).await)?;
        let line = |each: &Value| format!("{} {}@{}", each["projection"], each["stream"], each["version"]);
        let mut found = Vec::from_iter(list.iter().map(|each| line(each).replace('"', "")));
        found.sort();
        ensure!(found == expected, "{found:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_unreadable_event_parks_only_its_stream_across_restarts_and_rebuilds() {
    let world = whole_world().await;
    let all = ["cache order-bad@3", "search order-bad@3", "stats order-bad@3"];
    let mut services = world.launch("foldline").args(["run"]).spawn();
    world.append("order-bad", spoiled()).await;
    sell(&world, "first", 5).await;
    parked_are(&world, &all).await;
    world.converges(Model::ALL).await;

    let listing = world.foldline(&["parked", "stats"]).await;
    assert!(
        listing.contains("OrderItemAdded")
            && listing.lines().any(|line| line.contains("reason:") && line.contains("many")),
        "{listing}"
    );
    let wait = world.launch("foldline").args(["wait"]).output().await;
    assert!(wait.status.code() == Some(1) && wait.stderr.contains("stats has 1 parked"), "{wait:?}");

    services.terminate().await;
    let _services = world.launch("foldline").args(["run"]).spawn();
    world.append("order-bad", json!([bare("OrderShipped")])).await;
    sell(&world, "second", 5).await;
    world.converges(Model::ALL).await;
    world.launch("foldline").args(["rebuild", "--all"]).output().await;
    assert!(status_of(&world, "stats").await["generation"].as_u64() > Some(4));
    parked_are(&world, &all).await;
    world.converges(Model::ALL).await;
    assert_eq!(number(&world, "select version from orders_view where id = 'bad'").await, 2);
}

#[tokio::test]
async fn a_skipped_event_stays_skipped_and_the_rest_of_its_stream_counts_once() -> Result<()> {
    let world = kafka_world().await;
    let _services = [open_relay(&world).await, world.spawn("stats-projector")];
    let is_exact_but_for_the_skip = async || {
        world.foldline(&["wait"]).await;
        let mut events = oracle::stored_events(&world.db).await?;
        events.iter_mut().filter(|event| event.version == 3).for_each(|event| event.kind = "Skipped".into());
        assert_eq!(oracle::differences(&world, &events, Model::POSTGRES).await?, [""; 0]);
        anyhow::Ok(())
    };
    world.append("order-bad", spoiled()).await;
    parked_are(&world, &["stats order-bad@3"]).await;

    world.foldline(&["parked", "skip", "stats", "order-bad"]).await;
    is_exact_but_for_the_skip().await?;
    world.append("order-bad", json!([item("p3", 1)])).await;
    is_exact_but_for_the_skip().await?;
    world.foldline(&["rebuild", "stats"]).await;
    is_exact_but_for_the_skip().await?;
    assert_eq!(number(&world, "select units::bigint from daily_sales_report").await, 5);
    Ok(())
}

#[tokio::test]
async fn past_its_limit_a_projection_halts_visibly_and_a_retry_after_the_fix_lets_it_go_on() {
    let mut world = kafka_world().await;
    world.set("FOLDLINE_PARKED_LIMIT", "3");
    let _services = [open_relay(&world).await, world.spawn("stats-projector")];
    for order in 0..6 {
        world.append(&format!("order-{order}"), spoiled()).await;
    }
    until("it halts", async || status_of(&world, "stats").await["state"] == "halted").await;
    assert_eq!(status_of(&world, "stats").await["parked"], 3);
    let wait = world.launch("foldline").args(["wait"]).output().await;
    assert!(wait.status.code() == Some(1) && wait.stderr.contains("it is halted"), "{wait:?}");

    let too_early = world.launch("foldline").args(["parked", "retry"]).output().await;
    assert_eq!(too_early.status.code(), Some(1), "{too_early:?}");
    // To the projector, this is the same as a deploy that can read the events.
    tamper(&world, r#"update foldline.events set data = replace(data::text, '"many"', '7')::json"#).await;
    world.foldline(&["parked", "retry"]).await;
    world.converges(Model::POSTGRES).await;
    world.foldline(&["wait"]).await;
}

#[tokio::test]
async fn an_event_that_a_sink_cannot_hold_is_parked_with_a_reason_that_it_can() {
    let world = store_world().await;
    sell(&world, "", 4).await;
    // The store refuses all three, so they are put in behind its back.
    let random_id = "(select string_agg(md5(n::text), '') from generate_series(1, 320) n)";
    for (order, text) in [(1, r"'a\u0000b'"), (2, r"'\ud800'"), (3, random_id)] {
        let data = format!(r#"('{{"productId": "' || {text} || '", "quantity": 1, "unitPrice": "1"}}')::json"#);
        let spoil = format!("update foldline.events set data = {data} where stream = 'order-{order}' and version = 2");
        tamper(&world, &spoil).await;
    }
    let _stats = world.spawn("stats-projector");
    until("all three are parked", async || status_of(&world, "stats").await["parked"] == 3).await;
    let listing = world.foldline(&["parked"]).await;
    assert_eq!(listing.matches("reason: ").count(), 3, "{listing}");
    let sold = "select count(*) from orders_view where id = '4' and status = 'confirmed'";
    until("the fourth is sold", async || number(&world, sold).await == 1).await;
}

#[tokio::test]
async fn garbage_on_a_topic_is_counted_and_its_stream_is_read_from_the_store() -> Result<()> {
    let world = kafka_world().await;
    let (mut relay, topic) = (open_relay(&world).await, Topic::of(&world, "high")?);
    sell(&world, "", 1).await;
    topic.holds_the_store(&world).await;
    relay.terminate().await;
    // With the relay gone, only the garbage can lead the projector to this event.
    world.append("order-1", json!([bare("OrderShipped")])).await;
    status(&world).await;

    let records = topic.records()?;
    let sound = records[1].payload().expect("a value");
    let wrong_first_byte = [&[1], &sound[1..]].concat();
    let gigabytes = [&sound[..5], &[0xfe, 0xff, 0xff, 0xff, 0x3f]].concat();
    let unknown_schema = [&[0, 0, 1, 0, 0], &sound[5..]].concat();
    let prefixes = (0..sound.len()).map(|length| sound[..length].to_vec());
    let values = [wrong_first_byte, gigabytes, unknown_schema].into_iter().chain(prefixes).map(Some).chain([None]);
    let mut garbage = Vec::from_iter(values.map(|value| (b"order-1".to_vec(), value)));
    garbage.extend([&b"order-\0"[..], b"\xff", b"", b"order-unknown"].map(|key| (key.to_vec(), Some(sound.to_vec()))));
    topic.produce(garbage.clone())?;

    let mut stats = world.spawn("stats-projector");
    topic.is_consumed().await;
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    assert!(metric(&mut stats, "foldline_unreadable_records_total").await >= garbage.len() as f64);
    assert!(peak_megabytes(&stats) < 256);
    parked_are(&world, &[]).await;
    Ok(())
}

#[tokio::test]
async fn a_projection_that_halts_during_its_first_fill_goes_on_once_events_are_skipped() {
    let mut world = World::new().await;
    world.settings.retain(|name, _| !["KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"].contains(&name.as_str()));
    world.set("FOLDLINE_PARKED_LIMIT", "1");
    world.foldline(&["migrate", "--store-only"]).await;
    let bad = json!([{"type": "OrderCreated"}, {"type": "OrderItemAdded", "data": {"quantity": "many"}}]);
    for stream in ["order-1", "order-2"] {
        world.append(stream, bad.clone()).await;
    }

    let _projector = world.spawn("stats-projector");
    until("it halts", async || world.foldline(&["status"]).await.contains("halted")).await;
    for _ in 0..2 {
        let stream: String = until("a stream is parked", async || {
            sqlx::query_scalar("select stream from foldline.parked").fetch_optional(&world.db).await.unwrap()
        })
        .await;
        world.foldline(&["parked", "skip", "stats", &stream]).await;
    }
    world.foldline(&["wait"]).await;
    let shown = sqlx::query_scalar::<_, i64>("select count(*) from orders_view where version = 2");
    assert_eq!(shown.fetch_one(&world.db).await.unwrap(), 2);
}
