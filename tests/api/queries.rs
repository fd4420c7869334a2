use futures_util::future::join_all;
use harness::{Model, World};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, mugs, projectors, send, world_without};

const SEARCH_ONLY: [&str; 2] = ["KAFKA_BROKERS", "REDIS_URL"];

fn ids(page: &Value) -> Vec<&str> {
    page["orders"].as_array().unwrap().iter().map(|order| order["id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn every_source_and_report_gives_the_same_exact_money() {
    let world = world_without(&["KAFKA_BROKERS"]).await;
    let (api, _projectors) = (Api::start(&world).await, projectors(&world));
    api.post("/orders", json!({ "orderId": "1", "customerId": "007", "currency": "EUR" })).await.ok();
    let line = r#"{"productId":"gem","quantity":2000000000,"unitPrice":99999999999999.9999}"#;
    send(api.request(Method::POST, "/orders/1/items").body(line)).await.ok();
    api.post("/orders/1/items", mugs()).await.ok();
    api.post("/orders/1/confirm", json!({})).await.ok();
    world.append("product-mug", json!([{ "type": "StockAdjusted", "data": { "quantity": 9 } }])).await;
    let (total, after) = ("199999999999999999800002.50", "after=order-1@4");

    let mut order = api.read(&format!("/orders/1?{after}")).await;
    assert_eq!((&order["total"], &order["items"][0]["unitPrice"]), (&json!(total), &json!("99999999999999.9999")));
    assert_eq!(api.read(&format!("/orders/1?from=search&{after}")).await, order);
    assert_eq!(api.read(&format!("/orders?{after}")).await, json!({ "orders": [order], "nextCursor": null }));
    order.as_object_mut().unwrap().remove("items");
    for source in ["postgres", "cache"] {
        assert_eq!(api.read(&format!("/orders/1?from={source}&{after}")).await, order, "{source}");
    }
    for source in ["live", "postgres", "search", "cache"] {
        api.get(&format!("/orders/2?from={source}")).await.refused(404, "no such order");
    }

    let spending = json!({ "currency": "EUR", "orderCount": 1, "cancelledCount": 0, "totalSpent": total });
    let stats = api.read(&format!("/customers/007/stats?{after}")).await;
    assert_eq!(stats, json!({ "customerId": "007", "currencies": [spending] }));
    let day = &order["updatedAt"].as_str().unwrap()[..10];
    let sales = json!({ "day": day, "currency": "EUR", "orderCount": 1, "units": 2_000_000_002, "revenue": total });
    assert_eq!(api.read(&format!("/reports/daily-sales?from={day}&to={day}")).await, json!({ "days": [sales] }));
    assert_eq!(api.read("/reports/daily-sales?to=2001-01-01").await, json!({ "days": [] }));
    assert_eq!(
        api.read("/inventory/mug?after=product-mug@1").await,
        json!({ "productId": "mug", "stocked": 9, "reserved": 2, "shipped": 0, "available": 7 })
    );
}

#[tokio::test]
async fn a_search_filters_and_sorts_and_takes_text_as_text() {
    let world = world_without(&SEARCH_ONLY).await;
    let (api, _projector) = (Api::start(&world).await, world.spawn("search-projector"));
    for (id, customer, name, price) in [(1, "ada", "Red mug", 30), (2, "bob", "Red teapot", 10), (3, "ada", "Tray", 20)]
    {
        let at = format!("2020-01-0{id}T00:00:00Z");
        let item = json!({ "productId": format!("p{id}"), "name": name, "quantity": 1, "unitPrice": price });
        let events = json!([
            { "type": "OrderCreated", "occurredAt": at, "data": { "customerId": customer } },
            { "type": "OrderItemAdded", "occurredAt": at, "data": item },
        ]);
        world.append(&format!("order-{id}"), events).await;
        api.read(&format!("/orders?after=order-{id}@2")).await;
    }
    api.post("/orders/2/confirm", json!({})).await.ok();

    for (query, expected) in [
        ("", "3 2 1"),
        ("q=RED", "2 1"),
        ("q=mug red", "1"),
        ("q=mug OR tray", ""),
        ("q=*", ""),
        ("q=\"(tray", "3"),
        ("status=confirmed", "2"),
        ("customerId=ada&sort=createdAt", "1 3"),
        ("productId=p3", "3"),
        ("currency=EUR", ""),
        ("createdFrom=2020-01-02T00:00:00Z&createdBefore=2020-01-03T00:00:00Z", "2"),
        ("minTotal=10&maxTotal=20&sort=total", "2 3"),
        ("sort=-total", "1 3 2"),
        ("sort=-updatedAt", "2 3 1"),
    ] {
        assert_eq!(ids(&api.read(&format!("/orders?after=order-2@3&{query}")).await).join(" "), expected, "{query}");
    }
}

/// Changes one setting of the search index.
async fn set_index(world: &World, settings: Value) {
    send(world.elasticsearch(Method::PUT, &format!("/{}-orders/_settings", world.namespace)).json(&settings))
        .await
        .ok();
}

#[tokio::test]
async fn a_cursor_pages_past_the_result_window_through_ties_and_gives_each_order_once() {
    let world = world_without(&SEARCH_ONLY).await;
    let fill = "select foldline.append('order-' || n, 0,
                  '[{\"type\":\"OrderCreated\",\"occurredAt\":\"2020-01-01T00:00:00Z\",\"data\":{}}]')
                from generate_series(1, 120) n";
    sqlx::query(fill).execute(&world.db).await.unwrap();
    let (api, _projector) = (Api::start(&world).await, world.spawn("search-projector"));
    world.converges(&[Model::Search]).await;
    set_index(&world, json!({ "max_result_window": 50 })).await;

    for sort in ["-createdAt", "total"] {
        let query = format!("/orders?limit=30&after=order-120@1&sort={sort}");
        let (mut page, mut seen) = (api.read(&query).await, Vec::<u32>::new());
        let first = page["nextCursor"].as_str().unwrap();
        api.get(&format!("/orders?sort=updatedAt&cursor={first}")).await.refused(400, "another sort");
        loop {
            assert_eq!(ids(&page).len(), 30);
            seen.extend(ids(&page).iter().map(|id| id.parse::<u32>().unwrap()));
            let Some(cursor) = page["nextCursor"].as_str() else { break };
            page = api.read(&format!("{query}&cursor={cursor}")).await;
        }
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(1..=120), "{sort}");
    }
}

