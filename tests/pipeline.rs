//! The main job, through separate processes: from an import to every read model.

use anyhow::Result;
use futures_util::future::join_all;
use harness::{Model, Output, Proxy, Signal, World, until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::rig::topic::Topic;
use crate::rig::*;

#[tokio::test]
async fn an_import_reaches_every_read_model_and_a_second_changes_nothing() -> Result<()> {
    let world = whole_world().await;
    let _relay = open_relay(&world).await;
    let _projectors = Vec::from_iter(PIPELINE[1..].iter().map(|name| world.spawn(name)));
    let count = "select count(*) from foldline.events";

    import_history(&world, 300).await;
    world.foldline(&["wait"]).await;
    assert_eq!(world.differences(Model::ALL).await?, [""; 0]);
    assert_eq!(number(&world, "select count(*) from orders_view").await, 300);
    Topic::of(&world, "high")?.is_consumed().await;

    let stored = number(&world, count).await;
    assert!(import_history(&world, 300).await.starts_with("0 events imported"));
    world.foldline(&["wait"]).await;
    assert_eq!(number(&world, count).await, stored);
    assert_eq!(world.differences(Model::ALL).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn two_replicas_of_each_service_killed_at_random_leave_every_read_model_exact() -> Result<()> {
    let world = whole_world().await;
    drop(open_relay(&world).await);
    let mut replicas = Vec::from_iter([PIPELINE; 2].concat().into_iter().map(|name| (name, world.spawn(name))));
    let mut random = StdRng::seed_from_u64(3);
    import_history(&world, 100).await;
    let load = traffic(&world, 200);
    until("orders arrive", async || number(&world, "select count(*) from orders_view").await > 0).await;

    for round in 0..12 {
        sell(&world, &format!("round{round}-"), 20).await;
        let (name, process) = &mut replicas[round % 4 + 4 * random.random_range(0..2)];
        process.signal(Signal::KILL);
        *process = world.spawn(name);
        process.ready().await;
    }
    drop(load);
    world.converges(Model::ALL).await;
    Topic::of(&world, "high")?.holds_the_store(&world).await;
    Ok(())
}

#[tokio::test]
async fn every_service_answers_its_probes_and_metrics_and_exits_cleanly_on_sigterm() {
    let world = whole_world().await;
    let mut services =
        Vec::from_iter(PIPELINE.into_iter().chain(["console", "order-api"]).map(|name| (name, world.spawn(name))));
    sell(&world, "", 5).await;
    for (name, service) in &mut services {
        service.ready().await;
        assert_eq!((probe(service, "/healthz").await.0, probe(service, "/metrics").await.0), (200, 200), "{name}");
        let work = match *name {
            "order-api" => continue,
            "outbox-relay" => "foldline_relay_published_total",
            "console" => "foldline_store_events",
            _ => "foldline_events_applied_total",
        };
        until(&format!("{name} counts 15 events"), async || metric(service, work).await >= 15.0).await;
    }
    join_all(services.iter_mut().map(async |(name, service)| {
        assert_eq!(service.terminate().await.code(), Some(0), "{name}");
        let log = service.log();
        assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{log}");
    }))
    .await;
}

/// What a process that must have failed with 1 said, apart from its log.
fn complaint(output: &Output) -> &str {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let lines = Vec::from_iter(output.stderr.lines().filter(|line| !line.starts_with('{')));
    assert_eq!(lines.len(), 1, "{output:?}");
    lines[0]
}

#[tokio::test]
async fn a_missing_setting_is_named_in_one_line() {
    let world = World::new().await;
    let own = ["KAFKA_BROKERS", "DATABASE_URL", "ELASTICSEARCH_URL", "REDIS_URL"];
    for (name, setting) in PIPELINE.into_iter().zip(own).chain(PIPELINE.map(|name| (name, "DATABASE_URL"))) {
        let output = world.launch(name).without(setting).output().await;
        assert!(complaint(&output).starts_with(&format!("{name}: {setting} is not set")), "{output:?}");
    }
    let output = world.launch("foldline").args(["status"]).without("DATABASE_URL").output().await;
    assert!(complaint(&output).contains("DATABASE_URL is not set"), "{output:?}");
}

#[tokio::test]
async fn a_command_names_a_server_that_it_cannot_reach_in_one_line() {
    let world = World::new().await;
    let output = world.launch("foldline").args(["status"]).output().await;
    assert!(complaint(&output).contains("run `foldline migrate`"), "{output:?}");

    for (setting, server) in
        [("DATABASE_URL", "Postgres"), ("ELASTICSEARCH_URL", "Elasticsearch"), ("REDIS_URL", "Redis")]
    {
        let proxy = Proxy::to(&world.settings[setting]).await;
        proxy.cut();
        let output = world.launch("foldline").args(["migrate"]).env(setting, proxy.url()).output().await;
        assert!(complaint(&output).contains(server), "{output:?}");
    }
}

#[tokio::test]
async fn migrate_is_safe_to_run_several_times_at_once() {
    let world = World::new().await;
    join_all([(); 4].map(|()| world.foldline(&["migrate"]))).await;
    world.foldline(&["migrate"]).await;
    assert_eq!(number(&world, "select count(*) from foldline.generations").await, 4);
    let _all = world.launch("foldline").args(["run"]).spawn();
    sell(&world, "", 3).await;
    world.converges(Model::ALL).await;
}

#[tokio::test]
async fn wait_and_status_name_what_is_behind() {
    let world = kafka_world().await;
    let obstacles = async || {
        let output = world.launch("foldline").args(["wait", "--timeout", "0.2"]).output().await;
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        output.stderr
    };
    sell(&world, "", 4).await;
    assert!(obstacles().await.contains("stats is behind, at position 0 of 12; the relay is not running"));
    assert_eq!(status(&world).await["relay"]["lagEvents"], 12);

    let _relay = world.spawn("outbox-relay");
    until("the relay is done", async || status(&world).await["relay"]["lagEvents"] == 0).await;
    until("wait blames the projector", async || {
        obstacles().await.contains("stats is behind, at position 0 of 12; it is not running")
    })
    .await;
    let stats = status_of(&world, "stats").await;
    assert!(stats["state"] == "stopped" && stats["lagEvents"] == 12, "{stats}");

    let _stats = world.spawn("stats-projector");
    world.foldline(&["wait"]).await;
    assert_eq!(number(&world, "select count(*) from orders_view").await, 4);
    let stats = status_of(&world, "stats").await;
    assert!(stats["state"] == "following" && stats["lagEvents"] == 0, "{stats}");
}
