use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use foldline_engine::{Batch, Error, Monitor, Progress, Result, Step, Witness, Worker, async_trait, fill, follow};
use foldline_testkit::counter::Counter;
use foldline_testkit::{Call, Fault, Faulty, MemoryLog, MemorySink, Rig};
use tokio::time::{Instant, sleep};

use crate::{add, show};

const OUTAGE: Duration = Duration::from_secs(300);
/// The longest that the engine waits for one answer, with the back-off before it.
const ONE_WAIT: Duration = Duration::from_secs(32);

/// Runs the work for a while, and returns its longest silence.
async fn longest_silence<T>(monitor: &Monitor, during: Duration, work: impl Future<Output = T>) -> Duration {
    let (mut longest, until) = (Duration::ZERO, Instant::now() + during);
    let mut work = std::pin::pin!(work);
    while Instant::now() < until {
        tokio::select! {
            _ = &mut work => panic!("the work ended"),
            () = sleep(Duration::from_secs(1)) => longest = longest.max(monitor.silence()),
        }
    }
    longest
}

async fn rig(log: &MemoryLog, name: &str) -> Rig {
    let mut rig = log.project::<Counter>(MemorySink::default()).await.unwrap();
    rig.wiring.generation.projection = name.into();
    rig
}

#[tokio::test(start_paused = true)]
async fn an_outage_shows_as_trouble_until_it_ends_and_never_as_silence() {
    let faults = [(Fault::Refuse(Error::transient("refused")), "refused"), (Fault::Withhold, "has not answered")];
    for (fault, trouble) in faults {
        let (log, sink, ends) = (MemoryLog::default(), MemorySink::default(), Instant::now() + OUTAGE);
        let script =
            move |call: Call<'_>| (matches!(call, Call::Write(_)) && Instant::now() < ends).then(|| fault.clone());
        let rig = log.project::<Counter>(Faulty::new(sink.clone(), script)).await.unwrap();
        show(&log, "1", 1);
        let monitor = Monitor::new("outage");
        let mut step = Step::start(rig.wiring.clone(), monitor.clone()).await.unwrap();
        let mut source = log.source(rig.ledger.offsets(MemoryLog::PARTITIONS));
        let mut following = Box::pin(follow(&mut step, &mut source, pending()));

        assert!(longest_silence(&monitor, OUTAGE - ONE_WAIT, &mut following).await <= ONE_WAIT);
        assert!(monitor.trouble().unwrap().contains(trouble), "{:?}", monitor.trouble());
        assert!(longest_silence(&monitor, OUTAGE, &mut following).await <= ONE_WAIT);
        assert_eq!((monitor.trouble(), sink.views().len(), rig.ledger.parked()), (None, 1, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_store_in_the_middle_of_a_fill_is_not_silence() {
    let log = MemoryLog::default();
    let mut rig = rig(&log, "filling").await;
    show(&log, "a", 1);
    log.append("counter-b", (0..20_000).map(|_| add(1)));
    let mut scans = 0;
    rig.wiring.history = Arc::new(Faulty::new(log, move |call| {
        scans += usize::from(matches!(call, Call::Other("scan")));
        (scans > 1 && matches!(call, Call::Other("scan"))).then(|| Fault::Refuse(Error::transient("the store is down")))
    }));
    let mut step = rig.step().await.unwrap();
    let monitor = step.monitor().clone();
    let mut filling = Box::pin(fill(&mut step, ""));
    assert!(longest_silence(&monitor, OUTAGE, &mut filling).await <= ONE_WAIT);
    let troubles = Monitor::all().into_iter().filter(|each| each.name() == "filling").filter_map(|each| each.trouble());
    assert_eq!(Vec::from_iter(troubles), ["the store is down"]);
}

/// Waits for something that no monitor bounds, as a deadlock does.
struct Deadlocked(Monitor);

#[async_trait]
impl Worker for Deadlocked {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn verb(&self) -> &'static str {
        "hang"
    }

    fn monitor(&self) -> &Monitor {
        &self.0
    }

    async fn apply(&mut self, _: Batch) -> Result<()> {
        pending().await
    }

    async fn save(&mut self, _: Option<Progress>, _: Vec<Witness>) -> Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_stuck_loop_shows_as_silence_and_an_idle_one_does_not() {
    let (log, monitor) = (MemoryLog::default(), Monitor::new("stuck"));
    let (mut worker, mut source) =
        (Deadlocked(monitor.clone()), log.source(MemoryLog::PARTITIONS.map(|n| (n, 0)).into()));
    let mut following = Box::pin(follow(&mut worker, &mut source, pending()));
    assert!(longest_silence(&monitor, OUTAGE, &mut following).await <= ONE_WAIT);
    show(&log, "1", 1);
    assert!(longest_silence(&monitor, OUTAGE, &mut following).await >= OUTAGE);
    assert_eq!(monitor.trouble(), None);
}
