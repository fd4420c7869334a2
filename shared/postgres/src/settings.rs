use std::path::PathBuf;
use std::time::Duration;

use foldline_engine::{Error, Result, Secret};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection, Executor, PgConnection};

use crate::Store;

/// How to reach the Postgres that holds the event store.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Postgres")]
pub struct Settings {
    /// Such as postgres://user@host/database. For TLS, add ?sslmode=verify-full&sslrootcert=FILE
    #[arg(long, env, hide_env_values = true, global = true, value_name = "URL")]
    pub database_url: Option<Secret>,

    /// A file that holds the password
    #[arg(long, env, global = true, value_name = "FILE")]
    pub database_password_file: Option<PathBuf>,

    /// The connections that queries share. A service keeps a few more for its own loops
    #[arg(long, env, global = true, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub database_pool_size: u32,
}

impl Settings {
    /// The defaults, with this URL.
    pub(crate) fn at(url: &str) -> Self {
        Self { database_url: Some(url.into()), database_password_file: None, database_pool_size: 10 }
    }

    /// A store that connects when it is first used, and again after any outage.
    pub fn store(&self) -> Result<Store> {
        let unset = || Error::fatal("DATABASE_URL is not set; it looks like postgres://user@host/database");
        let url = self.database_url.as_ref().map(Secret::expose).filter(|url| !url.is_empty()).ok_or_else(unset)?;
        let mut options: PgConnectOptions =
            url.parse().map_err(|error| Error::fatal(format!("DATABASE_URL is not a Postgres URL: {error}")))?;
        if let Some(password) = Secret::from_file_or(self.database_password_file.as_deref(), None)? {
            options = options.password(password.expose());
        }
        // libpq then checks the server's certificate, and sqlx by itself would not.
        let names_a_ca = ["sslrootcert=", "ssl-root-cert=", "ssl-ca="].iter().any(|key| url.contains(key));
        if matches!(options.get_ssl_mode(), PgSslMode::Require)
            && (names_a_ca || std::env::var_os("PGSSLROOTCERT").is_some())
        {
            options = options.ssl_mode(PgSslMode::VerifyCa);
        }
        if options.get_application_name().is_none() {
            options = options.application_name("foldline");
        }
        let pool = PgPoolOptions::new()
            .max_connections(self.database_pool_size)
            .acquire_timeout(Duration::from_secs(3))
            .acquire_slow_threshold(Duration::MAX)
            // A dead connection fails its query, which every caller must survive anyway.
            .test_before_acquire(false)
            .after_connect(|connection, _| Box::pin(prepare_session(connection)))
            .after_release(|connection, _| Box::pin(is_worth_keeping(connection)))
            .connect_lazy_with(options.disable_statement_logging());
        Ok(Store::on(pool))
    }
}

pub(crate) async fn prepare_session(connection: &mut PgConnection) -> sqlx::Result<()> {
    connection.execute(include_str!("session.sql")).await.map(drop)
}

/// sqlx waits without limit for a returned connection to answer, so a vanished server would use up the pool. It would
/// also keep one that reached a standby, or was opened while the database was read-only, long after that has passed.
async fn is_worth_keeping(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let may_write = sqlx::query_scalar("select current_setting('transaction_read_only') = 'off'");
    let silent = |_| Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()));
    let may_write = tokio::time::timeout(Duration::from_secs(5), may_write.fetch_one(&mut *connection)).await;
    connection.shrink_buffers();
    may_write.unwrap_or_else(silent)
}
