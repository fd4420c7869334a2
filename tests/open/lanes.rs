use harness::{Model, World, until};
use serde_json::{Value, json};

use super::{confirmed_order, follows_topics, json_of, world};

async fn append(world: &World, stream: &str, events: Value, priority: &str) {
    let append = sqlx::query("select foldline.append($1, null, $2, priority => $3)");
    append.bind(stream).bind(events).bind(priority).execute(&world.db).await.unwrap();
}

async fn version_shown(world: &World, id: &str) -> Option<i64> {
    let version = sqlx::query_scalar("select version from orders_view where id = $1").bind(id);
    version.fetch_optional(&world.db).await.unwrap()
}

#[tokio::test]
async fn a_stream_keeps_its_lane_and_a_dedicated_projector_takes_only_its_own() {
    let world = world().await;
    let dedicated = |lane| world.launch("stats-projector").env("FOLDLINE_LANE", lane).spawn();
    let (_relay, mut high) = (world.spawn("outbox-relay"), dedicated("high"));
    follows_topics(&mut high, "stats", &["high"]).await;
    let shipped = || json!([{"type": "OrderShipped", "data": {}}]);
    append(&world, "order-bulk", confirmed_order("1"), "low").await;
    append(&world, "order-bulk", shipped(), "high").await;
    until("the low topic holds all four events", async || {
        let status = json_of(&world, &["status"]).await;
        let low = status["projections"][0]["partitions"].as_array()?.iter().filter(|each| each["lane"] == "low");
        (low.filter_map(|each| each["lagEvents"].as_u64()).sum::<u64>() == 4).then_some(())
    })
    .await;

    append(&world, "order-urgent", confirmed_order("1"), "high").await;
    append(&world, "order-urgent", shipped(), "low").await;
    until("the high stream is applied", async || version_shown(&world, "urgent").await == Some(4)).await;
    assert_eq!(version_shown(&world, "bulk").await, None);

    assert!(high.terminate().await.success());
    append(&world, "order-later", confirmed_order("1"), "high").await;
    let _low = dedicated("low");
    until("the low stream is applied", async || version_shown(&world, "bulk").await == Some(4)).await;
    assert_eq!(version_shown(&world, "later").await, None);
}

#[tokio::test]
async fn the_low_lane_is_not_starved_while_the_high_one_flows() {
    let world = world().await;
    let (_relay, mut projector) = (world.spawn("outbox-relay"), world.spawn("stats-projector"));
    follows_topics(&mut projector, "stats", &["high", "low"]).await;

    // Each append is a backlog by itself, to which the low lane gives way.
    let burst = async |number| {
        let events = json!(vec![json!({"type": "OrderCreated", "data": {}}); 1000]);
        append(&world, &format!("order-high{number}"), events, "high").await;
        until("the burst is applied", async || version_shown(&world, &format!("high{number}")).await == Some(1000))
            .await;
    };
    burst(0).await;
    let flood = async {
        for number in 1..500 {
            burst(number).await;
        }
    };
    let trickle = async {
        for id in ["low1", "low2", "low3"] {
            append(&world, &format!("order-{id}"), confirmed_order("1"), "low").await;
            until("the low order is applied", async || version_shown(&world, id).await == Some(3)).await;
        }
    };
    tokio::select! {
        () = flood => panic!("the low lane waited for the end of the high one"),
        () = trickle => world.converges(Model::POSTGRES).await,
    }
}
