//! Pausing, tracing, and the stock commands on a user's own model.

use anyhow::ensure;
use harness::{DEADLINE, Model, World, until};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::support::{item, serving_generations, shop, start, status, value};

async fn trace(world: &World, stream: &str) -> Vec<Value> {
    serde_json::from_str(&world.foldline(&["trace", stream, "--json"]).await).unwrap()
}

/// Waits until all of `order-a` is published and applied, but for its last event in `stats`, which must be as given.
async fn until_traced(world: &World, stats: &str) {
    let delivered = |stats| json!({"cache": "applied", "search": "applied", "stats": stats});
    until(&format!("the last event is {stats} in stats"), async || {
        let events = trace(world, "order-a").await;
        ensure!(events.iter().all(|event| event["publishedAt"].is_string()), "{events:?}");
        ensure!(
            [&events[2]["consumers"], &events[3]["consumers"]] == [&delivered("applied"), &delivered(stats)],
            "{events:?}"
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pause_outlasts_a_restart_and_trace_tells_what_was_processed() {
    let world = World::new().await;
    let mut run = shop(&world).await;
    world.foldline(&["pause", "stats"]).await;
    run.terminate().await;

    world.append("order-a", json!([item(5)])).await;
    let events = trace(&world, "order-a").await;
    assert!(events[2]["publishedAt"].is_string() && events[3]["publishedAt"].is_null(), "{events:?}");
    assert_eq!(events[2]["consumers"], json!({"cache": "applied", "search": "applied", "stats": "applied"}));
    assert_eq!(events[3]["consumers"], json!({"cache": "owed", "search": "owed", "stats": "owed"}));

    let _run = start(&world);
    until_traced(&world, "owed").await;
    let paused = status(&world, "stats").await;
    assert_eq!((&paused["state"], &paused["lagEvents"]), (&json!("paused"), &json!(1)));
    assert_eq!(value(&world, "select version from orders_view where id = 'a'").await, "3");

    world.foldline(&["resume", "stats"]).await;
    until_traced(&world, "applied").await;
    world.converges(Model::ALL).await;
}

async fn empty_topic(world: &World, topic: &str) {
    let mut config = ClientConfig::new();
    let admin: AdminClient<DefaultClientContext> =
        config.set("bootstrap.servers", &world.settings["KAFKA_BROKERS"]).create().unwrap();
    let mut ends = TopicPartitionList::new();
    ends.add_partition_range(topic, 0, 5);
    ends.set_all_offsets(Offset::End).unwrap();
    let starts = admin.delete_records(&ends, &AdminOptions::new().operation_timeout(Some(DEADLINE / 6))).await.unwrap();
    let deleted = starts.elements().into_iter().filter_map(|partition| partition.offset().to_raw());
    assert!(deleted.sum::<i64>() > 0, "{starts:?}");
}

#[tokio::test]
async fn a_users_model_starts_from_the_first_event_and_the_stock_commands_rebuild_and_verify_it() {
    let world = World::new().await;
    world.foldline(&["migrate", "--store-only"]).await;
    let _relay = world.spawn("outbox-relay");
    let placed = json!({"type": "ReservationPlaced", "data": {"room": "101", "guest": "g"}});
    let checked_in = json!({"type": "GuestCheckedIn", "data": {}});
    world.append("reservation-1", json!([placed, checked_in])).await;
    world.append("reservation-2", json!([placed])).await;
    until("all is published", async || trace(&world, "reservation-2").await[0]["publishedAt"].is_string()).await;
    empty_topic(&world, &format!("{}.foldline.reservation.high", world.namespace)).await;

    let mut hotel = world.spawn("hotel");
    hotel.ready().await;
    world.append("reservation-2", json!([checked_in])).await;
    world.foldline(&["wait"]).await;
    let rooms = async || value(&world, "select string_agg(room, ' ' order by reservation_id) from occupancy").await;
    assert_eq!(rooms().await, "101 101");

    crate::rig::spoil(&world, "occupancy", "occupancy set room = '13' where reservation_id = '2'").await;
    let verified = world.launch("foldline").args(["verify", "occupancy"]).output().await;
    assert_eq!(verified.status.code(), Some(1));
    assert!(
        verified.stdout.ends_with("wrong reservation-2\n    room: expected \"101\", found \"13\"\n"),
        "{verified:?}"
    );

    let before = serving_generations(&world).await;
    world.foldline(&["rebuild", "occupancy"]).await;
    assert_ne!(serving_generations(&world).await, before);
    assert_eq!(rooms().await, "101 101");
    assert_eq!(world.foldline(&["verify"]).await, "occupancy: 2 streams checked, 0 rows differ\n");
}
