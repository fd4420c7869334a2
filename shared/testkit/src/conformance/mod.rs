//! The one suite that every [`Sink`] must pass.
//!
//! Give it an empty sink that stores the [`Counter`](crate::counter::Counter) projection:
//!
//! - a view is `{"id": text, "label": text, "count": 64-bit integer}`, whose `id` is the stream's;
//! - if the sink keeps sums, the table [`counter_totals`](crate::counter::TOTALS) has the key `label` (text) and the
//!   summed columns `streams` and `count`.
//!
//! Views are compared through [`Sink::as_stored`], so a sink may convert what it is given.
//!
//! ```
//! use foldline_testkit::{MemorySink, conformance};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let options = conformance::Options { keeps_sums: true, ..Default::default() };
//! conformance::check(MemorySink::default(), options).await;
//! # }
//! ```

mod agreement;
mod entries;
mod generations;
mod marks;
mod probe;

use std::sync::Arc;

use foldline_engine::Sink;
use futures_util::future::BoxFuture;
use probe::Probe;

/// Given an id, returns the `count` of its view as a reader of the model's public names finds it.
pub type Reader = Box<dyn Fn(String) -> BoxFuture<'static, Option<i64>> + Send + Sync>;

/// What the suite cannot learn from the sink itself.
pub struct Options {
    /// The projection's name in every generation that the suite makes. The default is `conformance`.
    pub projection: String,
    /// The highest stream version that the sink can hold. The default is 2^63 - 1.
    pub highest_version: u64,
    /// Whether the sink is given sums, and must keep them. The default is no.
    pub keeps_sums: bool,
    /// With it, the suite also checks what readers see, which [`Sink`] has no way to ask. The default is none.
    pub reader: Option<Reader>,
    /// How many random histories the real engine projects into the sink. The default is 8.
    pub seeds: u64,
}

impl Default for Options {
    fn default() -> Self {
        let highest_version = i64::MAX.unsigned_abs();
        Self { projection: "conformance".into(), highest_version, keeps_sums: false, reader: None, seeds: 8 }
    }
}

/// Holds a sink to every promise in the comments of [`Sink`], and then has the real engine project random histories
/// into it, under any batching and redelivery, to compare with a plain fold.
///
/// # Panics
/// At the first broken promise. The last line printed names the case.
pub async fn check(sink: impl Sink + 'static, options: Options) {
    let mut probe = Probe::new(Arc::new(sink), options);
    macro_rules! run {
        ($($case:path),* $(,)?) => {$(
            println!("conformance: {}", stringify!($case));
            probe.begin().await;
            Box::pin($case(&mut probe)).await;
            probe.end().await;
        )*};
    }
    run![
        entries::only_a_higher_version_counts,
        entries::a_removed_view_keeps_its_version,
        entries::a_repair_counts_only_at_the_version_that_it_names,
        entries::a_repair_to_version_zero_erases_the_id,
        entries::any_text_is_an_id,
        entries::large_versions_and_numbers_are_exact,
        entries::paging_finds_every_id,
        entries::a_view_is_stored_or_is_poison,
        entries::the_highest_version_wins_a_race,
        marks::each_writer_has_its_latest_mark,
        marks::a_gap_in_a_writers_count_is_a_conflict,
        marks::a_cancelled_write_can_be_repeated,
        generations::creating_again_keeps_what_exists,
        generations::each_has_marks_of_its_own,
    ];
    if probe.sink.generations().is_some() {
        run![
            generations::each_has_entries_of_its_own,
            generations::a_fence_stops_writes_but_not_reads,
            generations::serving_switches_readers,
            generations::storage_that_is_not_retained_is_missing,
        ];
    } else {
        run![generations::in_place_neither_generation_nor_version_falls];
    }
    run![agreement::the_engine_agrees_with_a_plain_fold];
    if let Some(generations) = probe.sink.generations() {
        generations.retain(&probe.options.projection, &[]).await.expect("retain nothing");
        assert_eq!(probe.marks().await, None, "retaining nothing must delete every generation");
    }
}
