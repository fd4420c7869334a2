//! How a rebuild's generations live side by side, or one over another.

use foldline_engine::{Generation, Generations, Sink};

use super::probe::{Probe, assert_conflict, hidden, new_writer, next};

fn switch(sink: &dyn Sink) -> &dyn Generations {
    sink.generations().expect("this case is for sinks with separate generations")
}

pub async fn creating_again_keeps_what_exists(probe: &mut Probe) {
    let changes = [probe.shown("a", 1, 1), hidden("b", 2)];
    probe.write(&changes).await;
    probe.sink.create(&probe.generation).await.expect("create again");
    probe.expect(&changes, "after creating again").await;
    assert_eq!(probe.marks().await, Some(vec![probe.mark.clone()]), "marks after creating again");
}

pub async fn each_has_marks_of_its_own(probe: &mut Probe) {
    probe.write(&[]).await;
    let old_mark = probe.mark.clone();
    let old = probe.next_generation().await;
    probe.write(&[]).await;
    assert_eq!(probe.marks().await, Some(vec![probe.mark.clone()]), "the new generation's marks");
    assert_eq!(probe.sink.marks(&old).await.expect("marks"), Some(vec![old_mark]), "the old generation's marks");
}

pub async fn each_has_entries_of_its_own(probe: &mut Probe) {
    let old_changes = [probe.shown("a", 5, 1), probe.shown("b", 5, 1)];
    probe.write(&old_changes).await;
    let old = probe.next_generation().await;
    probe.write(&[probe.shown("a", 2, 2)]).await;
    probe.expect(&[probe.shown("a", 2, 2), hidden("b", 0)], "the new generation").await;
    assert_eq!(Vec::from_iter(probe.ids().await), ["a"], "the new generation's ids");

    let new = std::mem::replace(&mut probe.generation, old);
    probe.expect(&old_changes, "the old generation").await;
    probe.audit().await;
    probe.generation = new;
}

pub async fn a_fence_stops_writes_but_not_reads(probe: &mut Probe) {
    let sink = probe.sink.clone();
    let (before, after) = ([probe.shown("a", 1, 1)], [probe.shown("a", 2, 2)]);
    probe.write(&before).await;
    for _ in 0..2 {
        switch(&*sink).fence(&probe.generation, true).await.expect("fence");
        assert_conflict(probe.try_write(&after).await, "behind a fence");
        sink.create(&probe.generation).await.expect("create behind a fence");
    }
    probe.expect(&before, "behind a fence").await;
    probe.expect_readers_see("a", Some(1), "behind a fence").await;
    assert_eq!(probe.marks().await, Some(vec![probe.mark.clone()]), "marks behind a fence");
    switch(&*sink).fence(&probe.generation, false).await.expect("lift the fence");
    probe.accept(&after, "after the fence is lifted").await;

    let absent = Generation { number: probe.generation.number + 1000, ..probe.generation.clone() };
    for fenced in [true, false] {
        switch(&*sink).fence(&absent, fenced).await.expect("a fence on missing storage");
    }
}

pub async fn serving_switches_readers(probe: &mut Probe) {
    probe.write(&[probe.shown("a", 1, 1), probe.shown("old", 1, 1)]).await;
    probe.expect_readers_see("a", Some(1), "the serving generation").await;
    let old = probe.next_generation().await;
    let changes = [probe.shown("a", 1, 2)];
    probe.write(&changes).await;
    probe.expect_readers_see("a", Some(1), "while the next generation fills").await;

    let new = &probe.generation;
    for (generation, a, only_in_old) in [(new, 2, None), (new, 2, None), (&old, 1, Some(1)), (new, 2, None)] {
        switch(&*probe.sink).serve(generation).await.expect("serve");
        probe.expect_readers_see("a", Some(a), "after a switch").await;
        probe.expect_readers_see("old", only_in_old, "after a switch").await;
    }
    probe.expect(&changes, "after switching to and fro").await;
}

pub async fn storage_that_is_not_retained_is_missing(probe: &mut Probe) {
    let (sink, changes) = (probe.sink.clone(), [probe.shown("a", 1, 1)]);
    probe.write(&changes).await;
    let old = probe.next_generation().await;
    probe.write(&changes).await;
    switch(&*sink).serve(&probe.generation).await.expect("serve");
    switch(&*sink).retain(&old.projection, &[old.number, probe.generation.number]).await.expect("retain both");
    assert!(sink.marks(&old).await.expect("marks").is_some(), "a retained generation must stay");

    switch(&*sink).retain(&old.projection, &[probe.generation.number]).await.expect("retain one");
    probe.expect(&changes, "the retained generation").await;
    assert_conflict(sink.write(&old, &changes, &next(&new_writer())).await, "from missing storage");
    assert_eq!(sink.marks(&old).await.expect("marks"), None, "missing storage, which a write must not create");

    sink.create(&old).await.expect("create what was deleted");
    assert_eq!(sink.read(&old, &["a".into()]).await.expect("read")[0].version, 0, "storage that is made again");
}

pub async fn in_place_neither_generation_nor_version_falls(probe: &mut Probe) {
    probe.write(&["a", "b", "c", "d"].map(|id| probe.shown(id, 5, 1))).await;
    let old_mark = probe.mark.clone();
    let old = probe.next_generation().await;
    probe.write(&[probe.shown("a", 4, 2), probe.shown("b", 5, 2), probe.shown("c", 6, 2)]).await;
    let late = [probe.shown("b", 9, 3), probe.shown("d", 6, 3)];
    probe.sink.write(&old, &late, &next(&old_mark)).await.expect("a write by the old generation");
    probe.write(&[probe.shown("b", 5, 4)]).await;
    let expected = [probe.shown("a", 5, 1), probe.shown("b", 5, 2), probe.shown("c", 6, 2), probe.shown("d", 6, 3)];
    probe.expect(&expected, "two generations in one storage").await;
    assert!(probe.sink.is_superseded(&old).await.expect("is_superseded"), "the old generation must be told");
    assert!(!probe.sink.is_superseded(&probe.generation).await.expect("is_superseded"), "the latest generation");
}
