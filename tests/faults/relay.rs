//! The relay publishes every event, whatever happens to it or to the broker.

use anyhow::Result;
use harness::{Model, Signal, until};
use jiff::Timestamp;
use rdkafka::Message;
use serde_json::json;

use crate::rig::topic::{Topic, stream_and_version};
use crate::rig::*;

#[tokio::test]
async fn burnt_numbers_and_an_open_append_cost_a_restarted_relay_nothing() -> Result<()> {
    let world = kafka_world().await;
    let (mut relay, topic) = (open_relay(&world).await, Topic::of(&world, "high")?);
    let open = hold(&world, &format!("select foldline.append('order-slow', 0, '{}')", sale())).await;
    sell(&world, "before", 5).await;
    execute(&world, "select setval(pg_get_serial_sequence('foldline.events', 'seq'), 50000000)").await;
    sell(&world, "after", 5).await;
    topic.holds_the_store(&world).await;

    relay.terminate().await;
    let relay = world.spawn("outbox-relay");
    sell(&world, "restarted", 5).await;
    topic.holds_the_store(&world).await;
    assert!(peak_megabytes(&relay) < 128);

    open.commit().await?;
    topic.holds_the_store(&world).await;
    Ok(())
}

#[tokio::test]
async fn a_relay_killed_between_the_batches_of_one_transaction_loses_none_of_it() -> Result<()> {
    let world = kafka_world().await;
    let only_one_save = "
        create function refuse() returns trigger language plpgsql as $$ begin raise exception 'not now'; end $$;
        create trigger refuse before update on foldline.relay for each row when (old.lane = 'low' and old.position > 0)
          execute function refuse()";
    execute(&world, only_one_save).await;
    execute(
        &world,
        &format!("select foldline.append('order-' || n, 0, '{}', 'low') from generate_series(1, 1500) n", sale()),
    )
    .await;

    let (mut relay, cursor) = (world.spawn("outbox-relay"), "select position from foldline.relay where lane = 'low'");
    until("a batch is saved", async || number(&world, cursor).await > 0).await;
    relay.signal(Signal::KILL);
    assert!(number(&world, cursor).await < 4500);
    execute(&world, "drop trigger refuse on foldline.relay").await;

    let _relay = world.spawn("outbox-relay");
    until("the rest is saved", async || number(&world, cursor).await == 4500).await;
    Topic::of(&world, "low")?.holds_the_store(&world).await;
    Ok(())
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_and_cannot_move_the_cursor_back() -> Result<()> {
    let world = kafka_world().await;
    let falls = Falls::of(&world, "foldline.relay", "position").await;
    let mut leader = open_relay(&world).await;
    let _others = ["outbox-relay", "outbox-relay", "stats-projector"].map(|name| world.spawn(name));

    // It freezes with a batch published and its cursor not yet saved.
    let gate = hold(&world, "lock table foldline.relay in exclusive mode").await;
    sell(&world, "first", 20).await;
    let saving = blocked(&world, "save_relay").await;
    leader.signal(Signal::STOP);
    execute(&world, &format!("select pg_cancel_backend({saving})")).await;
    gate.commit().await?;
    let lease = "select ceil(extract(epoch from expires_at - now()))::bigint from foldline.leases where name = 'relay'";
    assert!(number(&world, lease).await <= 5, "a standby asks every second, and must lead within ten");

    sell(&world, "second", 20).await;
    world.converges(Model::POSTGRES).await;
    leader.signal(Signal::CONT);
    until("it stands by", async || metric(&mut leader, "foldline_relay_leader").await == 0.0).await;
    sell(&world, "third", 20).await;
    world.converges(Model::POSTGRES).await;
    Topic::of(&world, "high")?.holds_the_store(&world).await;
    falls.assert_none().await;
    Ok(())
}

#[tokio::test]
async fn a_record_that_the_broker_refuses_still_counts_and_is_not_sent_for_ever() -> Result<()> {
    let world = kafka_world().await;
    let topic = Topic::of(&world, "high")?;
    topic.create(&[("max.message.bytes", "4000")]).await?;
    let (mut relay, _stats) = (open_relay(&world).await, world.spawn("stats-projector"));
    let mut large = item("p2", 5);
    large["data"]["name"] = "x".repeat(20_000).into();

    world.append("order-last", json!([created("c1"), bare("OrderConfirmed"), large])).await;
    world.append("order-middle", json!([created("c1"), large, item("p1", 1), bare("OrderShipped")])).await;
    world.foldline(&["wait"]).await;
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    assert_eq!(metric(&mut relay, "foldline_relay_stubs_total").await, 2.0);

    let published = Vec::from_iter(topic.records()?.iter().map(stream_and_version));
    assert!(published.len() <= 2 * 7, "{published:?}");
    for (place, (stream, version)) in published.iter().enumerate() {
        assert!(*version == 1 || published[..place].contains(&(stream.clone(), version - 1)), "{published:?}");
    }
    topic.holds_the_store(&world).await;
    Ok(())
}

#[tokio::test]
async fn old_events_are_not_published_as_records_past_their_retention() -> Result<()> {
    let world = kafka_world().await;
    let (topic, began) = (Topic::of(&world, "high")?, Timestamp::now().as_millisecond());
    topic.create(&[("retention.ms", "3600000")]).await?;
    world.append("order-1", json!([{"type": "OrderCreated", "data": {}, "occurredAt": "2010-12-01T08:26:00Z"}])).await;
    tamper(&world, "update foldline.events set stored_at = occurred_at").await;

    let _relay = world.spawn("outbox-relay");
    topic.holds_the_store(&world).await;
    assert!(topic.records()?.iter().all(|record| record.timestamp().to_millis() >= Some(began)));
    Ok(())
}

#[tokio::test]
async fn a_lone_relay_that_was_frozen_past_its_lease_goes_on() {
    let world = kafka_world().await;
    let (mut relay, _stats) = (open_relay(&world).await, world.spawn("stats-projector"));
    sell(&world, "before", 5).await;
    world.converges(Model::POSTGRES).await;

    relay.signal(Signal::STOP);
    let expired = "select count(*) from foldline.leases where name = 'relay' and expires_at < now()";
    until("its lease runs out", async || number(&world, expired).await == 1).await;
    import_history(&world, 10).await;
    relay.signal(Signal::CONT);
    world.converges(Model::POSTGRES).await;
}
