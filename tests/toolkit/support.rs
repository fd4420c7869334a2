//! Runs the library inside the test, on a world's servers.

use std::fmt::Debug;

use anyhow::ensure;
use clap::{Args, FromArgMatches};
use foldline::testkit::counter::TOTALS;
use foldline::{Append, NewEvent, ProjectorSettings, ServerSettings, Servers, Service, Shutdown, Store, Tables};
use harness::{World, until};
use serde::Serialize;
use sqlx::AssertSqlSafe;
use tokio::task::JoinHandle;

/// Clients for the world's servers, with the store migrated. Kafka is among them only while the world names it.
pub async fn servers(world: &World) -> Servers {
    let (url, namespace) = (&world.settings["DATABASE_URL"], &world.namespace);
    let words = ["test", "--database-url", url, "--namespace", namespace];
    let flags = ServerSettings::augment_args(clap::Command::new("test")).get_matches_from(words);
    let mut servers = ServerSettings::from_arg_matches(&flags).unwrap().servers().unwrap();
    servers.kafka.take_if(|_| !world.settings.contains_key("KAFKA_BROKERS"));
    servers.store.migrate().await.unwrap();
    servers
}

pub async fn without_kafka() -> (World, Servers) {
    let mut world = World::new().await;
    world.settings.remove("KAFKA_BROKERS");
    let servers = servers(&world).await;
    (world, servers)
}

pub struct Running(Shutdown, JoinHandle<()>);

impl Running {
    pub fn start(service: Service, servers: &Servers) -> Self {
        let (servers, shutdown) = (servers.clone(), Shutdown::new());
        let run =
            |shutdown| async move { service.run(&servers, &ProjectorSettings::default(), shutdown).await.unwrap() };
        Self(shutdown.clone(), tokio::spawn(run(shutdown)))
    }

    pub async fn stop(self) {
        self.0.cancel();
        self.1.await.unwrap();
    }
}

pub fn counter_rows(name: &str) -> Tables {
    Tables::new().rows(name, &["id text primary key", "label text not null", "count bigint not null"])
}

pub fn counter_tables() -> Tables {
    counter_rows("counters").sums(TOTALS, &["label text"], &["streams bigint", "count bigint"])
}

pub fn appending(stream: &str, events: impl IntoIterator<Item = impl Serialize>) -> Append {
    Append::to(stream, events.into_iter().map(|event| NewEvent::of(&event).unwrap()))
}

pub async fn append(store: &Store, stream: &str, events: impl IntoIterator<Item = impl Serialize>) {
    store.append(&appending(stream, events)).await.unwrap();
}

/// Each row of a table or subquery as Postgres spells a record, such as `(a,red,1)`, sorted.
pub async fn rows(world: &World, from: &str) -> sqlx::Result<Vec<String>> {
    let sql = format!("select r::text collate \"C\" from {from} r order by 1");
    sqlx::query_scalar(AssertSqlSafe(sql)).persistent(false).fetch_all(&world.db).await
}

pub async fn until_rows<T: Debug>(world: &World, from: &str, expected: &[T])
where
    String: PartialEq<T>,
{
    until(&format!("{from} holds {expected:?}"), async || {
        let found = rows(world, from).await?;
        ensure!(found == expected, "it holds {found:?}");
        Ok(())
    })
    .await;
}
