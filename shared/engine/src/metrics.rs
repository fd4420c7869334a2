//! What projectors count. It is all in the default Prometheus registry, labelled by projection.

use std::sync::LazyLock;

use prometheus::{
    CounterVec, HistogramVec, IntCounterVec, exponential_buckets, register_counter_vec, register_histogram_vec,
    register_int_counter_vec,
};

/// Registers a counter. Call it once for each name, from a static.
pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register_int_counter_vec!(name, help, labels).expect("each metric is registered once")
}

fn by_projection(name: &str, help: &str) -> IntCounterVec {
    counter(name, help, &["projection"])
}

fn histogram(name: &str, help: &str, smallest: f64, doublings: usize) -> HistogramVec {
    let buckets = exponential_buckets(smallest, 2.0, doublings).expect("the bounds are positive");
    register_histogram_vec!(name, help, &["projection"], buckets).expect("each metric is registered once")
}

static EVENTS: LazyLock<IntCounterVec> =
    LazyLock::new(|| by_projection("foldline_events_applied_total", "Events taken from a source, duplicates included"));
pub(crate) static SINK_ERRORS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    by_projection("foldline_sink_errors_total", "Writes to a sink, or calls of a handler, that failed")
});
pub(crate) static STORE_READS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    by_projection("foldline_store_reads_total", "Streams read from the store for a cache miss, gap or bad record")
});
pub(crate) static LOSSES: LazyLock<IntCounterVec> =
    LazyLock::new(|| by_projection("foldline_losses_total", "Times that a sink was found to have lost writes"));
/// Counted by a source when its share of the partitions changes.
pub static REBALANCES: LazyLock<IntCounterVec> =
    LazyLock::new(|| by_projection("foldline_rebalances_total", "Assignments of partitions to this process"));
/// Counted by a source for each record that it hands over as doubtful, or cannot tie to a stream.
pub static UNREADABLE_RECORDS: LazyLock<IntCounterVec> =
    LazyLock::new(|| by_projection("foldline_unreadable_records_total", "Kafka records that could not be decoded"));
static BATCH_EVENTS: LazyLock<HistogramVec> =
    LazyLock::new(|| histogram("foldline_batch_events", "Events in a batch", 1.0, 18));
static BATCH_SECONDS: LazyLock<HistogramVec> =
    LazyLock::new(|| histogram("foldline_batch_seconds", "Time to fold and write a batch", 0.0005, 16));
pub(crate) static COMMIT_TO_VISIBLE: LazyLock<HistogramVec> = LazyLock::new(|| {
    histogram("foldline_commit_to_visible_seconds", "From storing a batch's oldest event to its write", 0.001, 20)
});

/// The names and help of the sums from which `foldline plan` fits the cost of a batch.
/// Their label `size` is the least power of four that is no less than the batch's events.
pub const COST_SUMS: [(&str, &str); 4] = [
    ("foldline_cost_batches_total", "Batches, by size"),
    ("foldline_cost_events_total", "Events in those batches"),
    ("foldline_cost_seconds_total", "Time to fold and write those batches"),
    ("foldline_cost_squared_seconds_total", "The sum of the squares of their times"),
];
static COSTS: LazyLock<[CounterVec; 4]> = LazyLock::new(|| {
    let register = |(name, help): (&str, &str)| register_counter_vec!(name, help, &["projection", "size"]);
    COST_SUMS.map(|sum| register(sum).expect("each metric is registered once"))
});

pub(crate) fn count_batch(projection: &str, events: usize, seconds: f64) {
    EVENTS.with_label_values(&[projection]).inc_by(events as u64);
    BATCH_EVENTS.with_label_values(&[projection]).observe(events as f64);
    BATCH_SECONDS.with_label_values(&[projection]).observe(seconds);
    let size = 4_usize.pow(events.next_power_of_two().ilog2().div_ceil(2)).to_string();
    for (sum, amount) in COSTS.iter().zip([1.0, events as f64, seconds, seconds * seconds]) {
        sum.with_label_values(&[projection, &size]).inc_by(amount);
    }
}

/// Shows a projection's counters from its start, since a rate cannot see the first rise of a new series.
pub fn start(projection: &str) {
    for counter in [&EVENTS, &SINK_ERRORS, &STORE_READS, &LOSSES, &REBALANCES, &UNREADABLE_RECORDS] {
        counter.with_label_values(&[projection]);
    }
}
