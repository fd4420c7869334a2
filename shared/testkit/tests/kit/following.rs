use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldline_engine::{Batch, Class, Error, Worker, fill, notice_loss};
use foldline_projection::Money;
use foldline_testkit::counter::{Counter, TOTALS};
use foldline_testkit::{Call, Fault, Faulty, MemoryLog, MemorySink};

use crate::{add, show};

#[tokio::test(start_paused = true)]
async fn a_write_counts_once_however_it_fails() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    show(&log, "1", 7);
    let down = Error::transient("down");
    let faults = [Fault::Refuse(down.clone()), Fault::ActThenFail(down), Fault::Withhold];
    let rig = log.project::<Counter>(Faulty::writes(sink.clone(), faults)).await.unwrap();
    assert_eq!(sink.total(TOTALS, &["red"]), [1, 7].map(Money::from));
    assert_eq!(rig.ledger.parked(), []);
}

#[tokio::test]
async fn a_gap_and_an_unreadable_record_are_filled_from_the_store() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    let mut step = log.project::<Counter>(sink.clone()).await.unwrap().step().await.unwrap();
    show(&log, "gap", 1);
    log.append("counter-gap", [add(10)]);
    let mut events = log.events();
    events.remove(1);
    show(&log, "unreadable", 5);
    step.apply(Batch { events, doubtful: vec!["counter-unreadable".into()], ..Batch::default() }).await.unwrap();
    assert_eq!(sink.view("gap").unwrap()["count"], 11);
    assert_eq!(sink.view("unreadable").unwrap()["count"], 5);
}

#[tokio::test]
async fn a_sink_that_lost_writes_is_refilled_with_no_new_event() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    show(&log, "1", 1);
    let rig = log.project::<Counter>(sink.clone()).await.unwrap();
    let backup = sink.snapshot();
    show(&log, "2", 2);
    rig.catch_up().await.unwrap();
    let whole = sink.views();
    for lost in [backup, Default::default()] {
        assert!(!notice_loss(&rig.wiring.generation, &rig.ledger, &sink).await.unwrap());
        sink.restore(lost);
        rig.catch_up().await.unwrap();
        assert_eq!(sink.views(), whole);
    }
}

#[tokio::test]
async fn a_store_that_was_rolled_back_is_noticed_though_its_versions_are_reused() {
    let log = MemoryLog::default();
    show(&log, "1", 1);
    let rig = log.project::<Counter>(MemorySink::default()).await.unwrap();
    log.roll_back(1);
    log.append("counter-1", [add(2)]);
    assert_eq!(rig.catch_up().await.unwrap_err().class, Class::Conflict);
}

#[tokio::test]
async fn a_fill_resumes_where_it_stopped_and_folds_a_stream_across_pages() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    let mut rig = log.project::<Counter>(sink.clone()).await.unwrap();
    for (id, events) in [("a", 1), ("b", 20_000), ("c", 1)] {
        show(&log, id, 0);
        log.append(&format!("counter-{id}"), (0..events).map(|_| add(1)));
    }
    sink.wipe();
    assert!(notice_loss(&rig.wiring.generation, &rig.ledger, &sink).await.unwrap());
    let written = Arc::new(AtomicUsize::new(0));
    let (counted, mut writes) = (written.clone(), 0);
    rig.wiring.sink = Arc::new(Faulty::new(sink.clone(), move |call| {
        let Call::Write(changes) = call else { return None };
        writes += 1;
        if writes == 2 {
            return Some(Fault::Refuse(Error::conflict("fenced")));
        }
        counted.fetch_add(changes.len(), Ordering::Relaxed);
        None
    }));
    fill(&mut rig.step().await.unwrap(), "").await.unwrap_err();
    assert_eq!(rig.ledger.fill_after().unwrap(), "counter-a");
    fill(&mut rig.step().await.unwrap(), "counter-a").await.unwrap();
    assert_eq!((rig.ledger.fill_after(), written.load(Ordering::Relaxed)), (None, 3));
    assert_eq!(sink.total(TOTALS, &["red"]), [3, 20_002].map(Money::from));
}
