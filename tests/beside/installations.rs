//! Two databases that are pointed at the same Kafka, Elasticsearch or Redis.

use std::process::Command;

use anyhow::Result;
use foldline_servers::{Kind, Server, run, server_program};
use harness::{Model, World, until};
use rdkafka::Message;
use serde_json::json;

use super::*;
use crate::rig::topic::{Topic, stream_and_version};

const SHARED: [(&str, &str, &str); 3] = [
    ("KAFKA_BROKERS", "outbox-relay", "foldline.order."),
    ("ELASTICSEARCH_URL", "search-projector", "-orders in Elasticsearch"),
    ("REDIS_URL", "cache-projector", ":order:* in Redis"),
];

/// An empty database, with the first one's names on the other servers.
async fn beside(first: &World) -> World {
    let mut second = World::new().await;
    second.set("FOLDLINE_NAMESPACE", &first.namespace);
    second
}

async fn copy_of(first: &World) -> Result<World> {
    let (copy, dump) = (beside(first).await, first.folder().join("dump"));
    run(Command::new(server_program("pg_dump")?).args([&first.settings["DATABASE_URL"], "-Fc", "-f"]).arg(&dump))?;
    run(Command::new(server_program("pg_restore")?).args(["-1", "-d", &copy.settings["DATABASE_URL"]]).arg(&dump))?;
    Ok(copy)
}

/// Runs `foldline` with only one of the shared servers.
async fn refusal_on(world: &World, server: &str, command: &str) -> String {
    let others = SHARED.iter().map(|shared| shared.0).filter(|other| *other != server);
    failure(others.fold(world.launch("foldline"), |launch, other| launch.without(other)).args([command]).output().await)
}

/// The differences between one world's store and the models under another's names.
async fn differences_under(store: &mut World, names: &World) -> Result<Vec<String>> {
    let own = std::mem::replace(&mut store.namespace, names.namespace.clone());
    let differences = store.differences(Model::ALL).await;
    store.namespace = own;
    differences
}

async fn is_unharmed(world: &World, run: &mut Process) {
    sell(world, "later", 3).await;
    world.foldline(&["wait"]).await;
    assert_eq!(world.differences(Model::ALL).await.unwrap(), [""; 0]);
    assert_eq!(metric(run, "foldline_losses_total").await, 0.0);
}

#[tokio::test]
async fn a_second_database_is_refused_by_each_server_and_takes_nothing_from_a_live_one() {
    let first = World::new().await;
    let mut run = shop(&first).await;
    first.foldline(&["rebuild", "search"]).await;
    first.foldline(&["rebuild", "search"]).await;

    let second = beside(&first).await;
    for (server, _, name) in SHARED {
        let refused = refusal_on(&second, server, "migrate").await;
        assert_names(&refused, &[name, &first.namespace, "FOLDLINE_NAMESPACE", "foldline take-over"]);
        assert_names(&refusal_on(&second, server, "take-over").await, &[name, "in use by another installation"]);
    }
    assert_eq!(number(&second, "select count(*) from foldline.projections").await, 0);
    assert_names(&second.launch("foldline").args(["doctor"]).output().await.stdout, &["another installation"]);

    sell(&second, "staging", 1).await;
    for (_, service, name) in SHARED {
        assert_names(&failure(second.launch(service).output().await), &[name, "another installation"]);
    }
    is_unharmed(&first, &mut run).await;
}

#[tokio::test]
async fn a_copy_is_refused_while_the_original_runs_and_then_takes_its_place() -> Result<()> {
    let first = World::new().await;
    let mut run = shop(&first).await;
    let mut copy = copy_of(&first).await?;
    for (server, _, name) in SHARED {
        assert_names(&refusal_on(&copy, server, "migrate").await, &[name, "another copy of this database"]);
    }
    // This one would otherwise join the original's consumer group, and take half of its partitions.
    for service in SHARED.map(|shared| shared.1).into_iter().chain(["stats-projector"]) {
        assert_names(&failure(copy.launch(service).output().await), &["another copy of this database"]);
    }
    first.foldline(&["wait"]).await;
    assert_eq!(first.differences(Model::ALL).await?, [""; 0]);

    run.terminate().await;
    let mut successor = copy.launch("foldline").args(["run"]).spawn();
    sell(&copy, "restored", 3).await;
    copy.foldline(&["wait"]).await;
    assert_eq!(differences_under(&mut copy, &first).await?, [""; 0]);
    assert_eq!(metric(&mut successor, "foldline_losses_total").await, 0.0);
    assert_names(&refusal(&first, &["run"]).await, &["another copy of this database"]);
    Ok(())
}

