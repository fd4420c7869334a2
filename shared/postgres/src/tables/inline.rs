//! Writes a projection's rows in the transaction of the append.

use std::sync::Arc;

use foldline_engine::{Definition, Error, Generation, Result};
use foldline_projection::{Projection, split_stream};
use futures_util::TryStreamExt;
use sqlx::PgConnection;

use super::Tables;
use super::layout::schema_of;
use crate::Store;
use crate::error::Classify;
use crate::store::events_of;

pub(crate) struct Inline {
    name: String,
    definition: Definition,
    tables: Tables,
}

impl Store {
    /// A store whose appends also write this projection's rows, so that both commit or neither does.
    ///
    /// The projection must be registered under this name. Its async runner keeps the sums, and picks up appends that
    /// are made in other ways. While another version of it is the serving one, appends leave it to that runner.
    pub fn with_inline<P: Projection>(mut self, name: &str, tables: Tables) -> Self {
        self.inline.push(Arc::new(Inline { name: name.into(), definition: Definition::of::<P>(), tables }));
        self
    }
}

impl Inline {
    pub async fn update(&self, transaction: &mut PgConnection, stream: &str) -> Result<()> {
        if split_stream(stream).0 != self.definition.category {
            return Ok(());
        }
        // A generation is fenced only after its successor is marked as switching, so a second look finds that one.
        for _ in 0..2 {
            let (numbers, skipped) = self.targets(transaction, stream).await?;
            let skips = [(stream.into(), skipped.into_iter().map(i64::unsigned_abs).collect())].into();
            let mut fold = self.definition.start(stream.into());
            let mut events = events_of(&mut *transaction, stream, u64::MAX);
            while let Some(event) = events.try_next().await? {
                fold.offer(&event, &skips);
            }
            drop(events);
            if let Some(stuck) = fold.stuck() {
                return Err(Error::poison(format!(
                    "{} cannot take version {}: {}",
                    self.name, stuck.version, stuck.reason
                )));
            }
            let change = [fold.change().map_err(Error::poison)?];
            let mut fenced = false;
            for number in numbers {
                let schema = schema_of(&Generation { projection: self.name.clone(), number: number.unsigned_abs() });
                fenced = !self.tables.write(transaction, &schema, &change, None).await?;
            }
            if !fenced {
                break;
            }
        }
        Ok(())
    }

    /// The generations to write, the serving one first, and the versions of the stream that an operator skipped.
    async fn targets(&self, transaction: &mut PgConnection, stream: &str) -> Result<(Vec<i64>, Vec<i64>)> {
        let targets = sqlx::query_as(
            "select array(select number from foldline.generations
                          where projection = name and version = $2 and state in ('serving', 'switching') order by state),
                    array(select version from foldline.skips where projection = name and stream = $3)
             from foldline.projections where name = $1",
        );
        let found =
            targets.bind(&self.name).bind(self.definition.version as i32).bind(stream).fetch_optional(transaction);
        let unknown =
            || Error::transient(format!("the projection {} is not registered; run it or migrate first", self.name));
        found.await.classify()?.ok_or_else(unknown)
    }
}
