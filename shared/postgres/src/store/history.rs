use foldline_engine::{History, Result, Span, Witness, async_trait};
use foldline_projection::{Event, Uuid};
use futures_util::TryStreamExt;
use sqlx::Row;

use super::{event_from, storable};
use crate::Store;
use crate::error::Classify;

#[async_trait]
impl History for Store {
    async fn read_spans(&self, spans: &[Span], each: &mut (dyn FnMut(usize, Event) + Send)) -> Result<()> {
        let signed = |version: u64| i64::try_from(version).unwrap_or(i64::MAX);
        let names = spans.iter().map(|span| storable(&span.stream));
        let mut rows = sqlx::query(include_str!("read_spans.sql"))
            .bind(Vec::from_iter(names))
            .bind(Vec::from_iter(spans.iter().map(|span| signed(span.after))))
            .bind(Vec::from_iter(spans.iter().map(|span| span.until.map(signed))))
            .fetch(&self.pool);
        while let Some(row) = rows.try_next().await.classify()? {
            let place: i64 = row.try_get_unchecked(7).classify()?;
            each(place as usize - 1, event_from(&row).classify()?);
        }
        Ok(())
    }

    async fn scan(
        &self,
        category: &str,
        (stream, version): (&str, u64),
        limit: usize,
        each: &mut (dyn FnMut(Event) + Send),
    ) -> Result<usize> {
        // A full stop sorts just after the hyphen.
        let (first, beyond) = (format!("{category}-"), format!("{category}."));
        let mut rows = sqlx::query(include_str!("scan.sql"))
            .bind(stream.max(&first))
            .bind(version as i64)
            .bind(beyond)
            .bind(limit as i64)
            .fetch(&self.pool);
        let mut count = 0;
        while let Some(row) = rows.try_next().await.classify()? {
            each(event_from(&row).classify()?);
            count += 1;
        }
        Ok(count)
    }

    async fn last(&self) -> Result<Option<Witness>> {
        let (position, id): (i64, Option<Uuid>) =
            sqlx::query_as("select position, last_id from foldline.head").fetch_one(&self.pool).await.classify()?;
        Ok(id.map(|id| Witness { position: position.unsigned_abs(), id }))
    }
}
