//! The event store alone: what `foldline.append` promises, and how it is read.

mod append;
mod limits;
mod reading;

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
    query.fetch_one(on).await.map_err(|error| {
        let refusal = error.as_database_error().unwrap_or_else(|| panic!("{error}"));
        format!("{} {}", refusal.code().unwrap_or_default(), refusal.message())
    })
}
