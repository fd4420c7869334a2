//! Appends a history while processes and servers come to grief, and then lets everything heal.

use std::sync::Arc;
use std::time::Duration;

use foldline_engine::Generation;
use foldline_testkit::{Faulty, MemoryLog, MemorySink, Rig, Snapshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::chaos::{Chaos, Diary, Server};
use super::oracle::Plot;
use super::processes::{Projector, Request};
use crate::touchy::Touchy;

/// Time for a call that was never answered to be given up, and for the keeper to take several turns after that.
const HEALING: Duration = Duration::from_secs(100);

struct World {
    projector: Projector,
    sink: MemorySink,
    backups: Vec<Snapshot>,
    tasks: JoinSet<()>,
    followers: Vec<(Vec<i32>, AbortHandle)>,
    keeper: AbortHandle,
}

pub async fn live(seed: u64, diary: Diary) -> Diary {
    let chaos = Chaos::new(seed, diary);
    let plot = Plot::new(&mut chaos.dice().random);
    let mut world = World::new(&chaos).await;
    for (stream, event) in &plot.events {
        let version = world.projector.log.append_raw(stream, [event.stored()]);
        chaos.dice().note("append", &(stream, version, event));
        if chaos.dice().below(2) == 0 {
            world.pass_time().await;
        }
    }
    for _ in 0..4 {
        world.pass_time().await;
    }
    chaos.dice().healed = true;
    chaos.dice().note("healed", &());
    sleep(HEALING).await;

    while let Some(ended) = world.tasks.try_join_next() {
        assert!(ended.is_err_and(|error| error.is_cancelled()), "a process panicked");
    }
    plot.judge(&world.projector, &world.sink).await;
    std::mem::take(&mut chaos.dice().diary)
}

impl World {
    async fn new(chaos: &Chaos) -> Self {
        let sink = if chaos.dice().below(2) == 0 { MemorySink::default() } else { MemorySink::in_place() };
        let (log, generation) = (MemoryLog::default(), Generation { projection: "simulated".into(), number: 1 });
        let mut rig = Rig::new::<Touchy>(&log, Arc::new(sink.clone()), generation.clone()).await.unwrap();
        rig.wiring.history = Arc::new(Faulty::new(log.clone(), chaos.script(Server::Store)));
        rig.wiring.ledger = Arc::new(Faulty::new(rig.ledger.clone(), chaos.script(Server::Ledger)));
        rig.wiring.sink = Arc::new(Faulty::new(sink.clone(), chaos.sink_script(sink.clone(), generation)));
        rig.wiring.cache_bytes = [0, 700, 1 << 20][chaos.dice().below(3)];

        let (requests, reports) = Default::default();
        let projector = Projector { rig, log, chaos: chaos.clone(), requests, reports };
        let mut tasks = JoinSet::new();
        let keeper = tasks.spawn(projector.clone().keep());
        let mut world = Self { projector, backups: vec![sink.snapshot()], sink, tasks, followers: Vec::new(), keeper };
        world.rebalance();
        world
    }

    async fn pass_time(&mut self) {
        let chaos = self.projector.chaos.clone();
        let pause = chaos.dice().milliseconds(0..300);
        sleep(pause).await;
        self.trouble_processes(&chaos);
        self.trouble_servers(&chaos);
        self.operate(&chaos);
    }

    fn trouble_processes(&mut self, chaos: &Chaos) {
        if chaos.dice().strikes("crash", 0.3) {
            let victim = chaos.dice().below(self.followers.len() + 1);
            let (task, fresh) = match self.followers.get_mut(victim) {
                Some((partitions, task)) => (task, self.tasks.spawn(self.projector.clone().follow(partitions.clone()))),
                None => (&mut self.keeper, self.tasks.spawn(self.projector.clone().keep())),
            };
            std::mem::replace(task, fresh).abort();
        }
        if chaos.dice().strikes("rebalance", 0.12) {
            self.rebalance();
        }
        if chaos.dice().strikes("zombie", 0.03) {
            let usurper = self.tasks.spawn(self.projector.clone().keep());
            self.retire(usurper);
        }
    }

    /// Deals the partitions to a new group of one to three followers.
    fn rebalance(&mut self) {
        for (_, task) in std::mem::take(&mut self.followers) {
            self.retire(task);
        }
        let mut dice = self.projector.chaos.dice();
        let mut shares = vec![Vec::new(); 1 + dice.below(3)];
        for partition in MemoryLog::PARTITIONS {
            let owner = dice.below(shares.len());
            shares[owner].push(partition);
        }
        for share in shares {
            self.followers.push((share.clone(), self.tasks.spawn(self.projector.clone().follow(share))));
        }
    }

    /// Ends a process, unless it fails to notice and works on for a while.
    fn retire(&self, task: AbortHandle) {
        let mut dice = self.projector.chaos.dice();
        let afterlife = if dice.strikes("zombie", 0.5) { dice.milliseconds(0..4_000) } else { Duration::ZERO };
        tokio::spawn(async move {
            sleep(afterlife).await;
            task.abort();
        });
    }

    fn trouble_servers(&mut self, chaos: &Chaos) {
        let mut dice = chaos.dice();
        if dice.below(4) == 0 {
            self.backups.push(self.sink.snapshot());
        }
        if dice.strikes("wipe", 0.04) {
            self.sink.wipe();
        }
        if dice.strikes("restore", 0.07) {
            self.sink.restore(self.backups[dice.below(self.backups.len())].clone());
        }
        if dice.strikes("outage", 0.06) {
            let server = [Server::Store, Server::Ledger, Server::Sink][dice.below(3)];
            dice.take_down(server);
        }
    }

    fn operate(&self, chaos: &Chaos) {
        let (mut dice, mut requests) = (chaos.dice(), self.projector.requests.lock().unwrap());
        for parked in self.projector.rig.ledger.parked() {
            if dice.strikes("skip", 0.15) {
                self.projector.rig.ledger.skip(&parked.stream, parked.version);
                requests.push(Some(Request::Retry(parked.stream)));
            }
        }
        if dice.strikes("verify", 0.07) {
            requests.push(Some(Request::Verify { repair: dice.below(2) == 0 }));
        }
    }
}