#[tokio::test]
async fn an_owner_that_shows_itself_only_in_kafka_keeps_its_other_names() -> Result<()> {
    let mut first = World::new().await;
    let redis = first.settings.remove("REDIS_URL");
    shop(&first).await.terminate().await;
    let _relay = open_relay(&first).await;
    let (copy, stranger) = (copy_of(&first).await?, beside(&first).await);
    stranger.foldline(&["migrate", "--store-only"]).await;
    assert_names(&failure(copy.launch("search-projector").output().await), &["Kafka topic", "another copy"]);
    assert_names(&failure(stranger.launch("cache-projector").output().await), &["Kafka topic", "another installation"]);

    first.settings.extend(redis.map(|url| ("REDIS_URL".into(), url)));
    let mut run = first.launch("foldline").args(["run"]).spawn();
    first.converges(Model::ALL).await;
    assert!(!run.log().contains("last owner"), "it had lost a claim");
    run.assert_running();
    Ok(())
}

#[tokio::test]
async fn a_store_that_is_halted_by_a_rollback_still_shows_itself() {
    let first = World::new().await;
    let run = shop(&first).await;
    execute(&first, "update foldline.store set rolled_back = true").await;
    until("the relay has halted", async || run.log().contains("standing by")).await;
    let second = beside(&first).await;
    for (server, _, name) in SHARED {
        assert_names(&refusal_on(&second, server, "take-over").await, &[name, "in use"]);
    }
}

#[tokio::test]
async fn one_command_gives_abandoned_servers_to_a_fresh_database_and_nothing_old_shows() -> Result<()> {
    let first = World::new().await;
    shop(&first).await.terminate().await;
    let (mut redis, own_key) = (first.redis().await?, format!("{}:order:own", first.namespace));
    redis::Cmd::set(&own_key, "kept").exec_async(&mut redis).await?;

    let mut fresh = beside(&first).await;
    assert_names(&refusal(&fresh, &["migrate"]).await, &["foldline take-over"]);
    fresh.foldline(&["take-over"]).await;
    assert_eq!(redis::Cmd::get_del(&own_key).query_async::<String>(&mut redis).await?, "kept");

    let _run = fresh.launch("foldline").args(["run"]).spawn();
    fresh.append("order-a1", json!([created("c2")])).await;
    fresh.foldline(&["wait"]).await;
    assert_eq!(differences_under(&mut fresh, &first).await?, [""; 0]);
    assert_names(&refusal(&first, &["migrate"]).await, &["belongs to another installation"]);
    Ok(())
}

#[tokio::test]
async fn another_installations_records_show_nowhere_and_halt_nothing() -> Result<()> {
    let (first, second) = (World::new().await, kafka_world().await);
    let mut run = shop(&first).await;
    let _relay = open_relay(&second).await;
    second.append("order-staging", sale()).await;
    second.append("order-a1", json!([created("c"), item("p", 1), item("p", 1), item("p", 9)])).await;

    let (theirs, ours) = (Topic::of(&second, "high")?, Topic::of(&first, "high")?);
    let records = until("all are published", async || theirs.records().ok().filter(|all| all.len() == 7)).await;
    assert!(records.iter().any(|record| record.headers().is_some()));
    // This one has no header, and would pass for the next of the stream's run.
    let next = records.iter().find(|record| stream_and_version(record) == ("order-a1".into(), 4)).expect("it is there");
    ours.produce([(b"order-a1".into(), next.payload().map(Vec::from))])?;
    ours.produce_copies(&records)?;
    ours.is_consumed().await;
    is_unharmed(&first, &mut run).await;
    Ok(())
}

#[tokio::test]
async fn running_services_go_on_when_postgres_restarts() -> Result<()> {
    let mut cluster = Server::started(Kind::Postgres, &[])?;
    let world = World::with(cluster.settings()).await;
    let mut run = shop(&world).await;
    cluster.restart()?;
    until("the test has a connection", async || sqlx::query("select").execute(&world.db).await).await;
    is_unharmed(&world, &mut run).await;
    assert!(!run.log().contains("last owner"), "it waited for itself");
    Ok(())
}
