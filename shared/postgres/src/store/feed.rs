//! Reading in the store's order, from a position.

use foldline_engine::{Batch, Error, Monitor, Progress, Result, Source, Witness, async_trait};
use foldline_projection::Lane;
use futures_util::TryStreamExt;
use sqlx::{Connection, PgConnection};
use tokio::sync::mpsc;

use super::journal::{advance_once, mend_sequence, own_connection};
use super::recorded_from;
use crate::error::Classify;
use crate::{Recorded, Store};

const PAGE_BYTES: usize = 4 << 20;
/// A first guess at the size of an event, for asking about as many positions as fill a page.
const EVENT_BYTES: usize = 280;
/// Most positions may be of other lanes and categories, so even a small page may pass this many.
const LEAST_STRIDE: usize = 2_000;

/// Events in the store's order, and how far the reading got.
#[derive(Debug, Default)]
pub struct StorePage {
    /// It may be empty, if the positions passed held nothing for this reader.
    pub events: Vec<Recorded>,
    /// The position to go on after.
    pub position: u64,
    /// An event at or after that position.
    pub witness: Option<Witness>,
}

/// Follows the store from a position, reading one page ahead. It never skips a slow commit, nor waits for one.
pub struct Feed {
    lane: Option<Lane>,
    pages: mpsc::Receiver<Result<StorePage>>,
}

#[derive(Clone)]
struct Filter {
    lane: Option<Lane>,
    category: Option<String>,
    page_bytes: usize,
}

impl Store {
    /// The next events after a position, in the store's order: at most `limit`, and fewer if they are large.
    /// Start after 0, and go on after the last event's position. None means that there are no more yet.
    pub async fn read_all(&self, after: u64, limit: usize) -> Result<Vec<Recorded>> {
        let mut connection = self.pool.acquire().await.classify()?;
        mend_sequence(&mut *connection).await?;
        let until = advance_once(&mut *connection).await?.position.min(after.saturating_add(limit as u64));
        Ok(read_page(&mut connection, after, until, &Filter { lane: None, category: None, page_bytes: PAGE_BYTES })
            .await?
            .events)
    }

    /// Follows the events after a position: those of one lane or category if given, and up to `until` if given.
    pub fn feed(&self, after: u64, until: Option<u64>, lane: Option<Lane>, category: Option<&str>) -> Feed {
        self.feed_in_pages(after, until, lane, category, PAGE_BYTES)
    }

    /// Like [`Store::feed`], with pages of about this size.
    #[doc(hidden)]
    pub fn feed_in_pages(
        &self,
        after: u64,
        until: Option<u64>,
        lane: Option<Lane>,
        category: Option<&str>,
        page_bytes: usize,
    ) -> Feed {
        let (sender, pages) = mpsc::channel(1);
        let (store, filter) = (self.clone(), Filter { lane, category: category.map(Into::into), page_bytes });
        tokio::spawn(async move {
            let sent = tokio::select! {
                sent = store.send_pages(after, until.unwrap_or(u64::MAX), &filter, &sender) => sent,
                () = sender.closed() => Ok(()),
            };
            if let Err(error) = sent {
                let _ = sender.send(Err(error)).await;
            }
        });
        Feed { lane, pages }
    }

    async fn send_pages(
        &self,
        mut after: u64,
        end: u64,
        filter: &Filter,
        sender: &mpsc::Sender<Result<StorePage>>,
    ) -> Result<()> {
        let mut heads = self.heads();
        let most = (filter.page_bytes / EVENT_BYTES).max(LEAST_STRIDE) as u64;
        let (mut stride, mut kept) = (most, None);
        while after < end {
            // Room first: the later a page is read, the more it takes at once.
            let Ok(room) = sender.reserve().await else { break };
            let moved = heads.wait_for(|head| {
                head.as_ref().is_some_and(|head| !head.as_ref().is_ok_and(|head| head.position <= after))
            });
            let Some(head) = moved.await.ok().and_then(|head| head.clone()).transpose()? else {
                heads = self.heads();
                continue;
            };
            let mut page = StorePage { position: head.position.min(end), ..StorePage::default() };
            if head.end_of(filter.lane) > after {
                let until = page.position.min(after + stride);
                let mut connection = match kept.take() {
                    Some(connection) => connection,
                    None => own_connection(&self.pool).await?,
                };
                page = Monitor::bounded("Postgres", read_page(&mut connection, after, until, filter)).await?;
                // The rest of a page that was cut short holds a snapshot until it is drained. If it may be gigabytes,
                // connecting again is cheaper.
                if until - page.position <= 4 * (page.position - after) {
                    if page.position < until {
                        Monitor::bounded("Postgres", async { connection.ping().await.classify() }).await?;
                    }
                    kept = Some(connection);
                }
                stride = if page.position < until { page.position - after } else { most.min(stride + stride / 2 + 1) };
            }
            after = page.position;
            room.send(Ok(StorePage { witness: head.witness, ..page }));
        }
        Ok(())
    }
}

async fn read_page(connection: &mut PgConnection, after: u64, until: u64, filter: &Filter) -> Result<StorePage> {
    let mut rows = sqlx::query(
        "select * from foldline.events_between($1, $2, $3) where $4::text is null or starts_with(stream, $4)",
    )
    .bind(after as i64)
    .bind(until as i64)
    .bind(filter.lane.map(Lane::as_str))
    .bind(filter.category.as_ref().map(|category| format!("{category}-")))
    .fetch(connection);
    let events = Vec::with_capacity((until.saturating_sub(after) as usize).min(filter.page_bytes / EVENT_BYTES));
    let (mut page, mut bytes) = (StorePage { events, position: after, witness: None }, 0);
    while let Some(row) = rows.try_next().await.classify()? {
        let recorded = recorded_from(&row).classify()?;
        // Sorting would cost more than the read, so the order is the plan's own, and is checked.
        if recorded.position <= page.position {
            return Err(Error::transient("Postgres returned events out of order"));
        }
        (page.position, bytes) = (recorded.position, bytes + recorded.event.size_bytes());
        page.events.push(recorded);
        if bytes > filter.page_bytes {
            return Ok(page);
        }
    }
    Ok(StorePage { position: until, ..page })
}

impl Feed {
    /// Waits for the next page. `None` follows the last, for a feed with an end. After an error, start another feed.
    /// Cancelling the call loses nothing.
    pub async fn next_page(&mut self) -> Result<Option<StorePage>> {
        self.pages.recv().await.transpose()
    }
}

#[async_trait]
impl Source for Feed {
    async fn next(&mut self) -> Result<Option<Batch>> {
        Ok(self.next_page().await?.map(|page| Batch {
            stored_at: page.events.first().map(|first| first.stored_at),
            events: page.events.into_iter().map(|recorded| recorded.event).collect(),
            doubtful: Vec::new(),
            progress: self.lane.map(|lane| Progress::Position(lane, page.position)),
            witnesses: Vec::from_iter(page.witness),
        }))
    }
}
