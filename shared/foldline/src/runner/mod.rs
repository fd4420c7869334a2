//! Runs one projection or reaction in one process.
//!
//! At least once a second it reads the plan from Postgres, works out which tasks should be running, and starts and
//! stops them to match. A task that fails starts again from its checkpoint. So a crash, a rebalance, a loss and an operator's
//! command all end in the same way.

mod claims;
mod follower;
mod job;
mod keeper;
mod precedence;
mod requests;
mod tasks;
#[cfg(feature = "kafka")]
mod topic;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "kafka")]
pub(crate) use claims::RENEWAL_INTERVAL;
use foldline_engine::{Class, Error, Monitor, Result};
use foldline_postgres::Store;
use foldline_postgres::control::{Plan, Troubles};
use foldline_projection::Uuid;
use foldline_service::Shutdown;
pub(crate) use job::{Job, Work};
#[cfg(feature = "kafka")]
pub(crate) use precedence::{Precedence, Turn};
use tasks::Task;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::persist::persist;

/// The plan is read sooner while the tasks are changing, since one change tends to bring the next.
const BUSY_TICK: Duration = Duration::from_millis(250);
const QUIET_TICK: Duration = Duration::from_secs(1);
/// The time that a follower gets to save its checkpoint and leave its group.
const STOP_LIMIT: Duration = Duration::from_secs(4);
const CHECK_LIMIT: Duration = Duration::from_secs(1);

pub(crate) struct Runner {
    job: Arc<Job>,
    process: Uuid,
    monitor: Monitor,
    /// Each task that has not ended, and how to stop it.
    running: HashMap<Task, Shutdown>,
    ends: JoinSet<(Task, Result<()>)>,
}

impl Runner {
    pub fn new(job: Job, process: Uuid) -> Self {
        foldline_engine::metrics::start(&job.name);
        let monitor = Monitor::new(&job.name);
        Self { job: Arc::new(job), process, monitor, running: HashMap::new(), ends: JoinSet::new() }
    }

    pub async fn run(mut self, shutdown: &Shutdown) -> Result<()> {
        let ended = shutdown.run_until_cancelled(self.supervise()).await;
        self.running.values().for_each(Shutdown::cancel);
        self.ends.join_all().await;
        ended.unwrap_or(Ok(()))
    }

    async fn supervise(&mut self) -> Result<()> {
        let (mut registered, mut changed_at) = (false, Instant::now());
        let mut troubles = Troubles::new(&self.job.servers.store, &self.job.name);
        loop {
            troubles.report().await;
            self.monitor.beat();
            match Monitor::bounded("Postgres", self.read_plan(&mut registered)).await {
                Ok(Some(plan)) => {
                    self.monitor.succeeded();
                    foldline_service::set_ready(true);
                    if self.reconcile(tasks::wanted(&self.job, &plan)) {
                        changed_at = Instant::now();
                    }
                }
                Ok(None) => registered = false,
                Err(error) if error.class == Class::Fatal => return Err(error),
                Err(error) => self.monitor.report(&error),
            }
            // A task that is done changes the plan, so there is no point in waiting out the tick.
            let ended = tokio::select! {
                Some(ended) = self.ends.join_next() => Some(ended),
                () = sleep((changed_at.elapsed() / 4).clamp(BUSY_TICK, QUIET_TICK)) => None,
            };
            for ended in ended.into_iter().chain(std::iter::from_fn(|| self.ends.try_join_next())) {
                let (task, result) =
                    ended.map_err(|panic| Error::fatal(format!("{} crashed: {panic}", self.job.name)))?;
                self.running.remove(&task);
                result.map_err(|error| Error::fatal(format!("{}: {error}", self.job.name)))?;
            }
        }
    }

    async fn read_plan(&self, registered: &mut bool) -> Result<Option<Plan>> {
        let job = &self.job;
        if !*registered {
            // So that a clash leaves no registration. A server that is slow or down is checked before the first write.
            timeout(CHECK_LIMIT, job.check()).await.unwrap_or(Ok(())).or_else(Error::if_fatal)?;
            job.enrol().await?;
            *registered = true;
        }
        job.control.plan(&job.name, job.version(), self.process).await
    }

    /// Returns whether any task had to start or stop.
    fn reconcile(&mut self, wanted: Vec<Task>) -> bool {
        let in_step = wanted.len() == self.running.len() && wanted.iter().all(|task| self.running.contains_key(task));
        self.running.iter().filter(|(task, _)| !wanted.contains(task)).for_each(|(_, stop)| stop.cancel());
        for task in wanted {
            self.running.entry(task.clone()).or_insert_with(|| {
                let (job, stop) = (self.job.clone(), Shutdown::new());
                self.ends.spawn(carry_out(job, task, stop.clone()));
                stop
            });
        }
        !in_step
    }
}

/// Performs a task, and cuts it short if it outstays its stop.
async fn carry_out(job: Arc<Job>, task: Task, stop: Shutdown) -> (Task, Result<()>) {
    tracing::debug!(projection = job.name, ?task, "starting");
    let overdue = async {
        stop.cancelled().await;
        sleep(if task.stops_by_itself() { STOP_LIMIT } else { Duration::ZERO }).await;
    };
    let result = tokio::select! {
        result = persist(&job.name, &stop, || job.perform(&task, &stop)) => result,
        () = overdue => Ok(()),
    };
    (task, result)
}

/// Gives up the process's leases. If that fails, they run out in a few seconds.
pub(crate) async fn resign(store: &Store, process: Uuid) {
    let _ = timeout(Duration::from_secs(1), store.control().resign(process)).await;
}
