//! How a sink shows that it has lost writes.

use std::time::Duration;

use foldline_engine::{Mark, Monitor, Witness};
use foldline_projection::Uuid;
use tokio::time::timeout;

use super::probe::{Probe, assert_conflict, new_writer, next};

pub async fn each_writer_has_its_latest_mark(probe: &mut Probe) {
    assert_eq!(probe.marks().await, Some(vec![]), "new storage has no marks, and is not missing");
    probe.write(&[]).await;
    let first = std::mem::replace(&mut probe.mark, new_writer());
    assert_eq!(probe.marks().await, Some(vec![first.clone()]), "a write of no changes stores its mark");

    probe.write(&[probe.shown("a", 2, 1)]).await;
    probe.mark.witness = Some(Witness { position: (1 << 53) + 1, id: Uuid::new_v4() });
    probe.write(&[probe.shown("a", 1, 1)]).await;
    let both = vec![first.clone(), probe.mark.clone()];
    assert_eq!(probe.marks().await, Some(both), "a write whose changes are all dropped stores its mark");
    assert_eq!(Vec::from_iter(probe.ids().await), ["a"], "a mark is not an id");

    probe.sink.forget_marks(&probe.generation, &[]).await.expect("forget no marks");
    probe.sink.forget_marks(&probe.generation, &[first.writer, Uuid::new_v4()]).await.expect("forget marks");
    assert_eq!(probe.marks().await, Some(vec![probe.mark.clone()]), "only the marks that are named are forgotten");
    probe.sink.forget_marks(&probe.generation, &[probe.mark.writer]).await.expect("forget the last mark");
    assert_eq!(probe.marks().await, Some(vec![]), "storage with no mark left is not missing");
}

pub async fn a_gap_in_a_writers_count_is_a_conflict(probe: &mut Probe) {
    let changes = [probe.shown("a", 1, 1)];
    probe.write(&changes).await;
    probe.sink.write(&probe.generation, &changes, &probe.mark).await.expect("a write that is repeated");
    probe.expect(&changes, "a write that is repeated").await;

    for mark in [Mark { count: 3, ..probe.mark }, Mark { count: 2, ..new_writer() }] {
        // Twice, since an attempt that moved the mark would let the next one through.
        for changes in [&changes[..], &[]] {
            assert_conflict(probe.sink.write(&probe.generation, changes, &mark).await, "after lost writes");
        }
    }
    assert_eq!(probe.marks().await, Some(vec![probe.mark.clone()]), "a conflict must leave the marks alone");
    probe.accept(&[probe.shown("a", 2, 2)], "the write that is next in turn").await;
}

pub async fn a_cancelled_write_can_be_repeated(probe: &mut Probe) {
    let monitor = Monitor::new("conformance");
    for (patience_ms, version) in [0, 1, 2, 4].into_iter().zip(1..) {
        // A writer of its own, since the cancelled write may land at any time.
        let (changes, mark) = ([probe.shown("a", version, version as i64)], next(&new_writer()));
        let write = || probe.sink.write(&probe.generation, &changes, &mark);
        drop(timeout(Duration::from_millis(patience_ms), write()).await);
        monitor.retry("the sink", write).await.expect("a write that was cancelled, again");
        probe.expect(&changes, "a write that was cancelled and repeated").await;
    }
}
