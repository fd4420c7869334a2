//! Foldline beside an application: in its database, and on servers that others use too.

mod access;
mod installations;
mod own_objects;
mod postgres;
mod search;

use harness::{Output, Process, World};
use sqlx::AssertSqlSafe;

use crate::rig::*;

/// The message of a `foldline` command that must fail.
async fn refusal(world: &World, args: &[&str]) -> String {
    failure(world.launch("foldline").args(args).output().await)
}

fn failure(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    output.stderr
}

#[track_caller]
fn assert_names(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

/// The error of statements that must fail.
async fn sql_error(world: &World, sql: &str) -> String {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&world.db).await.expect_err(sql).to_string()
}

/// Starts `foldline run`, and waits until five sales show in every model.
async fn shop(world: &World) -> Process {
    world.foldline(&["migrate"]).await;
    let run = world.launch("foldline").args(["run"]).spawn();
    sell(world, "a", 5).await;
    world.foldline(&["wait"]).await;
    run
}

fn postgres_only(mut world: World) -> World {
    world.settings.retain(|name, _| !["KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"].contains(&name.as_str()));
    world
}
