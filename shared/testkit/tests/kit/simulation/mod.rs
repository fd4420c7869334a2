//! The real engine in a world whose every fault is picked by a seed. Then the world heals, and the model must equal
//! a plain fold.
//!
//! `FOLDLINE_SEED=7` replays one seed and prints all that happens in it. `FOLDLINE_SEEDS=100000` runs more of them.

mod chaos;
mod oracle;
mod processes;
mod world;

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use chaos::Diary;

const SEEDS: u64 = 2_000;

fn run(seed: u64, diary: Diary) -> Diary {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(world::live(seed, diary))
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn every_model_equals_a_plain_fold_once_the_world_heals() {
    if let Some(seed) = setting("FOLDLINE_SEED") {
        run(seed, Diary::printed());
        return;
    }
    for seed in 0..setting("FOLDLINE_SEEDS").unwrap_or(SEEDS) {
        let passed = catch_unwind(|| run(seed, Diary::default())).is_ok();
        assert!(passed, "seed {seed} failed: replay it with FOLDLINE_SEED={seed}");
    }
}

#[test]
fn the_same_seed_gives_the_same_run() {
    for seed in 0..25 {
        assert_eq!(run(seed, Diary::kept()).lines, run(seed, Diary::kept()).lines, "seed {seed}");
    }
    assert_ne!(run(0, Diary::kept()).lines, run(1, Diary::kept()).lines);
}

#[test]
fn a_few_seeds_meet_every_kind_of_fault() {
    let met: BTreeSet<_> = (0..100).flat_map(|seed| run(seed, Diary::default()).kinds).collect();
    let kinds = "crash zombie rebalance wipe restore outage refusal lost-answer silence stall torn-write duplicate \
                 gap unreadable garbled reorder fill skip verify parked poison backlog";
    let unmet: Vec<_> = kinds.split(' ').filter(|kind| !met.contains(kind)).collect();
    assert!(unmet.is_empty(), "never met: {unmet:?}");
}
