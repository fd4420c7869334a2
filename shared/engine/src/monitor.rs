use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::{Instant, sleep, timeout};

use crate::{Class, Error, Result};

/// A server that has not answered by now is treated as down.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

static MONITORS: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// Watches one loop: whether it still turns, and what it is waiting out.
///
/// Every wait for a server is bounded and counts as a turn, so an outage shows as trouble and never as a stuck loop.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

struct Shared {
    name: String,
    state: Mutex<State>,
}

struct State {
    turned_at: Instant,
    trouble: Option<String>,
    backoff: Option<ExponentialBackoff>,
}

impl Monitor {
    /// Starts watching, until the last clone is dropped. Loops of one projection share its name.
    pub fn new(name: impl Into<String>) -> Self {
        let state = State { turned_at: Instant::now(), trouble: None, backoff: None };
        let shared = Arc::new(Shared { name: name.into(), state: Mutex::new(state) });
        let mut all = MONITORS.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|monitor| monitor.strong_count() > 0);
        all.push(Arc::downgrade(&shared));
        Self(shared)
    }

    /// The monitors of this process.
    pub fn all() -> Vec<Self> {
        MONITORS.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).map(Self).collect()
    }

    /// The projection or service that the loop belongs to.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// How long the loop has gone without a turn.
    pub fn silence(&self) -> Duration {
        self.state().turned_at.elapsed()
    }

    /// The error that the loop is waiting out.
    pub fn trouble(&self) -> Option<String> {
        self.state().trouble.clone()
    }

    /// Notes a turn of the loop.
    pub fn beat(&self) {
        self.state().turned_at = Instant::now();
    }

    /// Notes a turn that went well, which ends any trouble.
    pub fn succeeded(&self) {
        let mut state = self.state();
        (state.turned_at, state.backoff) = (Instant::now(), None);
        if state.trouble.take().is_some() {
            tracing::info!(name = self.name(), "recovered");
        }
    }

    /// Notes trouble, which is logged when it begins or changes.
    pub fn report(&self, error: &Error) {
        let mut state = self.state();
        state.turned_at = Instant::now();
        if state.trouble.replace(error.message.clone()).as_ref() != Some(&error.message) {
            tracing::warn!(name = self.name(), error = error.message, "will try again");
        }
    }

    /// Reports the error and sleeps, longer each time until the next success.
    pub async fn back_off(&self, error: &Error) {
        self.report(error);
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_secs(2))
            .without_max_times();
        let delay = self.state().backoff.get_or_insert_with(|| delays.build()).next();
        sleep(delay.unwrap_or_default()).await;
    }

    /// Makes one attempt in bounded time. `None` means that it failed for now, and that the back-off is over.
    pub async fn attempt<T>(&self, server: &str, call: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        match Self::bounded(server, call).await {
            Ok(value) => {
                self.succeeded();
                Ok(Some(value))
            }
            Err(error) if error.class == Class::Transient => {
                self.back_off(&error).await;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Repeats a call until it ends in something other than a transient error.
    pub async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        server: &str,
        mut call: impl FnMut() -> F,
    ) -> Result<T> {
        loop {
            if let Some(value) = self.attempt(server, call()).await? {
                return Ok(value);
            }
        }
    }

    /// Turns a server's silence into a transient error.
    pub async fn bounded<T>(server: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
        let silent = || Error::transient(format!("{server} has not answered in {} s", ANSWER_TIMEOUT.as_secs()));
        timeout(ANSWER_TIMEOUT, call).await.unwrap_or_else(|_| Err(silent()))
    }

    /// Counts as turning while it awaits work that is watched elsewhere, or may rightly take long.
    pub async fn patiently<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            self.beat();
            if let Ok(value) = timeout(Duration::from_secs(1), &mut work).await {
                return value;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
