//! An independent answer to what the read models must hold, and its comparison with what they do hold.

mod fold;
mod stores;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use bigdecimal::BigDecimal;
use sqlx::PgPool;

use crate::World;

/// One of the stock read models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// The table `orders_view`.
    OrdersView,
    /// The sums in `customer_stats`.
    CustomerStats,
    /// The sums in `daily_sales_report`.
    DailySales,
    /// The sums in `inventory`.
    Inventory,
    /// The documents under the Elasticsearch alias.
    Search,
    /// The orders' hashes and the customers' sets in Redis.
    Cache,
}

impl Model {
    /// The four that `stats-projector` fills.
    pub const POSTGRES: &[Self] = &[Self::OrdersView, Self::CustomerStats, Self::DailySales, Self::Inventory];
    /// Those of all three stores.
    pub const ALL: &[Self] =
        &[Self::OrdersView, Self::CustomerStats, Self::DailySales, Self::Inventory, Self::Search, Self::Cache];
}

/// A stored event. To model an operator's skip, change its `kind` to one that no projection knows.
#[derive(Clone, Debug)]
pub struct Event {
    /// `<category>-<id>`.
    pub stream: String,
    /// Its rank in the stream, from 1.
    pub version: i64,
    /// The event's type.
    pub kind: String,
    /// Microseconds since the Unix epoch.
    pub occurred_at: i64,
    /// The payload's JSON text.
    pub data: String,
}

/// Values as text, so that all stores compare alike. Times are in microseconds, and numbers have no trailing zeros.
type Row = Vec<Option<String>>;
type Table = BTreeMap<Vec<String>, Row>;

/// Every event in the store, in the order of its stream.
pub async fn stored_events(db: &PgPool) -> Result<Vec<Event>> {
    let sql = "select stream, version::bigint, type, (extract(epoch from occurred_at) * 1000000)::bigint, data::text
               from foldline.events order by version";
    let rows = sqlx::query_as(sql).fetch_all(db).await?.into_iter();
    Ok(rows
        .map(|(stream, version, kind, occurred_at, data)| Event { stream, version, kind, occurred_at, data })
        .collect())
}

/// A line for each row of `models` that is missing, extra or wrong, against a fold of `events`.
///
/// A stream is expected to stand still before its first event that cannot be read, as a parked one does.
pub async fn differences(world: &World, events: &[Event], models: &[Model]) -> Result<Vec<String>> {
    let folded = fold::Folded::of(events);
    let mut lines = Vec::new();
    for &model in models {
        let expected = folded.table(model);
        let found = stores::read(world, model).await.with_context(|| format!("cannot read {model:?}"))?;
        for key in expected.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
            let (expected, found) = (expected.get(key), found.get(key));
            if expected != found {
                lines.push(format!("{model:?} {key:?}: expected {:.400}, found {:.400}", show(expected), show(found)));
            }
        }
    }
    Ok(lines)
}

fn show(row: Option<&Row>) -> String {
    let Some(row) = row else { return "no row".into() };
    format!("({})", row.iter().map(|value| value.as_deref().unwrap_or("null")).collect::<Vec<_>>().join(", "))
}

fn plain(number: &BigDecimal) -> String {
    number.normalized().to_plain_string()
}
