use std::sync::Mutex;
use std::time::Duration;

use foldline_engine::{
    Change, Checkpoint, Entry, Error, Generation, Generations, History, Ledger, Mark, Page, Parked, Report, Result,
    Sink, Skips, Span, Witness, async_trait,
};
use foldline_projection::{CompactString, Event, Uuid};
use tokio::time::sleep;

use crate::lock;

/// What goes wrong with one call.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The call fails, and has no effect.
    Refuse(Error),
    /// The call has its effect, and then reports this failure.
    ActThenFail(Error),
    /// The call has its effect, and never answers.
    Withhold,
    /// The call works, but its request and its answer each take this long.
    Delay(Duration),
}

/// The call that a script is asked about.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    /// [`Sink::write`], with its changes.
    Write(&'a [Change]),
    /// Any other method, by name.
    Other(&'static str),
}

type Script = Box<dyn FnMut(Call<'_>) -> Option<Fault> + Send>;

/// Scripts faults into any [`Sink`], [`History`] or [`Ledger`]. Calls of [`Generations`] pass untouched.
pub struct Faulty<T> {
    inner: T,
    script: Mutex<Script>,
}

impl<T> Faulty<T> {
    /// Asks `script` before each call. `None` lets the call through.
    pub fn new(inner: T, script: impl FnMut(Call<'_>) -> Option<Fault> + Send + 'static) -> Self {
        Self { inner, script: Mutex::new(Box::new(script)) }
    }

    /// A sink whose first writes meet these faults, one each.
    pub fn writes(inner: T, faults: impl IntoIterator<Item = Fault>) -> Self {
        let mut faults = Vec::from_iter(faults).into_iter();
        Self::new(inner, move |call| if matches!(call, Call::Write(_)) { faults.next() } else { None })
    }

    async fn suffer<A>(&self, call: Call<'_>, act: impl Future<Output = Result<A>>) -> Result<A> {
        let fault = lock(&self.script)(call);
        match fault {
            None => act.await,
            Some(Fault::Refuse(error)) => Err(error),
            Some(Fault::ActThenFail(error)) => act.await.and(Err(error)),
            Some(Fault::Withhold) => {
                drop(act.await);
                std::future::pending().await
            }
            Some(Fault::Delay(delay)) => {
                sleep(delay).await;
                let (answer, ()) = (act.await, sleep(delay).await);
                answer
            }
        }
    }
}

#[async_trait]
impl<T: Sink> Sink for Faulty<T> {
    async fn check_names(&self, projection: &str) -> Result<()> {
        self.suffer(Call::Other("check_names"), self.inner.check_names(projection)).await
    }

    fn claims(&self) -> Option<&dyn foldline_engine::Claims> {
        self.inner.claims()
    }

    async fn create(&self, generation: &Generation) -> Result<()> {
        self.suffer(Call::Other("create"), self.inner.create(generation)).await
    }

    async fn write(&self, generation: &Generation, changes: &[Change], mark: &Mark) -> Result<()> {
        self.suffer(Call::Write(changes), self.inner.write(generation, changes, mark)).await
    }

    async fn marks(&self, generation: &Generation) -> Result<Option<Vec<Mark>>> {
        self.suffer(Call::Other("marks"), self.inner.marks(generation)).await
    }

    async fn is_superseded(&self, generation: &Generation) -> Result<bool> {
        self.suffer(Call::Other("is_superseded"), self.inner.is_superseded(generation)).await
    }

    async fn forget_marks(&self, generation: &Generation, writers: &[Uuid]) -> Result<()> {
        self.suffer(Call::Other("forget_marks"), self.inner.forget_marks(generation, writers)).await
    }

    async fn read(&self, generation: &Generation, ids: &[String]) -> Result<Vec<Entry>> {
        self.suffer(Call::Other("read"), self.inner.read(generation, ids)).await
    }

    async fn ids(&self, generation: &Generation, cursor: Option<String>) -> Result<Page> {
        self.suffer(Call::Other("ids"), self.inner.ids(generation, cursor)).await
    }

    async fn as_stored(&self, generation: &Generation, changes: &[Change]) -> Result<Vec<Option<String>>> {
        self.suffer(Call::Other("as_stored"), self.inner.as_stored(generation, changes)).await
    }

    async fn audit(&self, generation: &Generation, repair: bool, report: &mut Report) -> Result<()> {
        self.suffer(Call::Other("audit"), self.inner.audit(generation, repair, report)).await
    }

    async fn flush(&self, generation: &Generation) -> Result<()> {
        self.suffer(Call::Other("flush"), self.inner.flush(generation)).await
    }

    fn generations(&self) -> Option<&dyn Generations> {
        self.inner.generations()
    }
}

#[async_trait]
impl<T: History> History for Faulty<T> {
    async fn read_spans(&self, spans: &[Span], each: &mut (dyn FnMut(usize, Event) + Send)) -> Result<()> {
        self.suffer(Call::Other("read_spans"), self.inner.read_spans(spans, each)).await
    }

    async fn scan(
        &self,
        category: &str,
        after: (&str, u64),
        limit: usize,
        each: &mut (dyn FnMut(Event) + Send),
    ) -> Result<usize> {
        self.suffer(Call::Other("scan"), self.inner.scan(category, after, limit, each)).await
    }

    async fn last(&self) -> Result<Option<Witness>> {
        self.suffer(Call::Other("last"), self.inner.last()).await
    }
}

#[async_trait]
impl<T: Ledger> Ledger for Faulty<T> {
    async fn enrol(&self, writer: Uuid) -> Result<()> {
        self.suffer(Call::Other("enrol"), self.inner.enrol(writer)).await
    }

    async fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.suffer(Call::Other("save"), self.inner.save(checkpoint)).await
    }

    async fn counts(&self) -> Result<Vec<(Uuid, u64)>> {
        self.suffer(Call::Other("counts"), self.inner.counts()).await
    }

    async fn check_witnesses(&self, witnesses: &[Witness]) -> Result<()> {
        self.suffer(Call::Other("check_witnesses"), self.inner.check_witnesses(witnesses)).await
    }

    async fn record_loss(&self) -> Result<()> {
        self.suffer(Call::Other("record_loss"), self.inner.record_loss()).await
    }

    async fn skips(&self) -> Result<Skips> {
        self.suffer(Call::Other("skips"), self.inner.skips()).await
    }

    async fn park(&self, parked: &[Parked], passed: &[(CompactString, u64)]) -> Result<()> {
        self.suffer(Call::Other("park"), self.inner.park(parked, passed)).await
    }

    async fn is_due(&self, events: &[(CompactString, u64)]) -> Result<Vec<bool>> {
        self.suffer(Call::Other("is_due"), self.inner.is_due(events)).await
    }
}
