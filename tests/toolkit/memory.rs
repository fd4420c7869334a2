//! Models that live in the process.

use foldline::testkit::counter::Counter;
use foldline::testkit::counter::CounterEvent::{Added, Hidden, Shown};
use foldline::{InMemory, Store};
use harness::{Proxy, until};
use serde_json::json;

use super::support::{append, appending, without_kafka};

#[tokio::test]
async fn a_snapshot_stays_as_it_was_while_the_model_moves_on() {
    let (_world, servers) = without_kafka().await;
    let store = &servers.store;
    let model = InMemory::project::<Counter>(store);
    assert!(model.caught_up().await.unwrap().is_empty());
    for stream in ["counter-a", "counter-b"] {
        append(store, stream, [Shown { label: "red".into() }]).await;
    }
    let before = model.caught_up().await.unwrap();

    append(store, "other-a", [Hidden]).await;
    append(store, "counter-a", [Hidden]).await;
    let after = model.changed_since(&before).await.unwrap();
    assert_eq!((before.position(), before.len(), after.position(), after.len()), (2, 2, 4, 1));
    assert!(std::ptr::eq(before.get("b").unwrap(), after.get("b").unwrap()), "an untouched view is shared");
    assert_eq!(model.stop().await.position(), 4);
}

#[tokio::test]
async fn a_bad_event_stops_only_its_own_stream() {
    let (_world, servers) = without_kafka().await;
    let (store, red) = (&servers.store, || Shown { label: "red".into() });
    append(store, "counter-a", [json!(red()), json!({"Added": {"amount": "many"}}), json!(Hidden)]).await;
    append(store, "counter-overflows", [Added { amount: i64::MAX }, Added { amount: 1 }, red()]).await;
    let model = InMemory::project::<Touchy>(store);
    model.caught_up().await.unwrap();
    append(store, "counter-a", [Hidden]).await;
    append(store, "counter-b", [red()]).await;

    let views = model.caught_up().await.unwrap();
    assert_eq!(Vec::from_iter(views.iter()), [("a", &0), ("b", &0)]);
    let parked =
        Vec::from_iter(views.parked().map(|each| format!("{} {} {:.30}", each.stream, each.version, each.reason)));
    assert_eq!(
        parked,
        ["counter-a 2 Added.amount: invalid type: st", "counter-overflows 2 the projection panicked: large"]
    );
}

/// A total that panics when it overflows, and shows until it is hidden.
#[derive(Default, serde::Serialize)]
struct Touchy(i64, bool);

impl foldline::Projection for Touchy {
    type Event = foldline::testkit::counter::CounterEvent;
    type View = i64;

    fn apply(&mut self, event: Self::Event, _: foldline::Timestamp) {
        match event {
            Added { amount } => self.0 = self.0.checked_add(amount).expect("large"),
            other => self.1 = other == Hidden,
        }
    }

    fn view(&self, _: foldline::Head<'_>) -> Option<i64> {
        (!self.1).then_some(self.0)
    }
}

fn streams_in_order(store: &Store) -> InMemory<Vec<String>> {
    InMemory::fold(store, Vec::new(), |streams, recorded| streams.push(recorded.event.stream.to_string()))
}

#[tokio::test]
async fn a_plain_fold_takes_each_event_once_through_a_slow_commit_and_an_outage() {
    let (world, servers) = without_kafka().await;
    let proxy = Proxy::to(&world.settings["DATABASE_URL"]).await;
    let model = streams_in_order(&Store::at(proxy.url()).unwrap());
    let mut slow = servers.store.pool().begin().await.unwrap();
    servers.store.append_in(&mut slow, &appending("slow-1", [Hidden])).await.unwrap();
    append(&servers.store, "quick-1", [Hidden]).await;
    assert_eq!(*model.caught_up().await.unwrap(), ["quick-1"]);

    proxy.cut();
    until("the outage shows", async || model.trouble()).await;
    slow.commit().await.unwrap();
    assert_eq!(*model.snapshot(), ["quick-1"]);
    proxy.restore();
    assert_eq!(*model.caught_up().await.unwrap(), ["quick-1", "slow-1"]);
}

#[tokio::test]
async fn a_store_that_lost_its_past_is_folded_again() {
    let (world, servers) = without_kafka().await;
    let proxy = Proxy::to(&world.settings["DATABASE_URL"]).await;
    let model = streams_in_order(&Store::at(proxy.url()).unwrap());
    append(&servers.store, "lost-1", [Hidden]).await;
    assert_eq!(*model.caught_up().await.unwrap(), ["lost-1"]);

    proxy.cut();
    sqlx::query("drop schema foldline cascade").execute(&world.db).await.unwrap();
    append(&super::support::servers(&world).await.store, "new-1", [Hidden]).await;
    proxy.restore();
    assert_eq!(*model.caught_up().await.unwrap(), ["new-1"]);
}

#[tokio::test]
async fn a_plain_fold_that_panics_says_so() {
    let (_world, servers) = without_kafka().await;
    append(&servers.store, "counter-a", [Hidden]).await;
    let model = InMemory::fold(&servers.store, (), |(), _| panic!("on purpose"));
    assert_eq!(model.caught_up().await.unwrap_err().message, "the fold panicked");
}
