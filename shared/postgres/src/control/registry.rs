//! What a runner records about its own projection and its generations.

use std::collections::BTreeMap;

use foldline_engine::{Error, Report, Result};
use foldline_projection::limits::{CATEGORY_BYTES, LABEL_BYTES, check_name};
use foldline_projection::{CompactString, Lane, Uuid};
use sqlx::types::Json;
use sqlx::{Postgres, Transaction};

use super::{Control, GenerationState, begin, gone};
use crate::error::Classify;

/// What a projection or reaction says of itself when it first runs.
#[derive(Clone, Debug)]
pub struct Registration {
    /// `[a-z][a-z0-9_]*`, at most 30 bytes.
    pub name: String,
    /// The category that it reads.
    pub category: String,
    /// Counts only for a first registration. Later versions take over through [`Control::adopt`].
    pub version: u32,
    /// It acts on new events, and has no read model.
    pub is_reaction: bool,
    /// Its generations share one storage.
    pub in_place: bool,
    /// A first registration waits for the relay to open its topics, instead of reading the store.
    pub from_kafka: bool,
    /// It halts rather than park more streams than this.
    pub parked_limit: u32,
}

/// A projection's generations, which nobody else can change until this is dropped.
pub struct Locked {
    transaction: Transaction<'static, Postgres>,
    /// The number and state of each.
    pub generations: Vec<(u64, GenerationState)>,
}

impl Locked {
    /// Records that readers now see this generation.
    pub async fn finish_switch(mut self, to: u64) -> Result<()> {
        let finish = sqlx::query("select foldline.finish_switch($1)").bind(to as i64);
        finish.execute(&mut *self.transaction).await.classify()?;
        self.transaction.commit().await.classify()
    }
}

impl Control {
    /// Registers a name if it is new. Returns its serving generation, if this version may write that.
    pub async fn register(&self, new: &Registration) -> Result<Option<u64>> {
        check_name("the name", &new.name, LABEL_BYTES).map_err(Error::fatal)?;
        check_name("the category", &new.category, CATEGORY_BYTES).map_err(Error::fatal)?;
        // So that a reaction starts after everything that is committed.
        self.store.advance().await?;
        let number: Option<i64> = sqlx::query_scalar("select foldline.register($1, $2, $3, $4, $5, $6, $7)")
            .bind(&new.name)
            .bind(&new.category)
            .bind(new.version as i32)
            .bind(new.is_reaction)
            .bind(new.in_place)
            .bind(new.from_kafka)
            .bind(i32::try_from(new.parked_limit).unwrap_or(i32::MAX))
            .fetch_one(self.store.pool())
            .await
            .classify()?;
        Ok(number.map(i64::unsigned_abs))
    }

    /// Gives up every lease of a process, so that another need not wait for them to run out.
    pub async fn resign(&self, process: Uuid) -> Result<()> {
        let resign = sqlx::query(
            "update foldline.leases set expires_at = least(expires_at, now()), holder = null where holder = $1",
        );
        self.store.run(resign.bind(process)).await.map(drop)
    }

    /// Starts the move to this version if another is serving, or ends a move away from it.
    pub async fn adopt(&self, name: &str, version: u32) -> Result<()> {
        self.store.run(sqlx::query("select foldline.adopt($1, $2)").bind(name).bind(version as i32)).await.map(drop)
    }

    /// Notes that the sink has shown a successor of this generation. Its switch would have deleted this one, so if this
    /// one still serves, the store was rolled back.
    pub async fn note_forgotten_generation(&self, generation: u64) -> Result<()> {
        let note = sqlx::query(
            "update foldline.store set rolled_back = true
             where exists (select from foldline.generations where number = $1 and state = 'serving' and not void)",
        );
        self.store.run(note.bind(generation as i64)).await.map(drop)
    }

    /// Has a generation follow Kafka from now on, or the store. Neither needs a rebuild.
    pub async fn want_topics(&self, generation: u64, wanted: bool) -> Result<()> {
        self.store
            .run(sqlx::query("select foldline.want_topics($1, $2)").bind(generation as i64).bind(wanted))
            .await
            .map(drop)
    }

    /// Moves a generation's positions up to what its offsets prove.
    pub async fn settle(&self, generation: u64) -> Result<()> {
        self.store.run(sqlx::query("select foldline.settle($1)").bind(generation as i64)).await.map(drop)
    }

