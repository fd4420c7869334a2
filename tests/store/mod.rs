//! The event store alone: what `foldline.append` promises, and how it is read.

mod append;
mod drivers;
mod limits;
mod reading;
mod rules;
mod sessions;
mod spellings;

use foldline::{NewEvent, Store};
use harness::World;
use serde_json::{Value, json};

use crate::rig::store_world;

async fn new_store() -> (World, Store) {
    let world = store_world().await;
    let store = Store::at(&world.settings["DATABASE_URL"]).expect("a valid URL");
    (world, store)
}

fn note() -> NewEvent {
    NewEvent::new("Noted", &json!({})).expect("an object")
}

/// The new version, or the SQLSTATE and the message.
async fn append(
    on: impl sqlx::PgExecutor<'_>,
    stream: &str,
    expected: Option<i64>,
    events: &Value,
) -> Result<i64, String> {
    let query = sqlx::query_scalar("select foldline.append($1, $2, $3)").bind(stream).bind(expected).bind(events);
    query.fetch_one(on).await.map_err(refusal)
}

/// Like [`append`] to a new stream, with the events cast to `text`, `json` or `jsonb`.
async fn append_as(on: impl sqlx::PgExecutor<'_>, cast: &str, stream: &str, events: &str) -> Result<i64, String> {
    let call = sqlx::AssertSqlSafe(format!("select foldline.append($1, 0, $2::{cast})"));
    sqlx::query_scalar(call).bind(stream).bind(events).fetch_one(on).await.map_err(refusal)
}

fn refusal(error: sqlx::Error) -> String {
    let refusal = error.as_database_error().unwrap_or_else(|| panic!("{error}"));
    format!("{} {}", refusal.code().unwrap_or_default(), refusal.message())
}
