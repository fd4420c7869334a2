//! What one process does for all the replicas of its version: the care of a generation, from its fill to its switch.

use std::time::Duration;

use foldline_engine::{Class, Error, Generations, Monitor, Result, compare_generations, fill, notice_loss, overtaken};
use foldline_postgres::control::{GenerationState as State, Locked};
use foldline_projection::Lane;
use tokio::time::{sleep, timeout};

use super::Job;

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// Housekeeping is done on one turn of the watch in this many.
const HOUSEKEEPING_TURNS: u64 = 15;
/// The serving generation is fenced for no longer than this. Then it goes on, and the switch is tried again.
const SWITCH_LIMIT: Duration = Duration::from_secs(10);

impl Job {
    /// Makes the sink agree with the bookkeeping: the generation's storage exists, takes writes, and serves if it should.
    pub(super) async fn tidy(&self, number: u64) -> Result<()> {
        let (Some(sink), generation) = (self.sink(), self.generation(number)) else { return Ok(()) };
        Monitor::bounded("the sink", async {
            sink.create(&generation).await?;
            let Some(generations) = sink.generations() else { return Ok(()) };
            let locked = self.control.lock(&self.name).await?;
            let has = |state| locked.generations.contains(&(number, state));
            let switching = locked.generations.iter().any(|(_, state)| *state == State::Switching);
            if has(State::Serving) && !switching {
                generations.fence(&generation, false).await?;
                generations.serve(&generation).await?;
            } else if has(State::Building) || has(State::Held) || has(State::Switching) {
                generations.fence(&generation, false).await?;
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn watch(&self, generation: u64) -> Result<()> {
        self.tidy(generation).await?;
        let (monitor, chores) = (Monitor::new(&self.name), Monitor::new(&self.name));
        let mut chores_due = true;
        for turn in 1.. {
            monitor.retry("Postgres", || self.control.settle(generation)).await?;
            // After an outage the sink may have another owner, whose marks would look like a loss or a rollback.
            monitor
                .retry("the sink", || async {
                    self.claim().await?;
                    self.notice_loss(generation).await
                })
                .await?;
            if chores_due {
                let done = Monitor::bounded("the sink", self.keep_house(generation)).await;
                chores_due = done.inspect(|()| chores.succeeded()).inspect_err(|error| chores.report(error)).is_err();
            }
            chores_due |= turn % HOUSEKEEPING_TURNS == 0;
            chores.beat();
            sleep(WATCH_INTERVAL).await;
        }
        Ok(())
    }

    pub(super) async fn notice_loss(&self, generation: u64) -> Result<bool> {
        let Some(sink) = self.sink() else { return Ok(false) };
        if sink.is_superseded(&self.generation(generation)).await? {
            self.control.note_forgotten_generation(generation).await?;
            return Err(Error::conflict("a later generation has written the sink"));
        }
        notice_loss(&self.generation(generation), &self.control.ledger(generation), sink).await
    }

    /// Clears away the marks, the notes of parked streams and the generations that are out of date.
    async fn keep_house(&self, generation: u64) -> Result<()> {
        // It also brings back a view or an alias that was dropped, which loses no write.
        self.tidy(generation).await?;
        let writers = self.control.ledger(generation).forget_old_writers().await?;
        let Some(sink) = self.sink() else { return Ok(()) };
        if !writers.is_empty() {
            sink.forget_marks(&self.generation(generation), &writers).await?;
        }
        let passed = overtaken(&self.generation(generation), sink, &self.control.parked_in(generation).await?).await?;
        if !passed.is_empty() {
            self.retry(generation, passed).await?;
        }
        let Some(generations) = sink.generations() else { return Ok(()) };
        let locked = self.control.lock(&self.name).await?;
        // Only the serving one's keeper knows that readers have left the others.
        if locked.generations.contains(&(generation, State::Serving)) {
            generations
                .retain(&self.name, &Vec::from_iter(locked.generations.iter().map(|(number, _)| *number)))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn adopt(&self) -> Result<()> {
        self.servers.store.advance().await?;
        self.control.adopt(&self.name, self.version()).await
    }

    pub(super) async fn fill(&self, generation: u64) -> Result<()> {
        self.tidy(generation).await?;
        let mut step = self.step(generation).await?;
        let Some(after) = self.control.fill_after(generation).await? else { return Ok(()) };
        tracing::info!(projection = self.name, generation, "filling from the store");
        fill(&mut step, &after).await
    }

    /// A rebuild in place inherits whatever was wrong before it, so this repairs too.
    pub(super) async fn verify_new(&self, generation: u64) -> Result<()> {
        let findings =
            self.verify(generation, true, |events| self.control.note_verified_events(generation, events)).await?;
        self.control.finish_verification(generation, &findings.remaining).await
    }

    pub(super) async fn hold(&self, generation: u64, serving: u64) -> Result<()> {
        let Some(sink) = self.sink() else { return Ok(()) };
        self.catch_up(generation).await?;
        let differences =
            compare_generations(sink, self.category, &self.generation(serving), &self.generation(generation)).await?;
        self.control.hold(generation, &differences).await
    }

    pub(super) async fn switch(&self, generation: u64, serving: u64) -> Result<()> {
        let generations = self.sink().and_then(|sink| sink.generations());
        if generations.is_some() {
            self.tidy(generation).await?;
            if Monitor::bounded("the sink", self.notice_loss(generation)).await? {
                return Ok(());
            }
            self.catch_up(generation).await?;
        }
        // After a crash in the middle of a switch, readers may have moved already.
        let resumed =
            self.lock_switching(generation).await.map_or_else(|error| error.class != Class::Conflict, |_| true);
        self.control.set_switching(generation, true).await?;
        let switched = timeout(SWITCH_LIMIT, self.swap(generations, generation, serving)).await;
        let locked = match switched.unwrap_or_else(|_| Err(Error::transient("the switch took too long"))) {
            Ok(locked) => locked,
            Err(error) if resumed => return Err(error),
            Err(error) => {
                self.control.set_switching(generation, false).await?;
                // Long enough for the serving generation's followers to start again and catch up.
                sleep(SWITCH_LIMIT / 4).await;
                return Err(error);
            }
        };
        // Readers have moved. Stepping back now would show them older versions, so the only way is forward.
        if Monitor::bounded("Postgres", locked.finish_switch(generation)).await.is_err() {
            let record = || async { self.lock_switching(generation).await?.finish_switch(generation).await };
            Monitor::new(&self.name).retry("Postgres", record).await?;
        }
        tracing::info!(projection = self.name, generation, "switched");
        Ok(())
    }

    /// Fences the serving generation and drains the new one past it, so that no reader sees a version fall.
    async fn swap(&self, generations: Option<&dyn Generations>, number: u64, serving: u64) -> Result<Locked> {
        let generation = self.generation(number);
        if let Some((generations, sink)) = generations.zip(self.sink()) {
            generations.fence(&self.generation(serving), true).await?;
            self.catch_up(number).await?;
            sink.flush(&generation).await?;
        }
        let locked = self.lock_switching(number).await?;
        if let Some(generations) = generations {
            generations.serve(&generation).await?;
        }
        Ok(locked)
    }

    async fn lock_switching(&self, generation: u64) -> Result<Locked> {
        let locked = Monitor::bounded("Postgres", self.control.lock(&self.name)).await?;
        let is_switching = locked.generations.contains(&(generation, State::Switching));
        is_switching.then_some(locked).ok_or_else(|| Error::conflict("the rebuild was cancelled"))
    }

    /// Waits until the generation's followers have applied all that is committed now.
    async fn catch_up(&self, generation: u64) -> Result<()> {
        let head = self.servers.store.advance().await?;
        for lane in Lane::ALL {
            while self.control.position(generation, lane).await? < head {
                sleep(Duration::from_millis(10)).await;
            }
        }
        Ok(())
    }
}
