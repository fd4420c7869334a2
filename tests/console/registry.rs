use harness::{READ_TOKEN, TOKEN};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Console, answer, world_with};

const SUBJECT: &str = "foldline.event.parcel.Sent";
const SCHEMA_TOKEN: &str = "test-token-for-schemas-0123456789";

/// A console whose store has two versions of [`SUBJECT`].
async fn registry() -> (harness::World, Console) {
    let world = world_with(&[]).await;
    let (to, note) =
        (json!({"name": "to", "type": "string"}), json!({"name": "note", "type": "string", "default": ""}));
    for fields in [json!([to]), json!([to, note])] {
        let file = world.folder().join("sent.avsc");
        std::fs::write(&file, json!({"type": "record", "name": "Sent", "fields": fields}).to_string()).unwrap();
        world.foldline(&["schema", "add", "parcel", "Sent", file.to_str().unwrap()]).await;
    }
    let console = Console::start(&world).await;
    (world, console)
}

#[tokio::test]
async fn every_version_is_found_by_id_by_subject_and_by_its_text() {
    let (_world, console) = registry().await;
    assert!(console.read("/subjects").await.as_array().unwrap().contains(&json!(SUBJECT)));
    assert_eq!(console.read(&format!("/subjects/{SUBJECT}/versions")).await, json!([1, 2]));
    for (asked, version) in [("1", 1), ("2", 2), ("latest", 2), ("-1", 2)] {
        let found = console.read(&format!("/subjects/{SUBJECT}/versions/{asked}")).await;
        let (id, schema) = (&found["id"], found["schema"].as_str().unwrap());
        assert_eq!((&found["version"], schema.contains("note")), (&json!(version), version == 2));
        assert_eq!(console.read(&format!("/schemas/ids/{id}?subject=any")).await, json!({"schema": schema}));
        let uses = console.read(&format!("/schemas/ids/{id}/versions")).await;
        assert_eq!(uses, json!([{"subject": SUBJECT, "version": version}]));

        let respaced = format!("{:#}", console.read(&format!("/subjects/{SUBJECT}/versions/{asked}/schema")).await);
        let look_up = console.request(Method::POST, &format!("/subjects/{SUBJECT}?normalize=false"));
        let look_up = look_up.basic_auth("anyone", Some(READ_TOKEN)).body(json!({"schema": respaced}).to_string());
        let response = look_up.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "application/vnd.schemaregistry.v1+json");
        assert_eq!(response.json::<Value>().await.unwrap(), found);
    }
    assert_eq!(console.read("/schemas/types").await, json!(["AVRO"]));
    assert_eq!(console.read("/config").await, json!({"compatibilityLevel": "FULL_TRANSITIVE"}));
}

#[tokio::test]
async fn the_registry_refuses_with_confluents_codes() {
    let (world, console) = registry().await;
    let coded = |(status, body): (StatusCode, Value)| (status.as_u16(), body["error_code"].as_u64().unwrap_or(0));
    for (path, refusal) in [
        ("/schemas/ids/9999".into(), (404, 40403)),
        ("/schemas/ids/4294967295/versions".into(), (404, 40403)),
        ("/subjects/unknown/versions".into(), (404, 40401)),
        ("/subjects/unknown/versions/latest".into(), (404, 40401)),
        (format!("/subjects/{SUBJECT}/versions/3"), (404, 40402)),
        (format!("/subjects/{SUBJECT}/versions/0"), (422, 42202)),
        ("/associations".into(), (404, 404)),
    ] {
        assert_eq!(coded(console.get(&path).await), refusal, "{path}");
    }
    let (subject, other) = (format!("/subjects/{SUBJECT}"), json!({"schema": "\"string\""}));
    assert_eq!(coded(console.post(&subject, other.clone()).await), (404, 40403));
    assert_eq!(coded(console.post(&subject, json!({"schema": "{"})).await), (422, 42201));
    assert_eq!(coded(console.post(&format!("{subject}/versions"), other).await), (422, 42205));
    assert_eq!(coded(answer(console.request(Method::GET, "/subjects")).await), (401, 401));

    // An external registry has given the id 1 to what the store calls 2.
    console.read("/schemas/ids/1").await;
    sqlx::query("insert into foldline.registry_ids values (1, 2)").execute(&world.db).await.unwrap();
    assert_eq!(coded(console.get("/schemas/ids/1").await), (404, 40403));
}

#[tokio::test]
async fn the_schema_token_opens_the_registry_and_nothing_else() {
    let (world, _) = registry().await;
    let file = world.folder().join("token");
    std::fs::write(&file, format!("{SCHEMA_TOKEN}\n")).unwrap();
    let run = world.launch("foldline").args(["run"]).env("FOLDLINE_SCHEMA_TOKEN_FILE", file);
    let mut console = Console::within(run.spawn()).await;
    let (api, home) = (console.process.url("api").await, &console.url);
    let schema = console.read("/schemas/ids/1").await;
    let latest = console.read(&format!("/subjects/{SUBJECT}/versions/latest")).await;
    let ask = |method, url: String| console.client.request(method, url).basic_auth("anyone", Some(SCHEMA_TOKEN));

    assert_eq!(answer(ask(Method::GET, format!("{home}/schemas/ids/1"))).await, (StatusCode::OK, schema));
    let look_up = ask(Method::POST, format!("{home}/subjects/{SUBJECT}")).json(&latest);
    assert_eq!(answer(look_up).await, (StatusCode::OK, latest));
    assert_eq!(answer(ask(Method::GET, format!("{home}/associations"))).await.0, StatusCode::NOT_FOUND);

    let of_console = ["/", "/api/role", "/api/status", "/api/parked", "/api/trace?stream=order-1", "/api/requests/1"];
    let changes = ["/api/rebuild-all", "/api/projections/stats"];
    let of_api = ["/orders", "/orders/1", "/docs/", "/openapi.json", "/schemas/ids/1"];
    let urls = of_console.iter().chain(&changes).map(|path| format!("{home}{path}"));
    for url in urls.chain(of_api.map(|path| format!("{api}{path}"))) {
        for method in [Method::GET, Method::POST, Method::DELETE] {
            assert_eq!(answer(ask(method, url.clone())).await.0, StatusCode::UNAUTHORIZED, "{url}");
        }
    }
}

#[tokio::test]
async fn a_schema_token_that_would_open_more_is_refused() {
    let world = world_with(&[]).await;
    for (other, token) in [("FOLDLINE_TOKEN", TOKEN), ("FOLDLINE_READ_TOKEN", READ_TOKEN)] {
        let ended = world.launch("console").env("FOLDLINE_SCHEMA_TOKEN", token).output().await;
        assert!(ended.stderr.contains(&format!("FOLDLINE_SCHEMA_TOKEN is the same as {other}")), "{ended:?}");
        assert!(!ended.status.success() && !ended.stderr.contains(token));
    }
}
