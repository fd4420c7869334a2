//! Stop the release, migrate, and start this build.

use anyhow::{Result, ensure};
use harness::oracle::{self, Event};
use harness::{Model, Process, World, until};
use serde_json::{Value, json};

use super::Build::{self, New, Old};
use super::unlogged;
use crate::rig::topic::Topic;
use crate::rig::*;

const OF_ORDERS: [&str; 3] = ["cache", "search", "stats"];
const WITH_GENERATIONS: [&str; 2] = ["search", "stats"];
const UNPAUSED: &[Model] =
    &[Model::OrdersView, Model::CustomerStats, Model::DailySales, Model::Inventory, Model::Search];
const FILLING: &str = "filling from the store";

/// An order whose third event no projection can read.
fn spoiled() -> Value {
    json!([created("c1"), item("p1", 1), item("p1", "many"), item("p2", 3), bare("OrderConfirmed")])
}

async fn until_parked(world: &World, build: Build, stream: &str) {
    until(&format!("only {stream} is parked"), async || -> Result<()> {
        let list: Vec<Value> = serde_json::from_value(build.json(world, &["parked"]).await)?;
        let is_it = |each: &Value| each["stream"] == stream && each["version"] == 3;
        ensure!(list.len() == OF_ORDERS.len() && list.iter().all(is_it), "{list:?}");
        Ok(())
    })
    .await;
}

/// The stored events as projections must see them, with the operator's skip.
async fn events(world: &World) -> Vec<Event> {
    let mut events = oracle::stored_events(&world.db).await.unwrap();
    let skipped = events.iter_mut().find(|event| event.stream == "order-skipped" && event.version == 3);
    skipped.expect("it is stored").kind = "Skipped".into();
    events
}

async fn until_exact(world: &World, events: &[Event], models: &[Model]) {
    until("no row differs", async || -> Result<()> {
        let found = oracle::differences(world, events, models).await?;
        ensure!(found.is_empty(), "{found:#?}");
        Ok(())
    })
    .await;
}

/// Each projection's name, its serving generation and the kept one.
async fn generations(world: &World, build: Build) -> Vec<[Value; 3]> {
    let of = |each: &Value| ["name", "generation", "earlierGeneration"].map(|field| each[field].clone());
    build.projections(world).await.iter().map(of).collect()
}

async fn stop(processes: impl IntoIterator<Item = Process>) {
    for mut process in processes {
        assert!(process.terminate().await.success());
    }
}

/// Has the release store one of everything, and stop. Gives the events that its read models reflect.
async fn leave_an_installation(world: &World) -> Vec<Event> {
    Old.foldline(world, &["migrate"]).await;
    execute(world, "grant select on orders_view to pg_monitor").await;
    let mut services = Old.start_pipeline(world).await;
    let history = Old.foldline(world, &["generate", "--orders", "50"]).await;
    Old.launch(world, "foldline").args(["import", "--priority", "low", "-"]).stdin(history).output().await.success();

    world.append("order-skipped", spoiled()).await;
    until_parked(world, Old, "order-skipped").await;
    for name in OF_ORDERS {
        Old.foldline(world, &["parked", "skip", name, "order-skipped"]).await;
    }
    for name in WITH_GENERATIONS {
        Old.foldline(world, &["rebuild", name]).await;
    }
    world.append("order-parked", spoiled()).await;
    until_parked(world, Old, "order-parked").await;

    services.push(Old.start(world, "fulfilment").await);
    sell(world, "handled", 5).await;
    let is_settled = |each: &Value| each["lagEvents"] == 0 && each["rebuild"].is_null() && each["fromKafka"] == true;
    Old.until_all(world, "is settled", is_settled).await;
    let applied = events(world).await;
    until_exact(world, &applied, Model::ALL).await;
    Old.foldline(world, &["pause", "cache"]).await;

    stop(services.split_off(1)).await;
    sell(world, "owed-published", 5).await;
    until("the relay has published all", async || Old.json(world, &["status"]).await["relay"]["lagEvents"] == 0).await;
    stop(services).await;
    let published = Topic::of(world, "high").unwrap().records().unwrap();
    assert!(published.iter().any(|record| topic::stream_and_version(record).0 == "order-owed-published5"));
    sell(world, "owed-unpublished", 5).await;
    applied
}

