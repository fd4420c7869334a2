use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, mugs, postgres_only, send};

#[tokio::test]
async fn commands_follow_the_rules_and_show_in_postgres_with_no_projector() {
    let world = postgres_only().await;
    let api = Api::start(&world).await;
    let body = |action: &str| if action == "items" { mugs() } else { json!({}) };
    let act = async |action: &str| api.post(&format!("/orders/a%2Fb/{action}"), body(action)).await;
    let remove = async || send(api.request(Method::DELETE, "/orders/a%2Fb/items/mug")).await;

    act("confirm").await.refused(404, "no such order");
    let created = api.post("/orders", json!({ "orderId": "a/b" })).await;
    assert_eq!((created.status, created.headers["etag"].to_str().unwrap()), (201, "\"1\""));
    assert_eq!(created.body, json!({ "orderId": "a/b", "version": 1, "writeToken": "order-a/b@1" }));
    api.post("/orders", json!({ "orderId": "a/b" })).await.refused(409, "exists already");
    act("confirm").await.refused(409, "no items");
    remove().await.refused(404, "no line");
    act("items").await.ok();
    act("items").await.ok();
    remove().await.ok();
    act("ship").await.refused(409, "a draft order cannot be shipped");
    act("confirm").await.ok();
    act("items").await.refused(409, "a confirmed order cannot be changed");
    act("ship").await.ok();
    act("cancel").await.refused(409, "a shipped order cannot be cancelled");

    let row = api.get("/orders/a%2Fb?from=postgres").await;
    assert_eq!(row.headers["etag"], "\"6\"");
    assert_eq!((&row.body["status"], &row.body["total"]), (&json!("shipped"), &json!("2.50")));
}

#[tokio::test]
async fn of_commands_that_expect_the_same_version_only_one_is_stored() {
    let world = postgres_only().await;
    let api = Api::start(&world).await;
    let etag = api.post("/orders", json!({ "orderId": "1" })).await.headers["etag"].clone();
    let add = |_| send(api.request(Method::POST, "/orders/1/items").header("If-Match", &etag).json(&mugs()));

    let (stored, refused): (Vec<_>, Vec<_>) =
        join_all((0..4).map(add)).await.into_iter().partition(|r| r.status == 200);
    assert_eq!(stored.len(), 1);
    for reply in refused {
        reply.refused(412, "If-Match: the order is at version 2");
    }
}

#[tokio::test]
async fn a_retry_gets_the_first_answer_and_a_reused_key_is_refused() {
    let world = postgres_only().await;
    let api = Api::start(&world).await;
    let keyed = |path: &str, key: &str, body: Value| {
        send(api.request(Method::POST, path).header("Idempotency-Key", key).json(&body))
    };

    let (first, retry) = tokio::join!(keyed("/orders", "k1", json!({})), keyed("/orders", "k1", json!({})));
    let order = first.ok();
    assert_eq!(order, retry.ok());
    keyed("/orders", "k1", json!({ "currency": "EUR" })).await.refused(422, "Idempotency-Key");

    let path = format!("/orders/{}", order["orderId"].as_str().unwrap());
    let (items, confirm) = (format!("{path}/items"), format!("{path}/confirm"));
    let added = keyed(&items, "k2", mugs()).await.ok();
    keyed(&confirm, "k2", json!({})).await.refused(422, "another request");
    keyed(&confirm, "k3", json!({})).await.ok();
    assert_eq!(keyed(&items, "k2", mugs()).await.ok(), added);
    assert_eq!(api.get(&path).await.ok()["version"], 3);
}

#[tokio::test]
async fn only_a_valid_traceparent_is_stored_with_the_event() {
    let world = postgres_only().await;
    let api = Api::start(&world).await;
    let valid = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    for (id, given) in [("1", valid.clone()), ("2", valid.replace("ab", "00")), ("3", "nonsense".into())] {
        send(api.request(Method::POST, "/orders").header("traceparent", given).json(&json!({ "orderId": id })))
            .await
            .ok();
    }
    let stored = sqlx::query_scalar("select metadata::json ->> 'traceparent' from foldline.events order by stream");
    let stored: Vec<Option<String>> = stored.fetch_all(&world.db).await.unwrap();
    assert_eq!(stored, [Some(valid), None, None]);
}

#[tokio::test]
async fn bad_input_is_refused_with_its_field_and_cause() {
    let world = postgres_only().await;
    let api = Api::start(&world).await;
    let item = |field: &str, value: Value| {
        let mut item = mugs();
        item[field] = value;
        item
    };
    for (path, body, field, cause) in [
        ("/orders", json!([]), "body", "JSON object"),
        ("/orders", json!({ "customer": "ada" }), "customer", "unknown field"),
        ("/orders", json!({ "currency": "eur" }), "currency", "three capital letters"),
        ("/orders", json!({ "customerId": "a\0" }), "customerId", "U+0000"),
        ("/orders", json!({ "orderId": "x".repeat(195) }), "orderId", "195 bytes, and the limit is 194"),
        ("/orders/1/items", json!({}), "productId", "missing"),
        ("/orders/1/items", item("quantity", json!(0)), "quantity", "above zero"),
        ("/orders/1/items", item("unitPrice", json!("0.00001")), "unitPrice", "4 digits"),
        ("/orders/%00/ship", json!({}), "id", "U+0000"),
    ] {
        assert_eq!(api.post(path, body).await.refused(400, cause)["field"], field);
    }
    for (path, field, cause) in [
        ("/orders/1?from=disk", "from", "unknown variant"),
        ("/orders/1?after=order-1", "after", "no @"),
        ("/orders/1?after=orders-1@1", "after", "an order or a product"),
        ("/orders/1?afetr=order-1@1", "afetr", "unknown field"),
        ("/orders?limit=501", "limit", "from 1 to 500"),
        ("/orders?cursor=abc", "cursor", "nextCursor"),
        ("/orders?minTotal=1,5", "minTotal", "comma"),
        ("/reports/daily-sales?to=0000-01-01", "to", "year 1"),
    ] {
        assert_eq!(api.get(path).await.refused(400, cause)["field"], field);
    }
    api.post("/orders", json!({ "customerId": "x".repeat(65_536) })).await.refused(413, "65536 bytes");
    api.get("/orders/1/ship").await.refused(405, "Allow");
    api.get("/nothing").await.refused(404, "no such call");
    api.get("/orders/1?from=cache").await.refused(501, "REDIS_URL");
}

#[tokio::test]
async fn a_body_that_the_store_would_refuse_is_a_400() {
    let world = postgres_only().await;
    let api = Api::start(&world).await;
    api.post("/orders", json!({ "orderId": "1" })).await.ok();
    let deep = "[".repeat(10_000);
    for member in [r#""quantity":2"#, r#""name":"\u0000""#, r#""name":"\ud800""#, r#""name":1e131072"#, r#""name":"#] {
        for price in ["1", "1e131072", r#""1\u0000""#, &deep] {
            let body = format!(r#"{{"productId":"mug","quantity":1,"unitPrice":{price},{member}}}"#);
            send(api.request(Method::POST, "/orders/1/items").body(body)).await.refused(400, "");
        }
    }
    api.post("/orders", json!({ "currency": "EU\0" })).await.refused(400, "currency");
    for command in ["confirm", "ship", "cancel"] {
        let dated = json!({ "confirmedAt": "2020-01-01T00:00:00Z" });
        api.post(&format!("/orders/1/{command}"), dated).await.refused(400, "confirmedAt");
    }
    assert_eq!(api.get("/orders/1").await.ok()["version"], 1);
}
