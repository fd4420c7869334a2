//! Replicas that share a topic's partitions, and the search for the fewest that meet a target.

use serde::Serialize;

use super::queue::{Cost, Queue};

/// No plan has more partitions than this.
pub const MOST_PARTITIONS: u32 = 1024;

/// All that a plan is worked out from.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Demand {
    pub arrival_rate: f64,
    #[serde(flatten)]
    pub cost: Cost,
    pub batch_limit: u32,
    pub transit_seconds: f64,
    pub partitions: u32,
    pub backlog: u64,
    pub target_seconds: f64,
    pub percentile: f64,
}

/// How the busiest replica of a fleet fares. The times are `None` if it cannot keep up.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub replicas: u32,
    pub partitions: u32,
    /// Its arrivals as a share of what full batches could take.
    pub load: f64,
    pub mean_wait_seconds: Option<f64>,
    pub percentile_wait_seconds: Option<f64>,
    pub drain_seconds: Option<f64>,
    pub meets_target: bool,
}

impl Demand {
    /// No replica helps another with its partitions, so the one that has the most decides.
    pub fn served_by(&self, replicas: u32, partitions: u32) -> Fleet {
        let share = f64::from(partitions.div_ceil(replicas)) / f64::from(partitions);
        let queue =
            Queue { arrival_rate: self.arrival_rate * share, cost: self.cost, batch_limit: self.batch_limit.into() };
        let wait = queue.wait(self.percentile / 100.0);
        let percentile_wait_seconds = wait.map(|wait| wait.percentile + self.transit_seconds);
        let mean_wait_seconds = wait.map(|wait| wait.mean + self.transit_seconds);
        let in_time = |wait: Option<f64>| wait.is_some_and(|wait| wait <= self.target_seconds);
        Fleet {
            replicas,
            partitions,
            load: queue.arrival_rate / queue.capacity(),
            mean_wait_seconds,
            percentile_wait_seconds,
            drain_seconds: queue.drain_seconds(self.backlog as f64 * share),
            meets_target: in_time(mean_wait_seconds) && in_time(percentile_wait_seconds),
        }
    }

    /// On the present partitions, each number of replicas that lightens the busiest one.
    pub fn choices(&self) -> Vec<Fleet> {
        let mut counts = Vec::from_iter(1..=self.partitions);
        counts.dedup_by_key(|replicas| self.partitions.div_ceil(*replicas));
        counts.into_iter().map(|replicas| self.served_by(replicas, self.partitions)).collect()
    }

    /// The fewest replicas that meet the target: on the present partitions if any number does, and else with one each.
    pub fn smallest_fleet(&self) -> Option<Fleet> {
        self.choices().into_iter().find(|fleet| fleet.meets_target).or_else(|| {
            let more = Vec::from_iter(self.partitions..=MOST_PARTITIONS);
            let first = more.partition_point(|&count| !self.served_by(count, count).meets_target);
            more.get(first).map(|&count| self.served_by(count, count))
        })
    }
}
