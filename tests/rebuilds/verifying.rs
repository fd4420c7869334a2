//! Rows that were spoiled by hand.

use harness::{Model, World};
use reqwest::Method;
use serde_json::{Value, json};

use super::support::{execute, selling, shop};
use crate::rig::serving_schema;

async fn spoil_postgres(world: &World) {
    let schema = serving_schema(world, "stats").await;
    for edit in [
        &format!("update {schema}.orders_view set status = 'shipped' where id = 'a'"),
        &format!("delete from {schema}.orders_view where id = 'b'"),
        &format!("insert into {schema}.orders_view values ('ghost', null, 'draft', 0, 0, 'EUR', now(), now(), 1)"),
        &format!("update {schema}.daily_sales_report set revenue = revenue + 0.0001"),
        &format!("insert into {schema}.customer_stats values ('nobody', 'EUR', 1, 0, 5)"),
        &format!("delete from {schema}.customer_stats where customer_id = 'quiet'"),
    ] {
        execute(world, edit).await;
    }
}

async fn spoil_elasticsearch(world: &World) {
    let call = |method, path: &str| world.elasticsearch(method, &format!("/{}-orders/{path}?refresh", world.namespace));
    for request in [
        call(Method::POST, "_update/b").json(&json!({"doc": {"currency": "USD"}})),
        call(Method::DELETE, "_doc/c"),
        call(Method::PUT, "_doc/phantom").json(&json!({"id": "phantom"})),
    ] {
        request.send().await.unwrap().error_for_status().unwrap();
    }
}

async fn spoil_redis(world: &World) {
    let key = |name| format!("{}:{name}", world.namespace);
    let mut edits = redis::pipe();
    edits.hset(key("order:c"), "itemCount", 7).del(key("order:d"));
    edits.srem(key("customer:c:orders"), "a").sadd(key("customer:c:orders"), "stranger");
    edits.exec_async(&mut world.redis().await.unwrap()).await.unwrap();
}

/// Whether the command succeeded, and each difference that it found with the fields that differ.
async fn verify(world: &World, flags: &[&str]) -> (bool, Vec<String>) {
    let output = world.launch("foldline").args(["verify", "--json"]).args(flags).output().await;
    let findings: Value = serde_json::from_str(&output.stdout.replace(&world.namespace, "")).expect(&output.stderr);
    let mut lines = Vec::new();
    for (name, findings) in findings.as_object().unwrap() {
        for difference in findings["found"]["differences"].as_array().unwrap() {
            let fields = difference["fields"].as_array().unwrap().iter().map(|field| &field["path"]);
            let words = [&difference["kind"], &difference["row"]].into_iter().chain(fields);
            lines.push(format!("{name}: {}", Vec::from_iter(words.filter_map(Value::as_str)).join(" ")));
        }
    }
    lines.sort();
    (output.status.success(), lines)
}

#[tokio::test]
async fn verify_names_exactly_the_spoiled_rows_under_writes_and_repair_mends_them() {
    let world = World::new().await;
    let _run = shop(&world).await;
    let cancelled =
        json!([{"type": "OrderCreated", "data": {"customerId": "quiet"}}, {"type": "OrderCancelled", "data": {}}]);
    world.append("order-e", cancelled).await;
    world.foldline(&["wait"]).await;
    let spoiled = [
        "cache: extra :customer:c:orders member stranger",
        "cache: missing :customer:c:orders member a",
        "cache: missing order-d",
        "cache: wrong order-c itemCount",
        "search: extra order-phantom",
        "search: missing order-c",
        "search: wrong order-b currency",
        "stats: extra customer_stats nobody EUR",
        "stats: extra order-ghost",
        "stats: missing customer_stats quiet XXX",
        "stats: missing order-b",
        "stats: wrong daily_sales_report 2020-01-01 EUR revenue",
        "stats: wrong order-a status",
    ];
    let spoiled = Vec::from(spoiled.map(String::from));
    let operate = async {
        assert_eq!(verify(&world, &[]).await, (true, vec![]));
        tokio::join!(spoil_postgres(&world), spoil_elasticsearch(&world), spoil_redis(&world));
        assert_eq!(verify(&world, &[]).await, (false, spoiled.clone()));
        assert_eq!(verify(&world, &["--repair"]).await, (true, spoiled));
        assert_eq!(verify(&world, &[]).await, (true, vec![]));
    };
    selling(&world, operate).await;
    world.converges(Model::ALL).await;
}
