//! Trouble in the store that is no outage.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn commands_that_queue_behind_an_open_append_leave_the_pool_to_other_orders() {
    let world = postgres_only().await;
    let api = Api::of(world.launch("order-api").env("DATABASE_POOL_SIZE", "2").spawn()).await;
    api.post("/orders", json!({ "orderId": "held" })).await.ok();
    let mut open = world.db.begin().await.unwrap();
    sqlx::query(r#"select foldline.append('order-held', 1, '[{"type":"Noted"}]')"#).execute(&mut *open).await.unwrap();

    let blocked =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    let count = async || sqlx::query_scalar::<_, i64>(blocked).fetch_one(&world.db).await.unwrap();
    let others = async {
        until("a command waits for the open append", async || count().await > 0).await;
        api.sell("free").await;
        assert!(count().await <= 1, "each waiting command holds a connection");
        open.rollback().await.unwrap();
    };
    tokio::join!(join_all((0..8).map(|_| api.post("/orders/held/items", mugs()))), others);
}

#[tokio::test]
async fn a_token_proves_nothing_outside_postgres_once_the_store_is_known_to_be_rolled_back() {
    let world = world_without(&["KAFKA_BROKERS"]).await;
    let (api, _projectors) = (Api::start(&world).await, projectors(&world));
    let token = api.sell("1").await;
    let paths =
        ["/orders/1?from=cache&", "/orders/1?from=search&", "/orders?"].map(|path| format!("{path}after={token}"));
    for path in &paths {
        api.read(path).await;
    }

    // What a projector does when a sink shows it an event that the store lacks.
    sqlx::query("update foldline.store set rolled_back = true").execute(&world.db).await.unwrap();
    for path in &paths {
        let refused = async || Some(api.get(path).await).filter(|reply| reply.status == 503);
        until("the token is no longer trusted", refused).await.refused(503, "rolled back");
    }
    world.foldline(&["rebuild", "--all"]).await;
    for path in &paths {
        api.read(path).await;
    }
}