#[tokio::test]
async fn a_search_finds_a_write_despite_a_long_refresh_interval_and_waiters_share_refreshes() {
    const WRITES: u64 = 40;
    let world = world_without(&SEARCH_ONLY).await;
    // Longer than any wait here, so that only the API's own refresh can end one.
    set_index(&world, json!({ "refresh_interval": "1h" })).await;
    let (api, _projector) = (Api::start(&world).await, world.spawn("search-projector"));
    let refreshes = async || {
        let stats = send(world.elasticsearch(Method::GET, &format!("/{}-orders/_stats/refresh", world.namespace)));
        stats.await.ok()["_all"]["primaries"]["refresh"]["external_total"].as_u64().unwrap()
    };

    let before = refreshes().await;
    for id in 0..WRITES {
        api.post("/orders", json!({ "orderId": id.to_string(), "customerId": format!("c{id}") })).await.ok();
        api.read(&format!("/orders/{id}?from=search&after=order-{id}@1")).await;
    }
    let search = async |id| api.read(&format!("/orders?customerId=c{id}&after=order-{id}@1")).await;
    for (id, page) in join_all((0..WRITES).map(search)).await.iter().enumerate() {
        assert_eq!(ids(page), [id.to_string()]);
    }
    let spent = refreshes().await - before;
    assert!((1..WRITES / 4).contains(&spent), "{spent} refreshes for {WRITES} writes");
}
