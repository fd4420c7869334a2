//! Many clients at once, each of which writes and then reads. Only it changes its sums, so it knows every answer.

use std::cell::Cell;

use futures_util::future::join_all;
use harness::{DEADLINE, Signal, until, until_within};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, projectors, send, world_without};

const CLIENTS: u64 = 20;
/// Create, add an item, confirm and ship.
const STEPS: u64 = 4;
const QUERIES: u64 = 8;

#[derive(Default)]
struct Tally {
    pairs: Cell<u64>,
    retried: Cell<u64>,
}

/// One client's order, just after the command that brought it to `version`.
#[derive(Clone, Copy)]
struct Moment {
    client: u64,
    order: u64,
    version: u64,
}

impl Moment {
    fn id(self) -> String {
        format!("{}-{}", self.client, self.order)
    }

    fn currency(self) -> String {
        format!("XA{}", char::from(b'A' + self.client as u8))
    }

    fn command(self) -> (String, Value) {
        let (id, client) = (self.id(), self.client.to_string());
        match self.version {
            1 => ("/orders".into(), json!({ "orderId": id, "customerId": client, "currency": self.currency() })),
            2 => (format!("/orders/{id}/items"), json!({ "productId": client, "quantity": 1, "unitPrice": 1 })),
            3 => (format!("/orders/{id}/confirm"), json!({})),
            _ => (format!("/orders/{id}/ship"), json!({})),
        }
    }

    /// Over eight orders, each query follows each command. It gives the path, and a number's name and right value.
    fn query(self) -> (String, &'static str, u64) {
        let Self { client, order, version } = self;
        let (sold, shipped) = (order + u64::from(version >= 3), order + u64::from(version == 4));
        match (client + order + version) % QUERIES {
            source @ 0..4 => {
                let source = ["live", "postgres", "search", "cache"][source as usize];
                (format!("/orders/{}?from={source}", self.id()), "version", version)
            }
            4 => (format!("/orders?customerId={client}&limit=1"), "version", version),
            5 => (format!("/customers/{client}/stats?"), "orderCount", sold),
            6 => (format!("/reports/daily-sales?currency={}", self.currency()), "orderCount", sold),
            _ if version == 4 => (format!("/inventory/{client}?"), "shipped", shipped),
            _ => (format!("/inventory/{client}?"), "reserved", sold - shipped),
        }
    }
}

/// The sum of every member of this name, since sales may span midnight.
fn sum_of(name: &str, json: &Value) -> u64 {
    match json {
        Value::Array(items) => items.iter().map(|item| sum_of(name, item)).sum(),
        Value::Object(members) => json[name].as_u64().unwrap_or(members.values().map(|each| sum_of(name, each)).sum()),
        _ => 0,
    }
}

async fn write_then_read(api: &Api, moment: Moment, tally: &Tally) {
    if moment.version == 1 && moment.order > 0 {
        // A token speaks for its own stream. The client's last order may be in a partition that is further behind.
        let last = Moment { order: moment.order - 1, ..moment };
        api.read(&format!("/customers/{}/stats?after=order-{}@{STEPS}", last.client, last.id())).await;
    }
    let (path, body) = moment.command();
    let command = || api.request(Method::POST, &path).header("Idempotency-Key", moment.version).json(&body);
    let written = until("a command is taken", async || Some(send(command()).await).filter(|r| r.status != 503)).await;
    let (query, name, expected) = moment.query();
    let query = format!("{query}&after={}", written.ok()["writeToken"].as_str().unwrap());
    let answer = match api.get(&query).await {
        reply if reply.status == 503 => {
            eprintln!("{query}: {}", reply.body["detail"]);
            tally.retried.update(|count| count + 1);
            api.read(&query).await
        }
        reply => reply.ok(),
    };
    assert_eq!(sum_of(name, &answer), expected, "{query} is stale: {answer}");
    tally.pairs.update(|count| count + 1);
}

/// Runs the pairs through Kafka, killing the projectors in turn at even intervals. Gives how many needed a retry.
async fn run(pairs: u64, kills: u64) -> u64 {
    let world = world_without(&[]).await;
    let (api, _relay, mut running) = (Api::start(&world).await, world.spawn("outbox-relay"), projectors(&world));
    api.sell("first").await;
    world.foldline(&["wait", "--timeout", "150"]).await;

    let tally = Tally::default();
    let client = async |client| {
        for pair in 0..pairs / CLIENTS {
            write_then_read(&api, Moment { client, order: pair / STEPS, version: pair % STEPS + 1 }, &tally).await;
        }
    };
    let killer = async {
        for kill in 0..kills {
            let due = (kill + 1) * pairs / (kills + 2);
            until_within(DEADLINE * 10, "the next kill is due", async || tally.pairs.get() >= due).await;
            let place = kill as usize % running.len();
            running[place].signal(Signal::KILL);
            running[place].exited().await;
            running[place] = world.spawn(super::PROJECTORS[place]);
            assert!(tally.pairs.get() < pairs, "the clients ended before the kill");
        }
    };
    tokio::join!(join_all((0..CLIENTS).map(client)), killer);
    assert_eq!(tally.pairs.get(), pairs);
    eprintln!("{pairs} pairs, {kills} kills: {} needed a retry", tally.retried.get());
    tally.retried.get()
}

#[tokio::test]
async fn no_read_is_stale_while_projectors_are_killed() {
    run(CLIENTS * STEPS * QUERIES, 3).await;
}

mod chaos {
    #[tokio::test]
    #[ignore = "takes minutes"]
    async fn none_of_ten_thousand_reads_is_stale_while_projectors_are_killed() {
        super::run(10_000, 6).await;
    }

    #[tokio::test]
    #[ignore = "takes minutes"]
    async fn with_nothing_killed_at_most_one_read_in_a_thousand_needs_a_retry() {
        let retried = super::run(10_000, 0).await;
        assert!(retried <= 10, "{retried} of 10,000");
    }
}
