//! What a projector does around the engine: follow, keep, and start again after an error.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldline_engine::{
    Batch, Class, Monitor, Report, Result, Wiring, Worker, fill, follow, notice_loss, overtaken, verify,
};
use foldline_projection::CompactString;
use foldline_testkit::{MemoryLog, Rig};
use tokio::time::sleep;

use super::chaos::{Chaos, Topic};

/// What an operator asks of the keeper. It becomes `None` once a keeper has done it.
#[derive(Clone, Debug)]
pub enum Request {
    Retry(CompactString),
    Verify { repair: bool },
}

#[derive(Clone)]
pub struct Projector {
    pub rig: Rig,
    pub log: MemoryLog,
    pub chaos: Chaos,
    pub requests: Arc<Mutex<Vec<Option<Request>>>>,
    pub reports: Arc<Mutex<Vec<Report>>>,
}

impl Projector {
    pub async fn follow(self, partitions: Vec<i32>) {
        loop {
            let outcome = self.follow_from_the_checkpoint(&partitions).await;
            self.pause_after(outcome).await;
        }
    }

    pub async fn keep(self) {
        loop {
            let outcome = self.keep_once().await;
            self.pause_after(outcome).await;
        }
    }

    async fn pause_after(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            assert!(matches!(error.class, Class::Conflict | Class::Transient), "{error:?}");
            self.chaos.dice().note("restart", &error);
        }
        let pause_ms = if self.chaos.dice().healed { 10_000 } else { 400 };
        sleep(Duration::from_millis(pause_ms)).await;
    }

    async fn follow_from_the_checkpoint(&self, partitions: &[i32]) -> Result<()> {
        let mut step = self.rig.step().await?;
        let batch_events = [1, 3, 100][self.chaos.dice().below(3)];
        let source = self.log.source(self.rig.ledger.offsets(partitions.to_vec())).in_batches_of(batch_events);
        let mut topic = Topic { source, log: self.log.clone(), chaos: self.chaos.clone(), delivered: Vec::new() };
        follow(&mut step, &mut topic, std::future::pending()).await
    }

    async fn keep_once(&self) -> Result<()> {
        let Wiring { generation, ledger, sink, .. } = &self.rig.wiring;
        Monitor::bounded("a server", notice_loss(generation, &**ledger, &**sink)).await?;
        if self.rig.ledger.fill_after().is_some() {
            let mut step = self.rig.step().await?;
            if let Some(after) = self.rig.ledger.fill_after() {
                self.chaos.dice().note("fill", &after);
                fill(&mut step, &after).await?;
            }
        }
        while let Some((number, request)) = self.next_request() {
            self.answer(request).await?;
            self.requests.lock().unwrap()[number] = None;
        }
        let parked = Vec::from_iter(self.rig.ledger.parked().into_iter().map(|each| (each.stream, each.version)));
        let streams = Monitor::bounded("the sink", overtaken(generation, &**sink, &parked)).await?;
        if !streams.is_empty() {
            self.chaos.dice().note("overtaken", &streams);
            self.retry(streams).await?;
        }
        Ok(())
    }

    fn next_request(&self) -> Option<(usize, Request)> {
        self.requests.lock().unwrap().iter().enumerate().find_map(|(number, request)| Some((number, request.clone()?)))
    }

    async fn answer(&self, request: Request) -> Result<()> {
        self.chaos.dice().note("request", &request);
        match request {
            Request::Retry(stream) => self.retry(vec![stream]).await,
            Request::Verify { repair } => {
                // Once the world has healed, a repair would only hide what the engine got wrong.
                let repair = repair && !self.chaos.dice().healed;
                let mut step = self.rig.step().await?;
                let report = Monitor::bounded("a server", verify(&mut step, repair, &|_| {})).await?;
                self.reports.lock().unwrap().push(report);
                Ok(())
            }
        }
    }

    async fn retry(&self, streams: Vec<CompactString>) -> Result<()> {
        let mut step = self.rig.step().await?;
        step.apply(Batch { doubtful: streams, ..Batch::default() }).await?;
        step.save(None, Vec::new()).await
    }
}
