//! Applications may append through a pooler that gives each transaction any connection.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use foldline_servers::{Kind, Port, Server};
use futures_util::future::try_join_all;
use harness::{Model, World, until};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tempfile::NamedTempFile;

use crate::rig::*;

/// PgBouncer refuses to run as root.
const NOBODY: u32 = 65534;

/// PgBouncer in transaction mode, with two connections to the server.
struct Pooler {
    process: Child,
    port: Port,
    _settings: NamedTempFile,
}

impl Pooler {
    fn start(server: &Server) -> Result<Self> {
        let (port, settings) = (Port::free()?, NamedTempFile::new()?);
        let lines = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n\
             ignore_startup_parameters = extra_float_digits\n",
            server.addr().port(),
            port.number()
        );
        fs::write(&settings, lines)?;
        let mut command = Command::new("pgbouncer");
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&settings, Some(NOBODY), None)?;
            command.uid(NOBODY);
        }
        let process = command.arg(settings.path()).stderr(Stdio::null()).spawn();
        Ok(Self {
            process: process.context("pgbouncer must be on the PATH; Debian puts it in /usr/sbin")?,
            port,
            _settings: settings,
        })
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn appends_through_a_transaction_pooler_are_all_projected() -> Result<()> {
    let cluster = Server::started(Kind::Postgres, &[])?;
    let world = migrated(World::with(cluster.settings()).await, &[]).await;
    let (pooler, _stats) = (Pooler::start(&cluster)?, world.spawn("stats-projector"));
    let pooled = format!("postgres://postgres@127.0.0.1:{}/{}", pooler.port.number(), world.namespace);

    let write = async |writer| {
        let mut connection = until("the pooler listens", async || PgConnection::connect(&pooled).await).await;
        for order in 0..25 {
            let append = format!("select foldline.append('order-{writer}-{order}', 0, '{}')", sale());
            for statement in ["begin", &append, if order % 5 == 0 { "rollback" } else { "commit" }] {
                sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
            }
        }
        anyhow::Ok(())
    };
    try_join_all((0..8).map(write)).await?;
    world.converges(Model::POSTGRES).await;
    assert_eq!(number(&world, "select count(*) from orders_view").await, 8 * 20);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn a_command_through_a_pooler_changes_no_setting_of_the_applications() -> Result<()> {
    let cluster = Server::started(Kind::Postgres, &[("statement_timeout", "5s")])?;
    let world = migrated(World::with(cluster.settings()).await, &[]).await;
    let pooler = Pooler::start(&cluster)?;
    let pooled = format!("postgres://postgres@127.0.0.1:{}/{}", pooler.port.number(), world.namespace);
    let mut application = until("the pooler listens", async || PgConnection::connect(&pooled).await).await;

    world.launch("foldline").args(["status"]).env("DATABASE_URL", &pooled).output().await;
    let settings = "select current_setting('statement_timeout') || ' ' || current_setting('enable_seqscan')";
    assert_eq!(sqlx::raw_sql(settings).fetch_one(&mut application).await?.get::<String, _>(0), "5s on");
    Ok(())
}
