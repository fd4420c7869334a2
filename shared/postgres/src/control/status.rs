//! The state and lag of everything, measured from the bookkeeping alone, so that it stays true while a process is dead.

use std::collections::btree_map::{BTreeMap, Entry};

use foldline_engine::{Error, Report, Result};
use foldline_projection::Lane;
use serde::{Deserialize, Serialize};

use super::Control;
use crate::error::why_no_writes;

/// A backlog in the store is counted this far, and scaled beyond.
const COUNTED_POSITIONS: u64 = 200_000;

/// The whole pipeline at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// How many events the store holds.
    pub position: u64,
    /// The store has lost events that were applied. Everything is halted until `foldline rebuild --all`.
    pub rolled_back: bool,
    /// `None` where Kafka is not in use.
    pub relay: Option<RelayStatus>,
    /// Projections and reactions, by name.
    pub projections: Vec<ProjectionStatus>,
}

/// How far publishing is behind the store.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RelayStatus {
    /// A relay holds the lease.
    pub running: bool,
    /// Each lane is published up to here.
    pub positions: BTreeMap<Lane, u64>,
    /// Stored events that are not published.
    #[serde(default)]
    pub lag_events: u64,
    /// How long the oldest of them has been stored.
    #[serde(default)]
    pub lag_seconds: f64,
    /// The errors that it is waiting out.
    pub troubles: Vec<String>,
}

/// What a projection's serving generation is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProjectionState {
    /// It applies events as they come.
    Following,
    /// It is new or has lost data, and is being filled from the store.
    Refilling,
    /// An operator has paused it.
    Paused,
    /// It parked too many streams, or the store was rolled back.
    Halted,
    /// No process of its version is running.
    Stopped,
}

impl ProjectionState {
    /// Every state, for a metric that has a series for each.
    pub const ALL: [Self; 5] = [Self::Following, Self::Refilling, Self::Paused, Self::Halted, Self::Stopped];

    /// As it is spelled in JSON.
    pub fn as_str(self) -> &'static str {
        ["following", "refilling", "paused", "halted", "stopped"][self as usize]
    }
}

/// One projection or reaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProjectionStatus {
    /// As it registered.
    pub name: String,
    /// The category that it reads.
    pub category: String,
    /// It acts on events, and has no read model.
    pub reaction: bool,
    /// Its generations share one storage, so a rebuild has no switch.
    pub in_place: bool,
    /// The version of the serving generation.
    pub version: u32,
    /// The serving generation.
    pub generation: u64,
    /// The one that a rollback would return to.
    pub earlier_generation: Option<u64>,
    /// What it is doing.
    pub state: ProjectionState,
    /// The serving generation is not whole yet, whatever the state.
    pub filling: bool,
    /// It reads Kafka, not the store.
    pub from_kafka: bool,
    /// Every event up to here is known to be applied. From Kafka, it trails the truth by up to a second.
    pub position: u64,
    /// Stored events of its category that it has not applied, parked streams aside.
    #[serde(default)]
    pub lag_events: u64,
    /// How long the oldest of them has been stored.
    #[serde(default)]
    pub lag_seconds: f64,
    /// How many streams are parked.
    pub parked: u64,
    /// The errors that it is waiting out.
    pub troubles: Vec<String>,
    /// The part of the lag that is already in Kafka.
    pub partitions: Vec<PartitionLag>,
    /// A rebuild or refill that is under way, held or failed.
    pub rebuild: Option<Rebuild>,
    #[serde(skip_serializing, default)]
    unpublished: BTreeMap<Lane, u64>,
}

/// Records that are published to one partition and not yet applied.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionLag {
    /// Which of the category's two topics.
    pub lane: Lane,
    /// Kafka's number for it.
    pub partition: i32,
    /// How many.
    pub lag_events: u64,
    /// How long the oldest has been stored.
    pub lag_seconds: f64,
}

/// A generation on its way to being whole and serving.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rebuild {
    /// The generation being built.
    pub generation: u64,
    /// The version of the projection that builds it.
    pub version: u32,
    /// How far it has come.
    pub phase: Phase,
    /// Events filled or verified, in this phase.
    pub done: u64,
    /// An estimate of how many there are.
    pub total: u64,
    /// An estimate for this phase.
    pub seconds_left: Option<f64>,
    /// A process is working on it.
    pub attended: bool,
    /// When held, how the serving generation differs from it. When failed, how it differs from the events.
    pub report: Option<Report>,
}

/// The steps of a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Folding every stream into the new generation.
    Filling,
    /// Folding them again, to compare.
    Verifying,
    /// Waiting for `foldline promote`.
    Held,
    /// Catching up and switching readers over.
    Switching,
    /// Two folds of the same events differ, as when a projection reads a clock.
    Failed,
    /// It parked too many streams.
    Halted,
}

/// For each category, how many events there are and the age of the oldest.
type Backlog = BTreeMap<String, (u64, f64)>;

impl Control {
    /// Each projection's state, lag and parked streams. The cost does not grow with the store or the backlog.
    pub async fn status(&self) -> Result<Status> {
        let refusal = match self.store.advance().await {
            Err(error) if why_no_writes(&error).is_none() => return Err(error),
            advanced => advanced.err(),
        };
        let mut status = self.outline().await?;
        // The newest events have no position, so the lag does not count them.
        for each in status.projections.iter_mut().filter(|each| each.troubles.is_empty()) {
            each.troubles.extend(refusal.iter().map(|refusal| refusal.message.clone()));
        }
        let mut backlogs = BTreeMap::<(Lane, u64), Backlog>::new();
        let relay_positions = status.relay.iter().flat_map(|relay| &relay.positions);
        for (&lane, &after) in relay_positions.chain(status.projections.iter().flat_map(|each| &each.unpublished)) {
            if let Entry::Vacant(entry) = backlogs.entry((lane, after)) {
                entry.insert(self.backlog(lane, after, status.position).await?);
            }
        }
        let total = |parts: &mut dyn Iterator<Item = (u64, f64)>| {
            parts.fold((0, 0.0_f64), |(events, seconds), part| (events + part.0, seconds.max(part.1)))
        };
        if let Some(relay) = &mut status.relay {
            let mut parts =
                relay.positions.iter().flat_map(|(&lane, &after)| backlogs[&(lane, after)].values().copied());
            (relay.lag_events, relay.lag_seconds) = total(&mut parts);
        }
        for each in &mut status.projections {
            let stored =
                each.unpublished.iter().filter_map(|(&lane, &after)| backlogs[&(lane, after)].get(&each.category));
            let published = each.partitions.iter().map(|partition| (partition.lag_events, partition.lag_seconds));
            (each.lag_events, each.lag_seconds) = total(&mut stored.copied().chain(published));
        }
        Ok(status)
    }

    /// The status without the totals of lag.
    pub(super) async fn outline(&self) -> Result<Status> {
        self.store.json(sqlx::query(include_str!("status.sql"))).await?.ok_or_else(|| Error::transient("no status"))
    }

    async fn backlog(&self, lane: Lane, after: u64, head: u64) -> Result<Backlog> {
        if after >= head {
            return Ok(Backlog::new());
        }
        let count = sqlx::query(include_str!("backlog.sql")).bind(lane.as_str()).bind(after as i64).bind(head as i64);
        Ok(self.store.json(count.bind(COUNTED_POSITIONS as i64)).await?.unwrap_or_default())
    }
}
