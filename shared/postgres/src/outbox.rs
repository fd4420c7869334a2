//! The relay's bookkeeping: its lease, its position in each lane, and the offsets that it has published.

use std::collections::BTreeMap;

use foldline_engine::{Error, Result};
use foldline_projection::{Lane, Timestamp, Uuid};
use serde::Serialize;
use sqlx::types::Json;

use crate::Store;
use crate::store::Statement;

/// The offset after the last record, by partition.
pub type Ends = BTreeMap<i32, i64>;

/// Records that the broker has acknowledged in one partition since the last save.
#[derive(Clone, Debug, Serialize)]
pub struct Published {
    /// With the lane, it names the topic.
    pub category: String,
    /// Kafka's number for it.
    pub partition: i32,
    /// The offset after the last of them.
    pub end_offset: i64,
    /// The store's position of the first of them.
    pub first_position: u64,
    /// When the first of them was stored.
    pub stored_at: Timestamp,
}

/// What a relay sees when it renews its lease.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct Standing {
    /// This relay holds the lease, and the store is sound.
    pub leads: bool,
    /// The categories that have events or readers.
    pub categories: Vec<String>,
    /// The categories whose topic is open, by lane.
    pub open: BTreeMap<Lane, Vec<String>>,
    /// Changes when a schema is added.
    pub newest_schema: Option<i32>,
}

/// One lane's cursor. Every write is refused, as a conflict, once another relay has taken the lease.
pub struct Cursor {
    store: Store,
    leader: Uuid,
    lane: Lane,
    position: u64,
}

#[doc(hidden)]
impl Store {
    /// Takes or renews the relay's lease if it can. The lease lasts five seconds.
    pub async fn relay_standing(&self, relay: Uuid) -> Result<Standing> {
        let standing = sqlx::query(
            "select json_build_object(
               'leads', foldline.hold_lease('relay', $1) and not (select rolled_back from foldline.store),
               'categories', array(select name from foldline.categories union select category from foldline.projections),
               'open', (select json_object_agg(r.lane, array(select distinct category from foldline.topic_ends where lane = r.lane))
                        from foldline.relay r),
               'newest_schema', (select max(id) from foldline.schemas))",
        );
        self.json(standing.bind(relay)).await?.ok_or_else(|| Error::transient("Postgres gave the relay no answer"))
    }

    /// Reads a lane's cursor for the relay that holds the lease.
    pub async fn relay_cursor(&self, leader: Uuid, lane: Lane) -> Result<Cursor> {
        let position = sqlx::query("select to_json(position) from foldline.relay where lane = $1").bind(lane.as_str());
        let missing = || Error::fatal(format!("foldline.relay has no row for the {lane} lane; restore the table"));
        Ok(Cursor { store: self.clone(), leader, lane, position: self.json(position).await?.ok_or_else(missing)? })
    }

    /// Records that a topic has lost records. The relay opens it afresh, and its readers catch up from the store.
    pub async fn reset_topic(&self, category: &str, lane: Lane) -> Result<()> {
        let reset = sqlx::query("select foldline.reset_topic($1, $2)").bind(category).bind(lane.as_str());
        self.run(reset).await.map(drop)
    }
}

impl Cursor {
    /// Everything in the lane up to here is published.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The saved ends of the lane's open topics, by category.
    pub async fn ends(&self) -> Result<BTreeMap<String, Ends>> {
        let ends = sqlx::query(
            "select json_object_agg(category, ends) from (
               select category, json_object_agg(partition, end_offset) as ends from foldline.topic_ends
               where lane = $1 group by category) topics",
        );
        Ok(self.store.json(ends.bind(self.lane.as_str())).await?.unwrap_or_default())
    }

    /// The categories whose topic holds records that some reader has yet to apply, as of the last prune.
    pub async fn awaited_categories(&self) -> Result<Vec<String>> {
        let awaited = sqlx::query(
            "select json_agg(distinct category) from foldline.topic_ends e where lane = $1 and exists (
               select from foldline.spans s where (s.category, s.lane, s.partition) = (e.category, e.lane, e.partition))",
        );
        Ok(self.store.json(awaited.bind(self.lane.as_str())).await?.unwrap_or_default())
    }

    /// Records where a topic ends before anything after the cursor is published to it, and seats its readers there.
    pub async fn open_topic(&self, category: &str, ends: &Ends) -> Result<()> {
        let open = self.fenced("select foldline.open_topic($1, $2, $3, $4, $5)").bind(category).bind(Json(ends));
        self.store.run(open).await.map(drop)
    }

    /// Moves the cursor forward, past events that are all acknowledged.
    pub async fn save(&mut self, position: u64, published: &[Published]) -> Result<()> {
        let save =
            self.fenced("select foldline.save_relay($1, $2, $3, $4, $5)").bind(position as i64).bind(Json(published));
        self.store.run(save).await?;
        self.position = position;
        Ok(())
    }

    /// Deletes the notes on records that every reader has applied.
    pub async fn prune(&self) -> Result<()> {
        let prune = sqlx::query("select foldline.prune_spans($1)").bind(self.lane.as_str());
        self.store.run(prune).await.map(drop)
    }

    fn fenced(&self, sql: &'static str) -> Statement<'static> {
        sqlx::query(sql).bind(self.leader).bind(self.lane.as_str()).bind(self.position as i64)
    }
}
