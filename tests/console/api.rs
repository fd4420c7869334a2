use harness::{Model, READ_TOKEN, TOKEN, until};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Console, answer, unreadable_order, world_with};

#[tokio::test]
async fn only_the_full_token_changes_anything_and_never_from_another_site() {
    let world = world_with(&[]).await;
    let console = Console::start(&world).await;
    for path in ["/", "/page/main.js", "/api/status", "/api/parked", "/api/trace?stream=order-1", "/subjects"] {
        for request in [console.request(Method::GET, path), console.request(Method::GET, path).bearer_auth("wrong")] {
            let response = request.send().await.unwrap();
            assert_eq!(response.status(), StatusCode::UNAUTHORIZED, "{path}");
            assert!(response.headers()["www-authenticate"].to_str().unwrap().starts_with("Basic "));
        }
        let response = console.request(Method::GET, path).basic_auth("", Some(READ_TOKEN)).send().await.unwrap();
        assert_eq!(response.status(), StatusCode::OK, "{path}");
        assert!(response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    }

    let pause = json!({"operation": "pause"});
    for (method, path, body) in [
        (Method::POST, "/api/projections/stats", &pause),
        (Method::POST, "/api/rebuild-all", &json!({})),
        (Method::DELETE, "/api/requests/1", &json!({})),
    ] {
        let with = |token| console.request(method.clone(), path).basic_auth("", Some(token)).body(body.to_string());
        let as_json = |token| with(token).header("content-type", "application/json");
        assert_eq!(answer(as_json(READ_TOKEN)).await.0, StatusCode::FORBIDDEN, "{path}");
        for site in ["cross-site", "same-site"] {
            assert_eq!(answer(as_json(TOKEN).header("sec-fetch-site", site)).await.0, StatusCode::FORBIDDEN, "{path}");
        }
        if method == Method::POST {
            let as_form = with(TOKEN).header("content-type", "text/plain");
            assert_eq!(answer(as_form).await.0, StatusCode::UNSUPPORTED_MEDIA_TYPE, "{path}");
        }
    }
    assert_eq!(console.stats("it is listed", |_| true).await["state"], "stopped");
    console.operate(pause).await;
    assert_eq!(console.stats("it is listed", |_| true).await["state"], "paused");
}

#[tokio::test]
async fn a_bad_call_is_refused_with_its_cause() {
    let world = world_with(&[]).await;
    let console = Console::start(&world).await;
    let operate = async |body| console.post("/api/projections/stats", body).await;
    for ((status, body), expected, cause) in [
        (console.post("/api/projections/nobody", json!({"operation": "pause"})).await, 404, "nobody"),
        (operate(json!({"operation": "forget"})).await, 422, "forget"),
        (operate(json!({"operation": "rebuild", "hodl": true})).await, 422, "hodl"),
        (operate(json!({"operation": "promote"})).await, 409, "no rebuild to promote"),
        (operate(json!({"operation": "skip", "stream": "order-1"})).await, 409, "is not parked"),
        (operate(json!({"operation": "rebuildStream", "stream": "product-1"})).await, 400, "the category order"),
        (console.get("/api/trace").await, 400, "stream"),
        (console.get("/api/trace?stream=nohyphen").await, 400, "nohyphen"),
        (console.get("/api/requests/9").await, 404, "withdrawn"),
    ] {
        assert_eq!(status, expected, "{body}");
        assert!(body["message"].as_str().unwrap().contains(cause), "{body}");
    }
}

#[tokio::test]
async fn a_trace_is_paged_without_gaps_and_keeps_every_digit() {
    let world = world_with(&[]).await;
    let number = "123456789012345678901234567890.10";
    let append =
        "select foldline.append('note-a/b?', 0, ('[{\"type\": \"T\", \"data\": {\"n\": ' || $1 || '}}]')::jsonb)";
    sqlx::query(append).bind(number).execute(&world.db).await.unwrap();
    world.append("note-a/b?", Value::Array(vec![json!({"type": "T", "data": {}}); 149])).await;
    let console = Console::start(&world).await;

    let path = "/api/trace?stream=note-a%2Fb%3F";
    let first = console.request(Method::GET, path).bearer_auth(READ_TOKEN).send().await.unwrap().text().await.unwrap();
    assert!(first.contains(number), "{first}");
    let first: Value = serde_json::from_str(&first).unwrap();
    let second = console.read(&format!("{path}&after={}", first["next"])).await;
    assert_eq!(second["next"], Value::Null);
    let events = [&first, &second].into_iter().flat_map(|page| page["events"].as_array().unwrap());
    assert_eq!(Vec::from_iter(events.map(|event| event["version"].as_u64().unwrap())), Vec::from_iter(1..=150));
}

#[tokio::test]
async fn a_projector_carries_out_what_the_api_asks() {
    let world = world_with(&[]).await;
    world.append("order-1", json!([{"type": "OrderCreated", "data": {}}])).await;
    let (console, _projector) = (Console::start(&world).await, world.spawn("stats-projector"));
    let findings = async |operation| {
        let path = format!("/api/requests/{}", console.operate(operation).await["request"]);
        until("it is answered", async || Some(console.read(&path).await["answer"].take()).filter(Value::is_object))
            .await
    };
    let first = console.stats("it has the order", |stats| stats["position"] == 1 && stats["rebuild"].is_null()).await;

    crate::rig::spoil(&world, "stats", "orders_view set item_count = 7").await;
    let verified = findings(json!({"operation": "verify"})).await;
    assert_eq!(verified["remaining"]["count"], 1, "{verified}");
    findings(json!({"operation": "rebuildStream", "stream": "order-1"})).await;
    assert_eq!(world.differences(Model::POSTGRES).await.unwrap(), [""; 0]);

    let held = console.operate(json!({"operation": "rebuild", "hold": true})).await["generation"].take();
    console.stats("it is held", |stats| stats["rebuild"]["phase"] == "held").await;
    let scraped = console.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    assert!(scraped.contains("foldline_rebuild_progress_ratio{projection=\"stats\"} 1\n"), "{scraped}");
    console.operate(json!({"operation": "promote"})).await;
    console.stats("it has switched", |stats| stats["generation"] == held && stats["rebuild"].is_null()).await;
    console.operate(json!({"operation": "rollback"})).await;
    console.stats("it is back", |stats| stats["generation"] == first["generation"] && stats["rebuild"].is_null()).await;
    assert_eq!(console.post("/api/rebuild-all", json!({})).await.0, StatusCode::OK);
    console.stats("it is rebuilt", |stats| stats["generation"].as_u64() > held.as_u64()).await;

    world.append("order-2", unreadable_order()).await;
    console.stats("a stream is parked", |stats| stats["parked"] == 1).await;
    let listed = console.read("/api/parked").await;
    assert_eq!((&listed["total"], &listed["parked"][0]["stream"]), (&json!(1), &json!("order-2")));
    findings(json!({"operation": "skip", "stream": "order-2"})).await;
    assert_eq!(console.read("/api/parked").await["total"], 0);
    assert_eq!(console.read("/api/trace?stream=order-2").await["events"][1]["consumers"]["stats"], "skipped");
}
