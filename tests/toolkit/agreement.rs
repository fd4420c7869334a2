//! Random histories, through every mode and sink, against a fold that shares no code with them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use foldline::testkit::counter::{Counter, CounterEvent, CounterView, TOTALS};
use foldline::{Append, AsOf, Event, Events, Hashes, Head, InMemory, Index, Lane, NewEvent, Projection, Service};
use foldline::{Store, Sums, Timestamp, Unreadable};
use harness::{World, until};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::support::{Running, counter_rows, counter_tables, rows, servers, until_rows};

const SEEDS: u64 = 6;

/// The counter's events, where an amount was once given as `Bumped {by: "5"}`.
#[derive(Deserialize)]
#[serde(transparent)]
struct Upcast(CounterEvent);

impl Events for Upcast {
    const CATEGORY: &str = "counter";

    fn upcast(stored: &Event) -> Result<Option<Self>, Unreadable> {
        #[derive(Deserialize)]
        struct Bumped {
            by: String,
        }
        if stored.kind != "Bumped" {
            return Ok(None);
        }
        let amount = stored.data_as::<Bumped>()?.by.parse().map_err(|_| Unreadable("by is no number".into()))?;
        Ok(Some(Self(CounterEvent::Added { amount })))
    }
}

#[derive(Default, Serialize)]
struct Tally(Counter);

impl Projection for Tally {
    type Event = Upcast;
    type View = CounterView;

    fn apply(&mut self, event: Upcast, at: Timestamp) {
        self.0.apply(event.0, at);
    }

    fn view(&self, stream: Head<'_>) -> Option<CounterView> {
        self.0.view(stream)
    }

    fn sums(&self, stream: Head<'_>, sums: &mut Sums) {
        self.0.sums(stream, sums);
    }
}

