//! Which changes count, and what is read back.

use std::collections::BTreeSet;

use foldline_engine::{Change, Class, Difference, Monitor};
use futures_util::future::join_all;

use super::probe::{Probe, hidden, new_writer, next, repairing};

pub async fn only_a_higher_version_counts(probe: &mut Probe) {
    probe.expect(&[], "no ids").await;
    probe.expect(&[hidden("a", 0)], "an id that was never written").await;
    probe.accept(&[probe.shown("a", 9, 1), probe.shown("b", 9, 2), probe.shown("c", 9, 3)], "a first write").await;
    probe.write(&[probe.shown("a", 8, 4), probe.shown("b", 9, 5), probe.shown("c", 10, 6)]).await;
    let expected = [probe.shown("c", 10, 6), hidden("d", 0), probe.shown("a", 9, 1), probe.shown("b", 9, 2)];
    probe.expect(&expected, "of a lower, an equal and a higher version, only the last counts").await;
    probe.expect_readers_see("c", Some(6), "a view").await;

    let entries = probe.read(&["c".into()]).await;
    let other = probe.sink.as_stored(&probe.generation, &[probe.shown("c", 10, 8)]).await.expect("as_stored");
    let difference = Difference::between("c", other[0].as_deref(), entries[0].view.as_deref());
    assert!(difference.is_some(), "views that differ must differ as stored");
}

pub async fn a_removed_view_keeps_its_version(probe: &mut Probe) {
    probe.write(&[probe.shown("a", 1, 1)]).await;
    let tombstones = [hidden("a", 3), hidden("never-shown", 3)];
    probe.accept(&tombstones, "a removal").await;
    probe.write(&[probe.shown("a", 2, 2), probe.shown("never-shown", 3, 2)]).await;
    probe.expect(&tombstones, "a late write must not bring a view back").await;
    probe.expect_readers_see("a", None, "a removed view").await;
    assert_eq!(probe.ids().await, BTreeSet::from(tombstones.map(|change| change.id)), "tombstones have ids");

    probe.accept(&[probe.shown("a", 4, 4)], "a view that comes back").await;
    probe.write(&[hidden("a", 3)]).await;
    probe.expect(&[probe.shown("a", 4, 4)], "a late removal must not count").await;
}

pub async fn a_repair_counts_only_at_the_version_that_it_names(probe: &mut Probe) {
    probe.write(&[probe.shown("a", 5, 1)]).await;
    probe.accept(&[repairing(5, probe.shown("a", 5, 2))], "a repair at the same version").await;
    probe.accept(&[repairing(5, hidden("a", 5))], "a repair that removes a view").await;
    probe.accept(&[repairing(5, probe.shown("a", 5, 3))], "a repair that brings a view back").await;
    probe.write(&[probe.shown("a", 5, 4)]).await;
    probe.expect(&[probe.shown("a", 5, 3)], "a duplicate must not undo a repair").await;

    probe.accept(&[probe.shown("a", 6, 6)], "the event after a repair").await;
    probe.write(&[repairing(5, probe.shown("a", 5, 7))]).await;
    probe.expect(&[probe.shown("a", 6, 6)], "a repair that was overtaken must not count").await;

    probe.accept(&[repairing(6, probe.shown("a", 2, 8))], "a repair that lowers the version").await;
    probe.accept(&[probe.shown("a", 3, 9)], "the event after a lowered version").await;
    probe.accept(&[repairing(0, probe.shown("missing", 4, 1))], "a repair of a missing id").await;
}

pub async fn a_repair_to_version_zero_erases_the_id(probe: &mut Probe) {
    probe.write(&[probe.shown("a", 5, 1), hidden("b", 5), probe.shown("c", 6, 1)]).await;
    probe.write(&["a", "b", "c"].map(|id| repairing(5, hidden(id, 0)))).await;
    probe.write(&[repairing(0, hidden("c", 0)), repairing(0, hidden("d", 0))]).await;
    probe.expect(&[hidden("a", 0), hidden("b", 0), probe.shown("c", 6, 1), hidden("d", 0)], "erasures").await;
    assert_eq!(probe.ids().await, BTreeSet::from(["c".into()]), "an erased id must not be listed");
    probe.accept(&[probe.shown("a", 1, 2)], "the first event of an erased id").await;
}

