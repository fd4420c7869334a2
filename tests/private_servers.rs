//! Fault tests prove nothing unless the faults are real, so each is shown to have its effect.

use std::time::Duration;

use foldline_servers::{Kind, Server};
use sqlx::{Connection, PgConnection};

async fn execute(server: &Server, sql: &'static str) -> sqlx::Result<()> {
    sqlx::raw_sql(sql).execute(&mut PgConnection::connect(&server.url()).await?).await.map(drop)
}

#[tokio::test]
async fn a_private_server_freezes_crashes_and_forgets_at_one_address() -> anyhow::Result<()> {
    let mut server = Server::started(Kind::Postgres, &[("work_mem", "5MB")])?;
    let mut connection = PgConnection::connect(&server.url()).await?;
    assert_eq!(sqlx::query_scalar::<_, String>("show work_mem").fetch_one(&mut connection).await?, "5MB");
    execute(&server, "create table kept ()").await?;

    server.freeze()?;
    let mut ping = Box::pin(connection.ping());
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut ping).await.is_err());
    server.thaw()?;
    ping.await?;

    server.kill()?;
    assert!(connection.ping().await.is_err());
    server.start()?;
    assert!(server.log().contains("automatic recovery in progress"));
    server.restart()?;
    assert!(!server.log().contains("automatic recovery in progress"));
    execute(&server, "table kept").await?;

    server.wipe()?;
    server.start()?;
    execute(&server, "create table kept ()").await?;

    let url = server.url();
    drop(server);
    assert!(PgConnection::connect(&url).await.is_err());
    Ok(())
}
