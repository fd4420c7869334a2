use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, FromArgMatches};
use foldline_engine::{Definition, Reaction, Result};
use foldline_projection::{Events, Lane, Projection, Uuid};
use foldline_service::Shutdown;
use futures_util::future::try_join_all;

use crate::runner::{Job, Runner, Work};
use crate::{Destination, ServerSettings, Servers};

/// What a [`Service`] applies to each of its projections and reactions. The default suits most.
#[derive(Clone, Debug, Args)]
#[group(skip)]
#[command(next_help_heading = "Projections")]
pub struct ProjectorSettings {
    /// Follow only this lane's topics: high or low
    #[arg(long, env = "FOLDLINE_LANE", value_name = "LANE")]
    pub lane: Option<Lane>,

    /// A projection halts rather than park more streams than this
    #[arg(long, env = "FOLDLINE_PARKED_LIMIT", default_value_t = Self::default().parked_limit, value_name = "N")]
    pub parked_limit: u32,

    /// The cache of fold states, for each projection and lane. A state that is not there is read from the store
    #[arg(long, env = "FOLDLINE_CACHE_MB", default_value_t = Self::default().cache_mb, value_name = "MB")]
    pub cache_mb: u16,
}

impl ProjectorSettings {
    /// A switch holds a lock on one connection while the sink works on another, beside the followers.
    #[doc(hidden)]
    pub const LEAST_POOL_SIZE: u32 = 4;
}

impl Default for ProjectorSettings {
    fn default() -> Self {
        Self { lane: None, parked_limit: 1000, cache_mb: 8 }
    }
}

type MakeWork = Box<dyn Fn(&Servers) -> Result<Work> + Send + Sync>;

/// Some projections and reactions that run in one process, each with its own checkpoint and at its own pace.
///
/// They read Kafka if `KAFKA_BROKERS` is set, and otherwise the store. Run any number of replicas.
pub struct Service {
    name: &'static str,
    jobs: Vec<(String, &'static str, MakeWork)>,
}

impl Service {
    /// The name is the program's, for its help and its errors.
    pub fn new(name: &'static str) -> Self {
        Self { name, jobs: Vec::new() }
    }

    /// Adds a projection, under the name by which operators know it. A new one starts from the store's first event.
    pub fn project<P: Projection>(mut self, name: &str, into: impl Destination) -> Self {
        let work = move |servers: &Servers| Ok(Work::Project(Definition::of::<P>(), into.sink(servers)?));
        self.jobs.push((name.into(), P::Event::CATEGORY, Box::new(work)));
        self
    }

    /// Adds a reaction, made from the servers. A new one starts after the store's last event.
    pub fn react<R: Reaction>(mut self, name: &str, make: impl Fn(&Servers) -> R + Send + Sync + 'static) -> Self {
        let work = move |servers: &Servers| Ok(Work::react(Arc::new(make(servers))));
        self.jobs.push((name.into(), R::Event::CATEGORY, Box::new(work)));
        self
    }

    /// Is the whole `main` of a program: takes settings from flags and the environment, and runs until SIGTERM.
    pub fn main(self) -> ExitCode {
        #[derive(Args)]
        struct Settings {
            #[command(flatten)]
            servers: ServerSettings,
            #[command(flatten)]
            projector: ProjectorSettings,
        }
        let about = format!("Runs {}", Vec::from_iter(self.jobs.iter().map(|job| job.0.as_str())).join(", "));
        main_with(self.name, &about, async |settings: Settings, shutdown| {
            self.run(&settings.servers.servers()?, &settings.projector, shutdown).await
        })
    }

    /// Fails if a name that its read models need is someone else's. It changes nothing.
    #[doc(hidden)]
    pub async fn check(&self, servers: &Servers, settings: &ProjectorSettings) -> Result<()> {
        try_join_all(self.jobs(servers, settings)?.iter().map(Job::check)).await.map(drop)
    }

    /// Registers everything and creates its read models, without running it. Running does this too.
    pub async fn register(&self, servers: &Servers, settings: &ProjectorSettings) -> Result<()> {
        self.check(servers, settings).await?;
        for job in self.jobs(servers, settings)? {
            job.register().await?;
        }
        Ok(())
    }

    /// Runs inside a program of your own, until `shutdown` or an error that needs a person. It waits out outages.
    pub async fn run(&self, servers: &Servers, settings: &ProjectorSettings, shutdown: Shutdown) -> Result<()> {
        let process = Uuid::new_v4();
        let runners = self.jobs(servers, settings)?.into_iter().map(|job| Runner::new(job, process).run(&shutdown));
        let ended = try_join_all(runners).await;
        crate::runner::resign(&servers.store, process).await;
        ended.map(drop)
    }

    fn jobs(&self, servers: &Servers, settings: &ProjectorSettings) -> Result<Vec<Job>> {
        let least = ProjectorSettings::LEAST_POOL_SIZE;
        if servers.store.pool().options().get_max_connections() < least {
            return Err(crate::Error::fatal(format!("projections need a DATABASE_POOL_SIZE of {least} or more")));
        }
        let job = |(name, category, work): &(String, &'static str, MakeWork)| {
            if self.jobs.iter().filter(|job| job.0 == *name).count() > 1 {
                return Err(crate::Error::fatal(format!("two projections are named {name}")));
            }
            Ok(Job::new(name, category, work(servers)?, servers, settings))
        };
        self.jobs.iter().map(job).collect()
    }
}

/// The `main` of a service with settings `S`, to which it adds those for logs and probes.
pub fn main_with<S: Args + FromArgMatches>(
    name: &'static str,
    about: &str,
    work: impl AsyncFnOnce(S, Shutdown) -> Result<()>,
) -> ExitCode {
    let command = foldline_service::Settings::augment_args(S::augment_args(clap::Command::new(name)));
    let matches = command
        .about(about.to_owned())
        .long_about(None)
        .version(concat!("(Foldline ", env!("CARGO_PKG_VERSION"), ")"))
        .get_matches();
    let common = foldline_service::Settings::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let own = S::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    foldline_service::run(name, &common, |shutdown| work(own, shutdown))
}
