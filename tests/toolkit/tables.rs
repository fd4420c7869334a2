//! The Postgres sink.

use foldline::engine::Class;
use foldline::postgres::TableSink;
use foldline::testkit::conformance;
use foldline::testkit::counter::CounterEvent::{self, Added, Hidden};
use foldline::{Head, Projection, Servers, Service, Tables, Timestamp};
use harness::World;
use serde::Serialize;

use super::support::{Running, append, counter_tables, until_rows, without_kafka};

#[tokio::test]
async fn the_sink_conforms_with_its_sums() {
    let (world, servers) = without_kafka().await;
    let db = world.db.clone();
    let reader: conformance::Reader = Box::new(move |id| {
        let (db, query) = (db.clone(), sqlx::query_scalar("select count from counters where id = $1").bind(id));
        Box::pin(async move { query.fetch_optional(&db).await.unwrap() })
    });
    let options = conformance::Options { reader: Some(reader), keeps_sums: true, ..<_>::default() };
    conformance::check(TableSink::new(&servers.store, counter_tables()), options).await;
}

/// A row for each amount since the counter was last hidden.
#[derive(Default, Serialize)]
struct Amounts(Vec<Amount>);

#[derive(Clone, Serialize)]
struct Amount {
    place: usize,
    amount: i64,
}

impl Projection for Amounts {
    type Event = CounterEvent;
    type View = Vec<Amount>;

    fn apply(&mut self, event: CounterEvent, _: Timestamp) {
        match event {
            Added { amount } => self.0.push(Amount { place: self.0.len() + 1, amount }),
            _ => self.0.clear(),
        }
    }

    fn view(&self, _: Head<'_>) -> Option<Vec<Amount>> {
        Some(self.0.clone())
    }
}

#[tokio::test]
async fn a_stream_owns_any_number_of_rows() {
    let (world, servers) = without_kafka().await;
    replaces_several_rows(&world, &servers).await;
}

pub async fn replaces_several_rows(world: &World, servers: &Servers) {
    let tables = Tables::new().rows("amounts", &["counter_id text", "place int not null", "amount bigint not null"]);
    let _running = Running::start(Service::new("test").project::<Amounts>("amounts", tables), servers);

    append(&servers.store, "counter-a", [5, 9, 5].map(|amount| Added { amount })).await;
    append(&servers.store, "counter-b", [2, 3].map(|amount| Added { amount })).await;
    append(&servers.store, "counter-c", [Added { amount: 1 }]).await;
    until_rows(world, "amounts", &["(a,1,5)", "(a,2,9)", "(a,3,5)", "(b,1,2)", "(b,2,3)", "(c,1,1)"]).await;

    append(&servers.store, "counter-a", [Hidden, Added { amount: 7 }]).await;
    append(&servers.store, "counter-c", [Hidden]).await;
    until_rows(world, "amounts", &["(a,1,7)", "(b,1,2)", "(b,2,3)"]).await;
    assert_eq!(world.foldline(&["verify", "amounts"]).await, "amounts: 3 streams checked, 0 rows differ\n");
}

#[tokio::test]
async fn a_table_that_postgres_will_never_make_is_fatal() {
    let (_world, servers) = without_kafka().await;
    for columns in [["id uuid primary key", "amount bigint"], ["id text", "amount bigint default 'many'"]] {
        let service = Service::new("test").project::<Amounts>("amounts", Tables::new().rows("amounts", &columns));
        let refused = service.register(&servers, &Default::default()).await.unwrap_err();
        assert!(refused.class == Class::Fatal && refused.message.contains("tables of amounts"), "{refused:?}");
    }
}