    /// The lane's checkpoint in the store.
    pub async fn position(&self, generation: u64, lane: Lane) -> Result<u64> {
        let query = sqlx::query("select to_json(position) from foldline.lanes where generation = $1 and lane = $2");
        self.store.json(query.bind(generation as i64).bind(lane.as_str())).await?.ok_or_else(gone)
    }

    /// The lane's checkpoint in its topic. A conflict unless the store holds nothing that must come first.
    pub async fn offsets(&self, generation: u64, lane: Lane) -> Result<BTreeMap<i32, i64>> {
        let query = sqlx::query(
            "select coalesce((select json_object_agg(partition, next_offset) from foldline.offsets o
                              where o.generation = l.generation and o.lane = l.lane), '{}')
             from foldline.lanes l where generation = $1 and lane = $2 and position >= seated_at",
        );
        let unseated = || Error::conflict("the lane no longer follows its topic");
        self.store.json(query.bind(generation as i64).bind(lane.as_str())).await?.ok_or_else(unseated)
    }

    /// The last stream that the generation's fill has written, or `None` if no fill is owed.
    pub async fn fill_after(&self, generation: u64) -> Result<Option<String>> {
        self.field(
            generation,
            "select coalesce(to_json(fill_after), 'null') from foldline.generations where number = $1",
        )
        .await
    }

    /// Notes how many events the verification of a new generation has got through.
    pub async fn note_verified_events(&self, generation: u64, events: u64) -> Result<()> {
        let note = sqlx::query("update foldline.generations set done = $2 where number = $1 and fill_after is null");
        self.store.run(note.bind(generation as i64).bind(events as i64)).await.map(drop)
    }

    /// Ends a generation's verification. One that is not serving yet is held if any difference remains.
    pub async fn finish_verification(&self, generation: u64, remaining: &Report) -> Result<()> {
        let finish = sqlx::query(
            "update foldline.generations set verified = true, report = $2,
               state = case when state = 'building' and $2 is not null then 'held' else state end, hold = hold and $2 is null
             where number = $1 and fill_after is null",
        );
        self.store
            .run(finish.bind(generation as i64).bind((remaining.count > 0).then_some(Json(remaining))))
            .await
            .map(drop)
    }

    /// Stops a generation before its switch, with how it differs from the serving one.
    pub async fn hold(&self, generation: u64, differences: &Report) -> Result<()> {
        let hold = sqlx::query(
            "update foldline.generations set state = 'held', report = $2 where number = $1 and state = 'building' and hold",
        );
        self.store.run(hold.bind(generation as i64).bind(Json(differences))).await.map(drop)
    }

    /// Marks a generation as switching, or as building again after a switch that failed.
    pub async fn set_switching(&self, generation: u64, switching: bool) -> Result<()> {
        let set = sqlx::query(
            "update foldline.generations set state = case when $2 then 'switching' else 'building' end
             where number = $1 and state in ('building', 'switching') and not hold
               and projection = (select name from foldline.projections where name = projection for no key update)",
        );
        match self.store.run(set.bind(generation as i64).bind(switching)).await? {
            0 => Err(Error::conflict("the rebuild was cancelled or held")),
            _ => Ok(()),
        }
    }

    /// Keeps the projection's generations as they are, while a sink is brought in line with them.
    pub async fn lock(&self, name: &str) -> Result<Locked> {
        let mut transaction = begin(self.store.pool()).await?;
        let lock = sqlx::query("select from foldline.projections where name = $1 for no key update").bind(name);
        lock.execute(&mut *transaction).await.classify()?;
        let read =
            sqlx::query_as("select number, to_json(state) from foldline.generations where projection = $1").bind(name);
        let rows: Vec<(i64, Json<GenerationState>)> = read.fetch_all(&mut *transaction).await.classify()?;
        let generations = rows.into_iter().map(|(number, state)| (number.unsigned_abs(), state.0)).collect();
        Ok(Locked { transaction, generations })
    }

    /// Every stream that is parked in a generation, and the version that it stopped before.
    pub async fn parked_in(&self, generation: u64) -> Result<Vec<(CompactString, u64)>> {
        let query = "select to_json(array(select json_build_array(stream, version) from foldline.parked where generation = $1))";
        self.field(generation, query).await
    }

    async fn field<T: serde::de::DeserializeOwned>(&self, generation: u64, query: &'static str) -> Result<T> {
        self.store.json(sqlx::query(query).bind(generation as i64)).await?.ok_or_else(gone)
    }
}