pub async fn any_text_is_an_id(probe: &mut Probe) {
    let texts = [
        "a", "A", "a ", " a", "a-b", "a:b", "a:orders", "a/b", "a%2Fb", "a+b", "a,b", "a?b#c", ".", "..", "*", "[a]",
        "{a}", "_id", "\"", "'); --", "\\", "\\N", "a\tb\r\n", "\u{1}", "null", "NULL", "1", "01", "1.0", "\u{e9}",
        "e\u{301}", "注文", "🧾",
    ];
    let longest = ["x".repeat(200), "\u{e9}".repeat(100)];
    let ids = texts.into_iter().chain(longest.iter().map(String::as_str));
    let changes: Vec<_> = ids.zip(1..).map(|(id, count)| probe.labelled(id, 1, id, count)).collect();
    probe.accept(&changes, "awkward text").await;
    assert_eq!(probe.ids().await, changes.iter().map(|change| change.id.clone()).collect(), "awkward ids, listed");
    probe.audit().await;
    probe.accept(&Vec::from_iter(changes.iter().map(|change| hidden(&change.id, 2))), "awkward ids, removed").await;
}

pub async fn large_versions_and_numbers_are_exact(probe: &mut Probe) {
    // Lua prints 14 digits, and a double holds 53 bits.
    let highest = probe.options.highest_version;
    for version in [1 << 32, 10_u64.pow(14) + 2, (1 << 53) + 1, highest] {
        if version <= highest {
            let (id, count) = (version.to_string(), (1 << 53) + 1);
            probe.accept(&[probe.shown(&id, version - 1, -count)], "a large version").await;
            probe.accept(&[probe.shown(&id, version, count)], "one more than a large version").await;
            probe.write(&[probe.shown(&id, version - 1, 1)]).await;
            probe.expect(&[probe.shown(&id, version, count)], "one less than a large version").await;
        }
    }
}

pub async fn paging_finds_every_id(probe: &mut Probe) {
    let change = |n: i64| if n % 7 == 0 { hidden(&n.to_string(), 1) } else { probe.shown(&n.to_string(), 1, n) };
    let changes: Vec<_> = (0..2_500).map(change).collect();
    probe.accept(&changes, "a large batch").await;
    assert!(probe.ids().await == changes.into_iter().map(|change| change.id).collect(), "paging lost or invented ids");
}

/// The engine would retry any other class for ever, and so stall every stream for the sake of one.
pub async fn a_view_is_stored_or_is_poison(probe: &mut Probe) {
    let views = [r#"{"id":"bad","label":"a","count":"many"}"#, r#"{"id":"bad","label":"a\u0000b","count":1}"#];
    for (view, version) in views.into_iter().zip([1, 3]) {
        let good = probe.shown("good", version, 1);
        let changes = [good.clone(), Change { view: Some(view.into()), ..hidden("bad", version) }];
        let before = probe.read(&["bad".into()]).await;
        match probe.try_write(&changes).await {
            Ok(()) => probe.expect(&changes, "a view that the sink took").await,
            Err(error) => {
                assert_eq!(error.class, Class::Poison, "{view} was refused with: {error}");
                assert_eq!(probe.read(&["bad".into()]).await, before, "a refused change must leave no trace");
                probe.accept(&[good], "the rest of a refused batch").await;
            }
        }
        probe.accept(&[probe.shown("bad", version + 1, 1)], "a good view after a bad one").await;
    }
}

pub async fn the_highest_version_wins_a_race(probe: &mut Probe) {
    const WRITERS: u64 = 4;
    const HIGHEST: u64 = 24;
    let probe = &*probe;
    let ids: Vec<_> = (0..8).map(|n| n.to_string()).collect();
    let at = |id: &str, version: u64| match version % 5 {
        0 => hidden(id, version),
        _ => probe.shown(id, version, version as i64),
    };
    let (ids, at, monitor) = (&ids, &at, &Monitor::new("conformance"));
    let writers = (1..=WRITERS).map(|writer| async move {
        let mut mark = new_writer();
        for version in (writer..=HIGHEST).step_by(WRITERS as usize) {
            let mut changes: Vec<_> = ids.iter().map(|id| at(id, version)).collect();
            // Each writer comes to the rows in another order, which is how deadlocks start.
            changes.rotate_left(writer as usize);
            mark = next(&mark);
            let write = || probe.sink.write(&probe.generation, &changes, &mark);
            monitor.retry("the sink", write).await.expect("a write that races with others");
        }
    });
    let reader = async {
        for _ in 0..4 {
            let entries = probe.read(ids).await;
            let changes: Vec<_> = ids.iter().zip(&entries).map(|(id, entry)| at(id, entry.version)).collect();
            let views = probe.sink.as_stored(&probe.generation, &changes).await.expect("as_stored");
            for (view, entry) in views.iter().zip(entries) {
                let difference = Difference::between("a row", view.as_deref(), entry.view.as_deref());
                assert_eq!(difference, None, "the version and view of an entry must belong together");
            }
            probe.audit().await;
        }
    };
    tokio::join!(join_all(writers), reader);
    probe.expect(&Vec::from_iter(ids.iter().map(|id| at(id, HIGHEST))), "after a race").await;
}
