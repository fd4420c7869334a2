//! Migrate under the release's running processes, and replace them one at a time.

use harness::{DEADLINE, Model, Process, TOKEN, World, until};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::Build::{New, Old};
use super::unlogged;
use crate::rig::topic::Topic;
use crate::rig::*;

/// In the order of their replacement, so that the relay of each build feeds a projector of the other.
const PROGRAMS: [&str; 7] =
    ["search-projector", "outbox-relay", "stats-projector", "cache-projector", "fulfilment", "order-api", "console"];

async fn answer(request: RequestBuilder) -> Value {
    request.bearer_auth(TOKEN).send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
}

/// Writes in SQL and over HTTP, and checks that every process is alive and that all they keep is right.
async fn all_is_right(world: &World, processes: &mut [Process; 7], label: &str) {
    let client = Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(DEADLINE).build().unwrap();
    let [.., api, console] = processes;
    let (api, console) = (api.url("api").await, console.url("console").await);
    sell(world, label, 3).await;
    answer(client.post(format!("{api}/orders")).json(&json!({"orderId": label}))).await;

    for build in [Old, New] {
        build.foldline(world, &["wait", "--timeout", "150"]).await;
    }
    // Postgres may yet commit the last append of the writer that was killed.
    world.converges(Model::ALL).await;
    until("the reaction has logged every event", async || unlogged(world, "order-%").await == 0).await;
    for from in ["live", "postgres", "search", "cache"] {
        assert_eq!(answer(client.get(format!("{api}/orders/{label}?from={from}"))).await["version"], 1);
    }
    assert_eq!(answer(client.get(format!("{console}/api/status"))).await["rolledBack"], false);
    for process in processes {
        assert_eq!(metric(process, "foldline_losses_total").await, 0.0, "after {label}");
    }
}

#[tokio::test]
#[ignore = "needs the last release: run cargo xtask upgrade"]
async fn the_releases_processes_stay_right_beside_the_migrated_store_until_each_is_replaced() {
    let world = World::new().await;
    Old.foldline(&world, &["migrate"]).await;
    let mut processes = PROGRAMS.map(|program| Old.launch(&world, program).spawn());
    for process in &mut processes {
        process.ready().await;
    }
    Old.until_all(&world, "reads Kafka", |each| each["fromKafka"] == true && each["rebuild"].is_null()).await;
    let traffic = || Old.launch(&world, "foldline").args(["generate", "--live", "20"]).spawn();

    let writer = traffic();
    sell(&world, "before", 10).await;
    New.foldline(&world, &["migrate"]).await;
    drop(writer);
    all_is_right(&world, &mut processes, "migration").await;

    let writer = traffic();
    Old.foldline(&world, &["rebuild", "--all"]).await;
    drop(writer);
    all_is_right(&world, &mut processes, "rebuild").await;

    for (index, program) in PROGRAMS.into_iter().enumerate() {
        let writer = traffic();
        let mut old = std::mem::replace(&mut processes[index], New.start(&world, program).await);
        assert!(old.terminate().await.success(), "{program}");
        drop(writer);
        all_is_right(&world, &mut processes, program).await;
    }
    New.foldline(&world, &["verify"]).await;
}

/// A quantity of `2.0` goes typed, as the `int` 2. The release cannot give a fold that spelling, so it must not try.
#[tokio::test]
#[ignore = "needs the last release: run cargo xtask upgrade"]
async fn the_releases_projector_reads_a_respelled_number_from_the_store() {
    let mut world = World::new().await;
    world.settings.retain(|name, _| name != "ELASTICSEARCH_URL" && name != "REDIS_URL");
    Old.foldline(&world, &["migrate"]).await;
    let mut projector = Old.start(&world, "stats-projector").await;
    New.foldline(&world, &["migrate"]).await;
    let (mut relay, topic) = (open_relay(&world).await, Topic::of(&world, "high").unwrap());

    for (build, stream, units, refused) in [(Old, "order-1", 2, 1.0), (New, "order-2", 4, 0.0)] {
        if let New = build {
            projector.terminate().await;
            projector = New.start(&world, "stats-projector").await;
        }
        until("it reads Kafka", async || topic.has_members(1)).await;
        world.append(stream, json!([created("c1"), item("p1", 2.0), bare("OrderConfirmed")])).await;
        topic.holds_the_store(&world).await;
        topic.is_consumed().await;
        assert_eq!(number(&world, "select units::bigint from daily_sales_report").await, units);
        assert_eq!(metric(&mut projector, "foldline_unreadable_records_total").await, refused);
    }
    assert_eq!(metric(&mut relay, "foldline_relay_untyped_total").await, 0.0);
}
