//! Rows that are written in the append's own transaction.

use foldline::testkit::counter::CounterEvent::{Added, Shown};
use foldline::testkit::counter::{Counter, TOTALS};
use foldline::{AppendError, Servers, Service, Store};
use futures_util::future::join_all;
use serde_json::json;

use super::support::{Running, append, appending, counter_tables, rows, until_rows, without_kafka};

fn service() -> Service {
    Service::new("test").project::<Counter>("counters", counter_tables())
}

async fn inline_store(servers: &Servers) -> Store {
    service().register(servers, &<_>::default()).await.unwrap();
    let store = servers.store.clone().with_inline::<Counter>("counters", counter_tables());
    append(&store, "counter-a", [Shown { label: "red".into() }]).await;
    store
}

#[tokio::test]
async fn the_rows_commit_and_roll_back_with_their_events() {
    let (world, servers) = without_kafka().await;
    let store = inline_store(&servers).await;
    let state = "(select count, (select count(*) from foldline.events) as events from counters)";
    for (commits, after) in [(false, "(0,1)"), (true, "(5,2)")] {
        let mut transaction = store.pool().begin().await.unwrap();
        store.append_in(&mut transaction, &appending("counter-a", [Added { amount: 5 }])).await.unwrap();
        let inside = sqlx::query_scalar::<_, i64>("select count from counters").fetch_one(&mut *transaction);
        assert_eq!(inside.await.unwrap(), 5);
        assert_eq!(rows(&world, state).await.unwrap(), ["(0,1)"]);
        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
        assert_eq!(rows(&world, state).await.unwrap(), [after]);
    }

    let refusal = store.append(&appending("counter-a", [json!({"Added": {"amount": "many"}})])).await;
    assert!(matches!(&refusal, Err(AppendError::Refused(why)) if why.contains("Added.amount")), "{refusal:?}");
    assert_eq!(rows(&world, state).await.unwrap(), ["(5,2)"]);
}

#[tokio::test]
async fn the_runner_keeps_the_sums_and_picks_up_appends_in_sql() {
    let (world, servers) = without_kafka().await;
    let store = inline_store(&servers).await;
    let _running = Running::start(service(), &super::support::servers(&world).await);
    until_rows(&world, TOTALS, &["(red,1,0)"]).await;

    let inline = join_all((0..20).map(|_| append(&store, "counter-a", [Added { amount: 1 }])));
    let plain =
        join_all((0..20).map(|_| world.append("counter-a", json!([{"type": "Added", "data": {"amount": 100}}]))));
    tokio::join!(inline, plain);
    world.append("counter-b", json!([{"type": "Shown", "data": {"label": "red"}}])).await;
    until_rows(&world, "counters", &["(a,red,2020)", "(b,red,0)"]).await;
    until_rows(&world, TOTALS, &["(red,2,2020)"]).await;
}
