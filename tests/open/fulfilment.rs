use harness::{Process, Signal, World, until};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use super::{confirmed_order, follows_topics, json_of};

const ORDERS: i64 = 40;
const TEAMS: [&str; 4] = ["billing", "warehouse", "notification", "audit-log"];

fn start_teams(world: &World) -> [Process; 4] {
    TEAMS.map(|team| world.launch("fulfilment").args([team]).spawn())
}

async fn count(world: &World, rows: &str) -> i64 {
    sqlx::query_scalar(AssertSqlSafe(format!("select count(*) from {rows}"))).fetch_one(&world.db).await.unwrap()
}

/// What `foldline trace` says that each team has made of an order's confirmation.
async fn confirmation(world: &World, order: &str) -> [Value; 4] {
    let trace = json_of(world, &["trace", order]).await;
    TEAMS.map(|team| trace[2]["consumers"][team.replace('-', "_")].clone())
}

#[tokio::test]
async fn after_kill_9_of_every_process_each_order_is_billed_once_and_trace_tells_what_is_owed() {
    let world = super::unmigrated_world().await;
    world.foldline(&["migrate", "--store-only"]).await;
    let (mut relay, mut teams) = (world.spawn("outbox-relay"), start_teams(&world));
    for (process, team) in teams.iter_mut().zip(TEAMS) {
        follows_topics(process, &team.replace('-', "_"), &["high"]).await;
    }

    // Billing gets as far as charging, and cannot note that it has. The warehouse cannot begin.
    let hold = "create function hold() returns trigger language plpgsql as
                  $$ begin perform pg_advisory_xact_lock_shared(1); return new; end $$;
                create trigger hold before insert on foldline.handled for each row
                  when (new.reaction = 'billing' and new.version = 3) execute function hold();
                create trigger hold before insert on fulfilment.pick_lists for each row execute function hold()";
    sqlx::raw_sql(hold).execute(&world.db).await.unwrap();
    let mut gate = world.db.begin().await.unwrap();
    sqlx::query("select pg_advisory_xact_lock(1)").execute(&mut *gate).await.unwrap();
    for order in 0..ORDERS {
        // The first, and every fourth, is too dear and is declined.
        world.append(&format!("order-{order}"), confirmed_order(if order % 4 == 0 { "600" } else { "2.50" })).await;
    }
    let declined = "select order_id from fulfilment.payments p where status = 'declined' and exists
                      (select from foldline.events where stream = 'order-' || p.order_id and version = 4)";
    let order: String =
        until("a payment is declined", async || sqlx::query_scalar(declined).fetch_optional(&world.db).await.unwrap())
            .await;
    let (order, owed) = (format!("order-{order}"), ["owed", "owed", "applied", "applied"].map(Value::from));
    until("the other teams are done with it", async || confirmation(&world, &order).await == owed).await;

    for process in teams.iter_mut().chain([&mut relay]) {
        process.signal(Signal::KILL);
        process.exited().await;
    }
    // Postgres does not notice that a waiting statement's client is dead.
    let end_waiters = "select pg_terminate_backend(pid, 60000) from pg_stat_activity
                       where datname = current_database() and wait_event = 'advisory'";
    sqlx::query(end_waiters).execute(&world.db).await.unwrap();
    assert_eq!(confirmation(&world, &order).await, owed);
    assert!(count(&world, "fulfilment.payments").await < ORDERS, "billing was killed mid-run");
    gate.rollback().await.unwrap();

    let _restarted = (world.spawn("outbox-relay"), start_teams(&world));
    // The second wait covers the cancellations that billing appends during the first.
    world.foldline(&["wait"]).await;
    world.foldline(&["wait"]).await;
    assert_eq!(confirmation(&world, &order).await, [(); 4].map(|()| json!("applied")));
    assert!(count(&world, "fulfilment.payments where requests > 1").await > 0, "some charge was asked for twice");
    for (rows, expected) in [
        ("fulfilment.payments", ORDERS),
        ("(select distinct order_id from fulfilment.payments) billed", ORDERS),
        ("fulfilment.payments where status = 'charged' and amount = 5", ORDERS * 3 / 4),
        ("foldline.events where type = 'OrderCancelled'", ORDERS / 4),
        ("fulfilment.pick_lists where withdrawn = (order_id::int % 4 = 0)", ORDERS),
        ("fulfilment.messages", ORDERS + ORDERS / 4),
        ("fulfilment.audit_log", 3 * ORDERS + ORDERS / 4),
    ] {
        assert_eq!(count(&world, rows).await, expected, "{rows}");
    }
}
