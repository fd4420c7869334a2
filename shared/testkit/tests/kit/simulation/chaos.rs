//! The one source of chance, and what it does to calls and records.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use foldline_engine::{Batch, Error, Generation, Mark, Result, Sink, Source, async_trait};
use foldline_projection::{Event, Timestamp, Uuid};
use foldline_testkit::{Call, Fault, MemoryLog, MemorySink, MemorySource};
use futures_util::FutureExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use crate::touchy::refuse_spoiled;

/// What happened in a run. Spelling it out is slow, so by default only the kinds are kept.
#[derive(Default)]
pub struct Diary {
    pub kinds: BTreeSet<&'static str>,
    pub lines: Option<Vec<String>>,
    prints: bool,
}

impl Diary {
    pub fn kept() -> Self {
        Self { lines: Some(Vec::new()), ..Self::default() }
    }

    pub fn printed() -> Self {
        Self { prints: true, ..Self::kept() }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Server {
    Store,
    Ledger,
    Sink,
}

#[derive(Clone)]
pub struct Chaos(Arc<Mutex<Dice>>);

pub struct Dice {
    pub random: Xoshiro256PlusPlus,
    pub diary: Diary,
    pub healed: bool,
    /// Each seed goes without some kinds of fault, since one kind can hide what another breaks.
    absent: BTreeSet<&'static str>,
    decided: BTreeSet<&'static str>,
    started: Instant,
    down_until: [Instant; 3],
}

impl Chaos {
    pub fn new(seed: u64, diary: Diary) -> Self {
        let (random, started) = (Xoshiro256PlusPlus::seed_from_u64(seed), Instant::now());
        let (absent, decided) = Default::default();
        let dice = Dice { random, diary, healed: false, absent, decided, started, down_until: [started; 3] };
        Self(Arc::new(Mutex::new(dice)))
    }

    pub fn dice(&self) -> MutexGuard<'_, Dice> {
        self.0.lock().unwrap()
    }

    pub fn script(&self, server: Server) -> impl FnMut(Call<'_>) -> Option<Fault> + use<> {
        let chaos = self.clone();
        move |call| chaos.dice().fault(server, call)
    }

    /// A sink that is not atomic may also store some of a write's changes, and not its mark.
    pub fn sink_script(&self, sink: MemorySink, of: Generation) -> impl FnMut(Call<'_>) -> Option<Fault> + use<> {
        let chaos = self.clone();
        move |call| {
            let mut dice = chaos.dice();
            if let Some(refusal) = refuse_spoiled(call) {
                dice.note("poison", &call);
                return Some(refusal);
            }
            if let Call::Write(changes) = call
                && dice.strikes("torn-write", 0.03)
            {
                let nobody = Mark { writer: Uuid::nil(), count: 1, witness: None };
                drop(sink.write(&of, &changes[..changes.len() / 2], &nobody).now_or_never());
                return Some(Fault::Refuse(Error::transient("some items failed")));
            }
            dice.fault(Server::Sink, call)
        }
    }
}

impl Dice {
    pub fn note(&mut self, kind: &'static str, detail: &dyn Debug) {
        self.diary.kinds.insert(kind);
        if let Some(lines) = &mut self.diary.lines {
            let line = format!("{:>7} ms {kind} {detail:?}", self.started.elapsed().as_millis());
            if self.diary.prints {
                println!("{line}");
            }
            lines.push(line);
        }
    }

    pub fn strikes(&mut self, kind: &'static str, chance: f64) -> bool {
        if self.healed || !self.random.random_bool(chance) {
            return false;
        }
        if self.decided.insert(kind) && self.random.random_bool(0.35) {
            self.absent.insert(kind);
        }
        let strikes = !self.absent.contains(kind);
        if strikes {
            self.note(kind, &format_args!(""));
        }
        strikes
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    pub fn milliseconds(&mut self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.random.random_range(range))
    }

    pub fn take_down(&mut self, server: Server) {
        self.down_until[server as usize] = Instant::now() + self.milliseconds(100..2_000);
    }

    fn fault(&mut self, server: Server, call: Call<'_>) -> Option<Fault> {
        let trouble = || Error::transient("the server is in trouble");
        let fault = if self.healed {
            None
        } else if Instant::now() < self.down_until[server as usize] || self.strikes("refusal", 0.03) {
            Some(Fault::Refuse(trouble()))
        } else if self.strikes("lost-answer", 0.04) {
            Some(Fault::ActThenFail(trouble()))
        } else if self.strikes("silence", 0.004) {
            Some(Fault::Withhold)
        } else if self.strikes("stall", 0.02) {
            Some(Fault::Delay(self.milliseconds(200..2_000)))
        } else {
            // Every call takes time, so that a crash can fall before or after its effect.
            Some(Fault::Delay(self.milliseconds(1..15)))
        };
        if self.diary.lines.is_some() {
            self.note("call", &(server, call, &fault));
        }
        fault
    }
}

/// A topic that repeats, loses, spoils and reorders records.
pub struct Topic {
    pub source: MemorySource,
    pub log: MemoryLog,
    pub chaos: Chaos,
    pub delivered: Vec<Event>,
}

#[async_trait]
impl Source for Topic {
    async fn next(&mut self) -> Result<Option<Batch>> {
        let Some(mut batch) = self.source.next().await? else { return Ok(None) };
        let mut dice = self.chaos.dice();
        for mut event in std::mem::take(&mut batch.events) {
            self.delivered.push(event.clone());
            // Only a later record can show a gap.
            let has_successor = |other: &Event| other.stream == event.stream && other.version > event.version;
            if dice.random.random_bool(0.1) && self.log.events().iter().any(has_successor) && dice.strikes("gap", 1.0) {
                continue;
            } else if dice.strikes("unreadable", 0.04) {
                batch.doubtful.push(event.stream);
                continue;
            } else if event.kind == "Counted" && dice.strikes("garbled", 0.03) {
                event.data = "{}".into();
            }
            batch.events.push(event);
            if dice.strikes("duplicate", 0.1) {
                let again = &self.delivered[dice.below(self.delivered.len())..];
                batch.events.extend(again.iter().take(4).cloned());
            }
        }
        if dice.strikes("reorder", 0.3) {
            batch.events.sort_by_key(|event| MemoryLog::partition_of(&event.stream));
        }
        if dice.strikes("backlog", 0.7) {
            batch.stored_at = Some(Timestamp::UNIX_EPOCH);
        }
        dice.note("batch", &Vec::from_iter(batch.events.iter().map(|event| (&event.stream, event.version))));
        Ok(Some(batch))
    }
}
