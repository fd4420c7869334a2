use futures_util::future::join_all;
use harness::{Proxy, until};

use super::{Api, WAIT_MS, projectors, world_without};

/// Each query on the order `1`, with the one server that it needs.
const QUERIES: [(&str, &str); 8] = [
    ("/orders/1?from=live", "DATABASE_URL"),
    ("/orders/1?from=postgres", "DATABASE_URL"),
    ("/customers/ada/stats?", "DATABASE_URL"),
    ("/reports/daily-sales?", "DATABASE_URL"),
    ("/inventory/mug?", "DATABASE_URL"),
    ("/orders/1?from=search", "ELASTICSEARCH_URL"),
    ("/orders?", "ELASTICSEARCH_URL"),
    ("/orders/1?from=cache", "REDIS_URL"),
];

#[tokio::test]
async fn a_store_that_is_down_or_silent_fails_only_the_queries_that_need_it() {
    let world = world_without(&["KAFKA_BROKERS"]).await;
    let _projectors = projectors(&world);
    let outage = async |server: &str, token: &str| {
        let proxy = Proxy::to(&world.settings[server]).await;
        let api = Api::of(world.launch("order-api").env(server, proxy.url()).env(WAIT_MS, "60000").spawn()).await;
        let check = async |(query, needs): (&str, &str), after: String, down: bool| {
            let path = format!("{query}{after}");
            if down && needs == server {
                // Naming no field shows that the outage ended the request, long before the wait could.
                assert!(api.get(&path).await.refused(503, "")["field"].is_null(), "{path}");
            } else {
                api.read(&path).await;
            }
        };
        for fault in [None, Some(Proxy::cut as fn(&Proxy)), None, Some(Proxy::black_hole), None] {
            fault.unwrap_or(Proxy::restore)(&proxy);
            for after in [format!("&after={token}"), String::new()] {
                join_all(QUERIES.map(|query| check(query, after.clone(), fault.is_some()))).await;
            }
        }
    };
    let token = Api::start(&world).await.sell("1").await;
    join_all(["DATABASE_URL", "ELASTICSEARCH_URL", "REDIS_URL"].map(|server| outage(server, &token))).await;
}

#[tokio::test]
async fn a_model_that_is_behind_wiped_or_refilling_gives_a_503_and_never_a_stale_answer() {
    let world = world_without(&["KAFKA_BROKERS"]).await;
    let api = Api::of(world.launch("order-api").env(WAIT_MS, "200").spawn()).await;
    let token = api.sell("1").await;
    let paths = QUERIES.map(|(query, _)| format!("{query}&after={token}"));
    let (current, asynchronous) = paths.split_at(2);
    let behind = async |path: &String| drop(api.get(path).await.refused(503, "does not reflect order-1@3"));
    let catch_up = async || {
        let mut projectors = projectors(&world);
        let answers = join_all(paths.iter().map(|path| api.read(path))).await;
        let whole = sqlx::query_scalar::<_, bool>;
        let whole = || whole("select bool_and(fill_after is null) from foldline.generations").fetch_one(&world.db);
        until("no fill is owed", async || whole().await.unwrap()).await;
        join_all(projectors.iter_mut().map(|projector| projector.terminate())).await;
        answers
    };

    join_all(current.iter().map(|path| api.read(path))).await;
    join_all(asynchronous.iter().map(behind)).await;
    api.get("/orders/1?after=order-1@4").await.refused(503, "order-1@4");
    let answers = catch_up().await;

    // Orders and stock both feed inventory, so it alone is partial while stock is refilled.
    let lose = "select foldline.record_loss(number) from foldline.generations where projection = $1";
    sqlx::query(lose).bind("stock").execute(&world.db).await.unwrap();
    behind(&paths[4]).await;
    api.read(&paths[2]).await;
    sqlx::query(lose).bind("stats").execute(&world.db).await.unwrap();
    join_all(paths[2..5].iter().map(behind)).await;
    api.read(&paths[1]).await;

    let mut redis = world.redis().await.unwrap();
    let keys: Vec<String> =
        redis::cmd("KEYS").arg(format!("{}:*", world.namespace)).query_async(&mut redis).await.unwrap();
    redis::cmd("DEL").arg(keys).exec_async(&mut redis).await.unwrap();
    behind(&paths[7]).await;
    assert_eq!(catch_up().await, answers);
}
