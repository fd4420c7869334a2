//! One status query at a time, for all viewers and scrapes.

use std::sync::Arc;
use std::time::Duration;

use foldline::postgres::control::{Control, Status};
use foldline::{Error, Result};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

/// Bounds the load on Postgres, however many ask.
const SPACING: Duration = Duration::from_millis(200);
/// Short enough that a scrape hears of a hung Postgres before it gives up itself.
const PATIENCE: Duration = Duration::from_secs(4);

pub struct SharedStatus {
    control: Control,
    latest: Mutex<Option<Reading>>,
}

struct Reading {
    /// It answers those who asked before this.
    as_of: Instant,
    status: Result<Arc<Status>>,
}

impl SharedStatus {
    pub fn new(control: Control) -> Self {
        Self { control, latest: Mutex::default() }
    }

    /// The status at some moment after the call, so it shows whatever the caller did before.
    pub async fn read(&self) -> Result<Arc<Status>> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some(reading) if reading.as_of > asked => return reading.status.clone(),
            Some(reading) => sleep_until(reading.as_of + SPACING).await,
            None => {}
        }
        let began = Instant::now();
        let silent = |_| Err(Error::transient(format!("Postgres: no answer in {} s", PATIENCE.as_secs())));
        let status = timeout(PATIENCE, self.control.status()).await.unwrap_or_else(silent).map(Arc::new);
        match (&status, latest.as_ref().is_none_or(|reading| reading.status.is_ok())) {
            (Err(error), true) => tracing::warn!(%error, "the console cannot read the status"),
            (Ok(_), false) => tracing::info!("the console can read the status again"),
            _ => {}
        }
        // A failure also answers those who came while it took its time, so that they do not wait twice.
        let as_of = if status.is_ok() { began } else { Instant::now() };
        *latest = Some(Reading { as_of, status: status.clone() });
        status
    }
}
