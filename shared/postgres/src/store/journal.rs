//! Keeps the journal up with the events, with one poll for all the readers in a process.

use std::sync::Arc;
use std::sync::{Mutex, PoisonError, Weak};
use std::time::Duration;

use foldline_engine::{Error, Monitor, Result, Witness};
use foldline_projection::{Lane, Uuid};
use sqlx::{PgConnection, PgExecutor, PgPool};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::Store;
use crate::error::Classify;
use crate::settings::prepare_session;

/// Every turn costs each later stage a batch. Any shorter, and events lose more in waiting for a core than they gain.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A pause is this share of the time since the last event, so a poll adds little to the gap that came before it.
const QUIET_SHARE: u32 = 20;
const HOLE_CHECK_INTERVAL: Duration = Duration::from_millis(500);
const SEQUENCE_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// The end of the journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Head {
    pub position: u64,
    pub witness: Option<Witness>,
    high_position: u64,
    low_position: u64,
    has_holes: bool,
    more: bool,
}

impl Head {
    /// No event of the lane lies after this.
    pub fn end_of(&self, lane: Option<Lane>) -> u64 {
        match lane {
            Some(Lane::High) => self.high_position,
            Some(Lane::Low) => self.low_position,
            None => self.position,
        }
    }
}

/// `None` until the first poll. After an error the poller ends, and the next reader starts another.
pub(crate) type Heads = watch::Receiver<Option<Result<Head>>>;

#[derive(Default)]
pub(crate) struct Poller(Mutex<Weak<watch::Sender<Option<Result<Head>>>>>);

impl Store {
    /// Gives a position to every event that was committed before the call, and returns the last position.
    #[doc(hidden)]
    pub async fn advance(&self) -> Result<u64> {
        Monitor::bounded("Postgres", mend_sequence(&self.pool)).await?;
        loop {
            let head = Monitor::bounded("Postgres", advance_once(&self.pool)).await?;
            if !head.more {
                return Ok(head.position);
            }
        }
    }

    pub(crate) fn heads(&self) -> Heads {
        let mut running = self.poller.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(sender) = running.upgrade() {
            return sender.subscribe();
        }
        let (sender, receiver) = watch::channel(None);
        let (sender, pool) = (Arc::new(sender), self.pool.clone());
        *running = Arc::downgrade(&sender);
        tokio::spawn(async move {
            if let Err(error) = poll(&pool, &sender).await {
                sender.send_replace(Some(Err(error)));
            }
        });
        receiver
    }
}

async fn poll(pool: &PgPool, sender: &watch::Sender<Option<Result<Head>>>) -> Result<()> {
    let (mut last, mut moved_at) = (None::<Head>, Instant::now());
    let (mut fence, mut holes_checked_at) = (None, Instant::now());
    let mut connection = own_connection(pool).await?;
    let mut sequence_checked_at = None::<Instant>;
    while !sender.is_closed() {
        if sequence_checked_at.is_none_or(|at| at.elapsed() >= SEQUENCE_CHECK_INTERVAL) {
            Monitor::bounded("Postgres", mend_sequence(&mut connection)).await?;
            sequence_checked_at = Some(Instant::now());
        }
        let head = Monitor::bounded("Postgres", advance_once(&mut connection)).await?;
        if last.is_none_or(|last| head.position > last.position) {
            sender.send_replace(Some(Ok(head)));
            (last, moved_at) = (Some(head), Instant::now());
        } else if last.is_some_and(|last| head.witness != last.witness) {
            return Err(Error::conflict("the event store has gone back in time"));
        }
        if head.has_holes && holes_checked_at.elapsed() >= HOLE_CHECK_INTERVAL {
            fence = Monitor::bounded("Postgres", forget_holes(pool, fence)).await?;
            holes_checked_at = Instant::now();
        }
        if !head.more {
            sleep((moved_at.elapsed() / QUIET_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }
    Ok(())
}

/// For a loop that queries hundreds of times a second. The pool would check the connection after each query.
pub(crate) async fn own_connection(pool: &PgPool) -> Result<PgConnection> {
    let mut connection = pool.acquire().await.classify()?.detach();
    // The pool may be the application's own.
    prepare_session(&mut connection).await.classify()?;
    Ok(connection)
}

pub(crate) async fn advance_once(executor: impl PgExecutor<'_>) -> Result<Head> {
    let (position, id, high, low, has_holes, more): (i64, Option<Uuid>, i64, i64, bool, bool) =
        sqlx::query_as("select * from foldline.advance()").fetch_one(executor).await.classify()?;
    let [position, high_position, low_position] = [position, high, low].map(i64::unsigned_abs);
    Ok(Head { position, witness: id.map(|id| Witness { position, id }), high_position, low_position, has_holes, more })
}

/// Raises a sequence that is behind the events, and has the journal look for any event that this has hidden.
pub(crate) async fn mend_sequence(executor: impl PgExecutor<'_>) -> Result<()> {
    sqlx::query("select foldline.mend_sequence(false)").execute(executor).await.map(drop).classify()
}

type Fence = (i64, String, String);

/// Sets a fence if there is none, and otherwise tries to forget the holes below it.
async fn forget_holes(pool: &PgPool, fence: Option<Fence>) -> Result<Option<Fence>> {
    let Some(fence) = fence else {
        return sqlx::query_as("select * from foldline.fence()").fetch_optional(pool).await.classify();
    };
    let forget =
        sqlx::query_scalar("select foldline.forget_holes($1, $2, $3)").bind(fence.0).bind(&fence.1).bind(&fence.2);
    let spent: bool = forget.fetch_one(pool).await.classify()?;
    Ok((!spent).then_some(fence))
}
