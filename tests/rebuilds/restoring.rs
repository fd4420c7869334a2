//! A store that goes back to a backup, while Kafka, Elasticsearch and Redis do not.

use harness::{Model, World, until};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::support::{item, sell, shop, start};

/// Runs statements from outside the world's database, where `@` stands for its name.
async fn administer(world: &World, statements: &[&str]) {
    let mut url = url::Url::parse(&world.settings["DATABASE_URL"]).unwrap();
    url.set_path("postgres");
    let mut admin = PgConnection::connect(url.as_str()).await.unwrap();
    for statement in statements {
        sqlx::raw_sql(AssertSqlSafe(statement.replace('@', &world.namespace))).execute(&mut admin).await.unwrap();
    }
}

async fn back_up(world: &World) {
    let disconnect = "select pg_terminate_backend(pid) from pg_stat_activity where datname = '@'";
    let (close, open) = ("alter database @ allow_connections false", "alter database @ allow_connections true");
    administer(world, &[close, disconnect, "create database @_backup template @", open]).await;
}

async fn restore(world: &World) {
    administer(world, &["drop database @ with (force)", "alter database @_backup rename to @"]).await;
}

async fn write_what_will_be_lost(world: &World) {
    sell(world, "lost").await;
    world.append("order-a", json!([item(10), item(20), item(30)])).await;
    world.converges(Model::ALL).await;
}

async fn is_noticed_and_mended(world: &World) {
    let noticed = async || world.foldline(&["status"]).await.contains("It was rolled back");
    until("the status names the rollback", noticed).await;
    let waited = world.launch("foldline").args(["wait"]).output().await;
    assert!(!waited.status.success() && waited.stderr.contains("rebuild --all"), "{waited:?}");

    world.foldline(&["rebuild", "--all"]).await;
    world.foldline(&["wait"]).await;
    assert_eq!(world.differences(Model::ALL).await.unwrap(), [""; 0]);
    world.append("order-a", json!([item(3)])).await;
    sell(world, "lost").await;
    world.converges(Model::ALL).await;
}

#[tokio::test]
async fn a_restore_under_running_services_is_noticed_and_one_command_mends_it() {
    let world = World::new().await;
    let _run = shop(&world).await;
    back_up(&world).await;
    write_what_will_be_lost(&world).await;
    restore(&world).await;
    world.append("order-a", json!([item(1)])).await;
    is_noticed_and_mended(&world).await;
}

#[tokio::test]
async fn a_restored_store_that_has_outgrown_the_lost_one_is_noticed_too() {
    let world = World::new().await;
    let mut run = shop(&world).await;
    back_up(&world).await;
    write_what_will_be_lost(&world).await;
    run.terminate().await;
    restore(&world).await;
    world.append("order-a", json!(Vec::from_iter((0..12).map(item)))).await;
    let _run = start(&world);
    is_noticed_and_mended(&world).await;
}

/// No mark of the generations that the backup knows names a lost event, and there is no topic to tell.
#[tokio::test]
async fn a_restore_to_before_a_rebuild_is_noticed_without_kafka() {
    let mut world = World::new().await;
    world.settings.remove("KAFKA_BROKERS");
    let mut run = shop(&world).await;
    back_up(&world).await;
    world.foldline(&["rebuild", "--all"]).await;
    write_what_will_be_lost(&world).await;
    run.terminate().await;
    restore(&world).await;
    world.append("order-a", json!([item(1)])).await;
    let _run = start(&world);
    is_noticed_and_mended(&world).await;
}
