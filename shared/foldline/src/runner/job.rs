//! One projection or reaction, on its servers.

use std::sync::Arc;

use foldline_engine::{Definition, Generation, Monitor, Reaction, Reactor, Result, Sink, Step, Wiring, Worker};
use foldline_postgres::control::{Control, Registration};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::precedence::Precedence;
use crate::{ProjectorSettings, Servers};

type StartReactor = Box<dyn for<'a> Fn(&'a Job, u64) -> BoxFuture<'a, Result<Box<dyn Worker>>> + Send + Sync>;

pub(crate) enum Work {
    Project(Definition, Arc<dyn Sink>),
    React(StartReactor),
}

impl Work {
    pub fn react<R: Reaction>(reaction: Arc<R>) -> Self {
        Self::React(Box::new(move |job, generation| {
            let (ledger, handled) = (job.control.ledger(generation), job.control.reaction_progress(&job.name));
            let monitor = Monitor::new(&job.name);
            let start =
                Reactor::start(reaction.clone(), job.name.clone(), Arc::new(ledger), Arc::new(handled), monitor);
            async { Ok(Box::new(start.await?) as Box<dyn Worker>) }.boxed()
        }))
    }
}

pub(crate) struct Job {
    pub(super) name: String,
    pub(super) category: &'static str,
    pub(super) work: Work,
    pub(super) servers: Servers,
    pub(super) control: Control,
    pub(super) settings: ProjectorSettings,
    pub(super) precedence: Precedence,
    /// Set once its topics have shown no sign of another owner, or could not be asked.
    pub(super) topics_checked: OnceCell<()>,
}

impl Job {
    pub fn new(
        name: &str,
        category: &'static str,
        work: Work,
        servers: &Servers,
        settings: &ProjectorSettings,
    ) -> Self {
        let (control, precedence) = (servers.store.control(), Precedence::default());
        Self {
            name: name.into(),
            category,
            work,
            servers: servers.clone(),
            control,
            settings: settings.clone(),
            precedence,
            topics_checked: OnceCell::new(),
        }
    }

    /// Registers, and makes the read model unless another version is serving it.
    pub async fn register(&self) -> Result<()> {
        self.claim().await?;
        match self.enrol().await? {
            Some(generation) => self.tidy(generation).await,
            None => Ok(()),
        }
    }

    /// Registers in the bookkeeping alone. Returns the serving generation, if it is of this version.
    pub(super) async fn enrol(&self) -> Result<Option<u64>> {
        let registration = Registration {
            name: self.name.clone(),
            category: self.category.into(),
            version: self.version(),
            is_reaction: self.sink().is_none(),
            in_place: self.in_place(),
            from_kafka: self.servers.has_kafka(),
            parked_limit: self.settings.parked_limit,
        };
        self.control.register(&registration).await
    }

    pub(super) fn version(&self) -> u32 {
        match &self.work {
            Work::Project(definition, _) => definition.version,
            Work::React(_) => 1,
        }
    }

    pub(super) fn sink(&self) -> Option<&dyn Sink> {
        match &self.work {
            Work::Project(_, sink) => Some(&**sink),
            Work::React(_) => None,
        }
    }

    pub(super) fn in_place(&self) -> bool {
        self.sink().is_some_and(|sink| sink.generations().is_none())
    }

    pub(super) fn generation(&self, number: u64) -> Generation {
        Generation { projection: self.name.clone(), number }
    }

    /// A new writer of a generation.
    pub(super) async fn worker(&self, generation: u64) -> Result<Box<dyn Worker>> {
        match &self.work {
            Work::Project(..) => Ok(Box::new(self.step(generation).await?)),
            Work::React(start) => start(self, generation).await,
        }
    }

    /// Like [`Job::worker`], for what only a projection does.
    pub(super) async fn step(&self, generation: u64) -> Result<Step> {
        let Work::Project(definition, sink) = &self.work else {
            return Err(crate::Error::conflict("a reaction has no read model"));
        };
        let wiring = Wiring {
            definition: *definition,
            generation: self.generation(generation),
            history: Arc::new(self.servers.store.clone()),
            ledger: Arc::new(self.control.ledger(generation)),
            sink: sink.clone(),
            cache_bytes: usize::from(self.settings.cache_mb) << 20,
        };
        Step::start(wiring, Monitor::new(&self.name)).await
    }
}
