//! Creating and upgrading the store, and what is chosen once for all its processes.

use std::time::Duration;

use foldline_engine::{Error, Result};
use foldline_projection::limits::check_name;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{Connection, Executor};
use tokio::time::sleep;

use super::own_connection;
use crate::Store;
use crate::error::{Classify, classify, sqlstate};

/// How often a migration gives way to an open transaction before it fails. Each attempt and pause takes a second.
const LOCK_ATTEMPTS: usize = 10;
const SCHEMA_NAME_BYTES: usize = 63;

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!();
    migrator.dangerous_set_table_name("foldline.migrations");
    // During a rolling update, an older process meets migrations that it does not know.
    migrator.set_ignore_missing(true);
    migrator
}

impl Store {
    /// Creates or upgrades the `foldline` schema. It is safe to repeat, and to run twice at once.
    pub async fn migrate(&self) -> Result<()> {
        for _ in 0..LOCK_ATTEMPTS {
            // The migrator's lock belongs to the session, so the connection must not outlive a failure.
            let mut connection = own_connection(&self.pool).await?;
            connection.execute(include_str!("create_schema.sql")).await.classify()?;
            match migrator().run_direct(None, &mut connection, false).await {
                Ok(()) => return connection.close().await.classify(),
                Err(MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)) => {
                    if !matches!(sqlstate(&error).as_deref(), Some("55P03" | "40P01")) {
                        return Err(classify(&error));
                    }
                }
                Err(other) => return Err(Error::fatal(format!("cannot migrate the store: {other}"))),
            }
            drop(connection);
            sleep(Duration::from_secs(1)).await;
        }
        Err(Error::transient(
            "cannot migrate the store: a transaction that appended or imported, or that read a model, stays open; \
             end it, and try again",
        ))
    }
}

#[doc(hidden)]
impl Store {
    /// How many of this build's migrations the store lacks.
    pub async fn pending_migrations(&self) -> Result<usize> {
        let applied = sqlx::query("select to_json(array(select version from foldline.migrations))");
        let applied: Vec<i64> = self.json(applied).await?.unwrap_or_default();
        Ok(migrator().iter().filter(|each| !applied.contains(&each.version)).count())
    }

    /// Whether it was set up without the order read models.
    pub async fn is_store_only(&self) -> Result<bool> {
        Ok(self.json(sqlx::query("select to_json(foldline.is_store_only())")).await?.unwrap_or_default())
    }

    /// Remembers whether it is to do without the order read models.
    pub async fn set_store_only(&self, store_only: bool) -> Result<()> {
        let set = sqlx::query("update foldline.store set store_only = $1 where store_only <> $1");
        self.run(set.bind(store_only)).await.map(drop)
    }

    /// The categories that have events or readers.
    pub async fn categories(&self) -> Result<Vec<String>> {
        let all = "select to_json(array(select name from foldline.categories union select category from foldline.projections))";
        Ok(self.json(sqlx::query(all)).await?.unwrap_or_default())
    }

    /// Keeps the read models' views in this schema from now on, and moves those that exist there.
    pub async fn set_view_schema(&self, schema: &str) -> Result<()> {
        check_name("the schema for views", schema, SCHEMA_NAME_BYTES).map_err(Error::fatal)?;
        if schema == "foldline" || schema.starts_with("foldline_") {
            return Err(Error::fatal("the schemas named foldline and foldline_… are for the store; choose another"));
        }
        self.run(sqlx::query("select foldline.move_views($1)").bind(schema)).await.map(drop)
    }

    /// Lets the journal find events that drew a number which it had given up. It reads the whole journal.
    pub async fn reveal_hidden_events(&self) -> Result<()> {
        let reveal = sqlx::query("select foldline.mend_sequence(foldline.hides_events())");
        reveal.execute(&self.pool).await.map(drop).classify()
    }
}