/// A label while it shows, and a count.
type State = (Option<&'static str>, i64);

/// Each stream's state after each of its versions. Version `n` occurs at `n` minutes past the epoch.
#[derive(Default)]
struct History(BTreeMap<String, Vec<State>>);

impl History {
    fn invent(&mut self, id: &str, random: &mut impl Rng) -> NewEvent {
        let states = self.0.entry(id.into()).or_default();
        let (label, count) = states.last().copied().unwrap_or_default();
        let (colour, amount) = (["red", "green", "blue"][random.random_range(0..3)], random.random_range(-9..100));
        let (kind, data, state) = match random.random_range(0..7) {
            0 | 1 => ("Shown", json!({"label": colour}), (Some(colour), count)),
            2 => ("Hidden", json!({}), (None, count)),
            3 => ("Bumped", json!({"by": amount.to_string()}), (label, count + amount)),
            4 => ("Unheard", json!({"amount": amount}), (label, count)),
            _ => ("Added", json!({"amount": amount}), (label, count + amount)),
        };
        states.push(state);
        let occurred_at = Timestamp::from_second(60 * states.len() as i64).ok();
        NewEvent { occurred_at, ..NewEvent::new(kind, &data).unwrap() }
    }

    fn rows(&self) -> Vec<String> {
        sorted(self.0.iter().filter_map(|(id, states)| row(id, *states.last()?)))
    }

    fn totals(&self) -> Vec<String> {
        let mut totals = BTreeMap::<_, (i64, i64)>::new();
        for (label, count) in self.0.values().filter_map(|states| states.last()) {
            if let Some(total) = label.map(|label| totals.entry(label).or_default()) {
                *total = (total.0 + 1, total.1 + count);
            }
        }
        sorted(totals.iter().map(|(label, (streams, count))| format!("({label},{streams},{count})")))
    }
}

fn row(id: &str, (label, count): State) -> Option<String> {
    Some(format!("({id},{},{count})", label?))
}

fn spelled(view: &CounterView) -> String {
    format!("({},{},{})", view.id, view.label, view.count)
}

fn sorted(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    rows
}

fn every_sink() -> Service {
    Service::new("test")
        .project::<Tally>("tables", counter_tables())
        .project::<Tally>("index", Index::new("counters", json!({"label": {"type": "keyword"}})))
        .project::<Tally>("hashes", Hashes::new("counter:{id}"))
}

async fn documents(world: &World) -> Result<Vec<String>> {
    let search = world.elasticsearch(Method::GET, &format!("/{}-counters/_search?size=1000", world.namespace));
    let mut found: Value = search.send().await?.error_for_status()?.json().await?;
    let hits: Vec<Value> = serde_json::from_value(found["hits"]["hits"].take())?;
    Ok(sorted(hits.iter().map(|hit| spelled(&CounterView::deserialize(&hit["_source"]).unwrap()))))
}

async fn hashes(world: &World) -> Result<Vec<String>> {
    let (mut redis, mut rows) = (world.redis().await?, Vec::new());
    let keys: Vec<String> = redis::Cmd::keys(format!("{}:counter:*", world.namespace)).query_async(&mut redis).await?;
    for key in keys {
        let fields = redis::cmd("HMGET").arg(key).arg(&["id", "label", "count"]).to_owned();
        rows.push(format!("({})", fields.query_async::<Vec<String>>(&mut redis).await?.join(",")));
    }
    Ok(sorted(rows))
}

async fn check_live(store: &Store, id: &str, states: &[State], random: &mut impl Rng) {
    let version = random.random_range(1..=states.len());
    let time = Timestamp::from_second(60 * version as i64 + random.random_range(0..2)).unwrap();
    for (as_of, version) in
        [(AsOf::Now, states.len()), (AsOf::Version(version as u64), version), (AsOf::Time(time), version)]
    {
        let view = store.live::<Tally>(id, as_of).await.unwrap().view();
        assert_eq!(view.as_ref().map(spelled), row(id, states[version - 1]), "{id} as of {as_of:?}");
    }
}

async fn every_mode_agrees(world: World) {
    let servers = servers(&world).await;
    let inline = Service::new("test").project::<Tally>("inline", counter_rows("inline_counters"));
    inline.register(&servers, &<_>::default()).await.unwrap();
    let store = servers.store.clone().with_inline::<Tally>("inline", counter_rows("inline_counters"));
    let memory = InMemory::project::<Tally>(&store);
    let mut running = Running::start(every_sink(), &super::support::servers(&world).await);

    let mut history = History::default();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        for _ in 0..random.random_range(20..40) {
            let id = format!("s{}", random.random_range(0..6 + 3 * seed));
            let events = Vec::from_iter((0..random.random_range(1..5)).map(|_| history.invent(&id, &mut random)));
            let priority = Lane::ALL[random.random_range(0..2)];
            store.append(&Append { priority, ..Append::to(format!("counter-{id}"), events) }).await.unwrap();
        }
        if seed == SEEDS / 2 {
            // With their checkpoints lost, the runners get every event again.
            running.stop().await;
            let rewind = "update foldline.lanes set position = coalesce(seated_at, 0); update foldline.offsets set next_offset = 0";
            sqlx::raw_sql(rewind).execute(&world.db).await.unwrap();
            running = Running::start(every_sink(), &super::support::servers(&world).await);
        }

        let expected = history.rows();
        assert_eq!(rows(&world, "inline_counters").await.unwrap(), expected, "inline");
        assert_eq!(
            sorted(memory.caught_up().await.unwrap().iter().map(|(_, view)| spelled(view))),
            expected,
            "in memory"
        );
        for (id, states) in &history.0 {
            check_live(&store, id, states, &mut random).await;
        }
        until_rows(&world, "counters", &expected).await;
        until_rows(&world, TOTALS, &history.totals()).await;
        until(&format!("Elasticsearch and Redis hold {expected:?}"), async || {
            let found = [documents(&world).await?, hashes(&world).await?];
            ensure!(found.iter().all(|rows| *rows == expected), "they hold {found:?}");
            Ok(())
        })
        .await;
    }
    let projections = store.control().status().await.unwrap().projections;
    assert!(projections.iter().all(|each| each.from_kafka == servers.kafka.is_some() && each.parked == 0));
    running.stop().await;
}

#[tokio::test]
async fn every_mode_and_sink_agrees_with_a_plain_fold_straight_from_postgres() {
    let mut world = World::new().await;
    world.settings.remove("KAFKA_BROKERS");
    every_mode_agrees(world).await;
}

#[tokio::test]
async fn every_mode_and_sink_agrees_with_a_plain_fold_through_kafka() {
    let world = World::new().await;
    world.foldline(&["migrate", "--store-only"]).await;
    let _relay = world.spawn("outbox-relay");
    every_mode_agrees(world).await;
}
