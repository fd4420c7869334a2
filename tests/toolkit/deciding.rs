//! The decider's runner.

use foldline::testkit::counter::CounterEvent::{self, Added};
use foldline::{Command, DecideError, Decider};
use futures_util::future::join_all;
use harness::until;

use super::support::{append, appending, rows, without_kafka};

/// Takes from a counter, which must not fall below zero.
#[derive(Default)]
struct Stock(i64);

impl Decider for Stock {
    type Event = CounterEvent;
    type Command = i64;
    type Rejection = i64;

    fn decide(&self, wanted: &i64) -> Result<Vec<CounterEvent>, i64> {
        if *wanted <= self.0 { Ok(vec![Added { amount: -wanted }]) } else { Err(self.0) }
    }

    fn evolve(&mut self, event: CounterEvent) {
        if let Added { amount } = event {
            self.0 += amount;
        }
    }
}

#[tokio::test]
async fn racing_commands_each_decide_on_all_that_came_before() {
    let (_world, servers) = without_kafka().await;
    append(&servers.store, "counter-a", [Added { amount: 25 }]).await;
    let take = Command::new("a", 1);
    let five_times = async |_| {
        let mut versions = Vec::new();
        for _ in 0..5 {
            match servers.store.decide::<Stock>(&take).await {
                Ok(decided) => versions.push(decided.token.version),
                Err(refusal) => assert!(matches!(refusal, DecideError::Rejected(0)), "{refusal}"),
            }
        }
        versions
    };
    let mut versions = join_all((0..8).map(five_times)).await.concat();
    versions.sort_unstable();
    assert_eq!(versions, Vec::from_iter(2..=26));
}

#[tokio::test]
async fn a_command_that_loses_to_a_plain_append_is_decided_again() {
    let (world, servers) = without_kafka().await;
    let store = &servers.store;
    append(store, "counter-a", [Added { amount: 10 }]).await;
    let mut rival = store.pool().begin().await.unwrap();
    store.append_in(&mut rival, &appending("counter-a", [Added { amount: -7 }])).await.unwrap();

    let commit_first = async {
        let waiting =
            "(select 1 from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock')";
        until("the decider waits to append", async || !rows(&world, waiting).await.unwrap().is_empty()).await;
        rival.commit().await.unwrap();
    };
    let take = Command::new("a", 5);
    let (outcome, ()) = tokio::join!(store.decide::<Stock>(&take), commit_first);
    assert!(matches!(outcome, Err(DecideError::Rejected(3))), "{outcome:?}");
}

#[tokio::test]
async fn an_idempotency_key_repeats_its_command_and_no_other() {
    let (_world, servers) = without_kafka().await;
    append(&servers.store, "counter-a", [Added { amount: 10 }]).await;
    let take = async |wanted| {
        servers.store.decide::<Stock>(&Command { idempotency_key: Some("k".into()), ..Command::new("a", wanted) }).await
    };
    let first = take(7).await.unwrap();
    // Only 3 are left, so this would be rejected if it were taken for a new command.
    assert_eq!(take(7).await.unwrap().token, first.token);
    for other in [2, 11] {
        assert!(take(other).await.is_err_and(|error| error.is_reused_key()));
    }
    assert_eq!(servers.store.read_stream("counter-a").await.unwrap().len(), 2);
}