#[tokio::test]
#[ignore = "needs the last release: run cargo xtask upgrade"]
async fn what_the_release_stored_opens_whole_and_nothing_is_refilled() {
    let world = World::new().await;
    let applied = leave_an_installation(&world).await;
    let before = generations(&world, Old).await;
    let may_read = "select has_table_privilege('pg_monitor', 'orders_view', 'select')::int::bigint";

    New.foldline(&world, &["migrate"]).await;
    assert_eq!(oracle::differences(&world, &applied, Model::ALL).await.unwrap(), [""; 0]);
    assert_eq!((number(&world, may_read).await, unlogged(&world, "order-owed%").await), (1, 30));

    let mut services = New.start_pipeline(&world).await;
    services.push(New.start(&world, "fulfilment").await);
    sell(&world, "new", 5).await;
    for stream in ["order-skipped", "order-parked"] {
        world.append(stream, json!([bare("OrderShipped")])).await;
    }
    let all = events(&world).await;
    until_exact(&world, &all, UNPAUSED).await;
    until_parked(&world, New, "order-parked").await;
    for streams in ["order-owed%", "order-new%"] {
        until("the reaction has what it is owed", async || unlogged(&world, streams).await == 0).await;
    }
    assert_eq!(unlogged(&world, "order-parked").await, 5, "the reaction still starts where it first ran");

    assert_eq!(status_of(&world, "cache").await["state"], "paused");
    assert_eq!(oracle::differences(&world, &applied, &[Model::Cache]).await.unwrap(), [""; 0]);
    New.foldline(&world, &["resume", "cache"]).await;
    until_exact(&world, &all, Model::ALL).await;

    assert_eq!(generations(&world, New).await, before);
    for service in &mut services {
        assert!(!service.log().contains(FILLING));
        for counter in ["foldline_losses_total", "foldline_unreadable_records_total"] {
            assert_eq!(metric(service, counter).await, 0.0, "{counter}");
        }
    }

    for name in WITH_GENERATIONS {
        let [.., kept] = before.iter().find(|[each, ..]| each == name).unwrap();
        New.foldline(&world, &["rollback", name]).await;
        assert_eq!(status_of(&world, name).await["generation"], *kept);
    }
    sell(&world, "last", 5).await;
    until_exact(&world, &events(&world).await, Model::ALL).await;
    assert_eq!(number(&world, may_read).await, 1);

    // A real fill says so, or the silence above would prove nothing.
    New.foldline(&world, &["rebuild", "cache"]).await;
    assert!(services.iter().any(|service| service.log().contains(FILLING)));
    until_exact(&world, &events(&world).await, Model::ALL).await;
}

#[tokio::test]
#[ignore = "needs the last release: run cargo xtask upgrade"]
async fn a_file_that_the_release_exported_imports_whole() {
    let (old, new) = (World::new().await, store_world().await);
    Old.foldline(&old, &["migrate", "--store-only"]).await;
    let history = Old.foldline(&old, &["generate", "--orders", "50"]).await;
    Old.launch(&old, "foldline").args(["import", "-"]).stdin(history).output().await.success();
    old.append("order-ü 1", json!([{"type": "Noted", "data": {"n": [1, 2.5]}, "metadata": {"by": "é"}}])).await;
    let file = Old.foldline(&old, &["export"]).await;

    New.foldline(&old, &["migrate", "--store-only"]).await;
    let lines = file.lines().count();
    for (world, stored) in [(&old, 0), (&new, lines)] {
        let report = world.launch("foldline").args(["import", "--json", "-"]).stdin(&file).output().await.success();
        let report: Value = serde_json::from_str(&report).unwrap();
        assert_eq!([&report["stored"], &report["alreadyStored"]], [stored, lines - stored]);
        assert_eq!(New.foldline(world, &["export"]).await, file);
    }
}
