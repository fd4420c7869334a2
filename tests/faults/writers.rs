//! Each event's effect counts once, however its write is repeated, delayed or raced.

use anyhow::Result;
use harness::{Model, Proxy, Signal, until};
use serde_json::json;

use crate::rig::topic::Topic;
use crate::rig::*;

const APPLIED: &str = r#"foldline_events_applied_total{projection="stats"}"#;
const STREAMS: &str = "foldline_stats_g1._streams";

#[tokio::test]
async fn a_projector_that_wakes_with_a_stale_batch_brings_back_nothing() -> Result<()> {
    let world = kafka_world().await;
    let falls = Falls::of(&world, STREAMS, "version").await;
    let (_relay, mut zombie) = (open_relay(&world).await, world.spawn("stats-projector"));
    sell(&world, "", 1).await;
    world.foldline(&["wait"]).await;

    let gate = hold(&world, &format!("lock table {STREAMS}")).await;
    world.append("order-1", json!([item("p2", 1)])).await;
    blocked(&world, "select s.stamp").await;
    let applied = metric(&mut zombie, APPLIED).await;
    zombie.signal(Signal::STOP);
    gate.commit().await?;

    let _heir = world.spawn("stats-projector");
    world.append("order-1", json!([bare("OrderCancelled")])).await;
    world.converges(Model::POSTGRES).await;
    zombie.signal(Signal::CONT);
    until("the stale batch is written", async || metric(&mut zombie, APPLIED).await > applied).await;

    falls.assert_none().await;
    assert_eq!(number(&world, "select count(*) from daily_sales_report").await, 0);
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_projector_killed_between_its_write_and_its_checkpoint_counts_nothing_twice() -> Result<()> {
    let world = kafka_world().await;
    let (_relay, topic) = (open_relay(&world).await, Topic::of(&world, "high")?);
    sell(&world, "", 20).await;
    topic.holds_the_store(&world).await;

    let gate = hold(&world, "lock table foldline.offsets in exclusive mode").await;
    let mut stats = world.spawn("stats-projector");
    let saving = blocked(&world, "save_checkpoint").await;
    stats.signal(Signal::KILL);
    execute(&world, &format!("select pg_terminate_backend({saving}, 60000)")).await;
    gate.commit().await?;
    assert!(number(&world, "select count(*) from orders_view").await > 0);
    assert_eq!(topic.committed()?.values().sum::<i64>(), 0);

    let mut stats = world.spawn("stats-projector");
    topic.is_consumed().await;
    assert!(metric(&mut stats, APPLIED).await >= 60.0);
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_write_that_lands_but_reports_failure_counts_once() -> Result<()> {
    let world = store_world().await;
    let proxy = Proxy::to(&world.settings["DATABASE_URL"]).await;
    let mut stats = world.launch("stats-projector").env("DATABASE_URL", proxy.url()).spawn();
    // The first write prepares its statement, so that the second is sent whole.
    sell(&world, "first", 1).await;
    world.foldline(&["wait"]).await;

    let gate = hold(&world, &format!("lock table {STREAMS} in exclusive mode")).await;
    sell(&world, "second", 20).await;
    blocked(&world, "._write(").await;
    proxy.cut();
    let errors = "foldline_sink_errors_total";
    until("the write has failed", async || metric(&mut stats, errors).await > 0.0).await;
    gate.commit().await?;
    world.converges(Model::POSTGRES).await;

    proxy.restore();
    world.foldline(&["wait"]).await;
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn four_projectors_that_share_every_row_of_sums_never_deadlock() -> Result<()> {
    let world = kafka_world().await;
    let (_relay, topic) = (open_relay(&world).await, Topic::of(&world, "high")?);
    let mut projectors = [(); 4].map(|()| world.spawn("stats-projector"));
    until("all four have partitions", async || topic.has_members(4)).await;

    for order in 0..300 {
        let items = (0..5).map(|line| item(&format!("p{}", (order + line) % 5), 1));
        let events = [created(&format!("c{}", order % 3))].into_iter().chain(items).chain([bare("OrderConfirmed")]);
        world.append(&format!("order-{order}"), events.collect()).await;
    }
    world.converges(Model::POSTGRES).await;
    for projector in &mut projectors {
        assert!(metric(projector, APPLIED).await > 0.0);
        assert!(!projector.log().contains("deadlock"));
    }
    Ok(())
}

#[tokio::test]
async fn a_batch_that_holds_each_event_twice_counts_it_once() -> Result<()> {
    let world = kafka_world().await;
    let (_relay, topic) = (open_relay(&world).await, Topic::of(&world, "high")?);
    sell(&world, "", 20).await;
    topic.holds_the_store(&world).await;
    topic.produce_copies(&topic.records()?)?;

    let mut stats = world.spawn("stats-projector");
    topic.is_consumed().await;
    assert!(metric(&mut stats, APPLIED).await >= 120.0);
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn an_order_of_30_000_lines_is_folded_once_and_written_once_a_batch() -> Result<()> {
    let world = kafka_world().await;
    let _relay = open_relay(&world).await;
    sell(&world, "", 1).await;
    for _ in 0..3 {
        world.append("order-1", (0..10_000).map(|line| item(&format!("p{}", line % 500), 1)).collect()).await;
    }
    until("it is published", async || status(&world).await["relay"]["lagEvents"] == 0).await;

    let mut stats = world.spawn("stats-projector");
    world.foldline(&["wait"]).await;
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    // Work would grow with the square of the lines if each cost a write, or each batch a reading of the stream.
    assert!(metric(&mut stats, "foldline_batch_events_count").await < 300.0);
    assert_eq!(metric(&mut stats, "foldline_store_reads_total").await, 0.0);
    Ok(())
}
