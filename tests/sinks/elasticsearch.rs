//! The Elasticsearch sink against a real server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::Request;
use axum::http::StatusCode;
use foldline_elasticsearch::{Index, SearchSink, Settings};
use foldline_engine::{Class, Generations, Mark, Sink};
use foldline_testkit::conformance;
use foldline_testkit::counter::{Counter, CounterEvent};
use futures_util::future::join_all;
use harness::{Proxy, World};
use reqwest::Method;
use serde_json::{Value, json};

use super::counters::{change, differences, first_mark, generation, red_counters};

fn sink_at(url: &str, world: &World) -> SearchSink {
    let client = Settings { elasticsearch_url: Some(url.into()), ..Settings::default() }.client().unwrap().unwrap();
    let properties =
        json!({ "id": { "type": "keyword" }, "label": { "type": "keyword" }, "count": { "type": "long" } });
    // Nothing here may rely on a refresh that it has not asked for.
    let index = Index::new("counters", properties).settings(json!({ "refresh_interval": -1 }));
    SearchSink::new(client, Some(&world.namespace), index)
}

fn sink(world: &World) -> SearchSink {
    sink_at(&world.settings["ELASTICSEARCH_URL"], world)
}

/// `path` continues the public alias's name.
async fn call(world: &World, method: Method, path: &str, body: Option<Value>) -> Value {
    let request = world.elasticsearch(method, &format!("/{}-counters{path}", world.namespace));
    let response = if let Some(body) = body { request.json(&body) } else { request }.send().await.unwrap();
    response.error_for_status().unwrap().json().await.unwrap()
}

async fn visible(world: &World) -> Value {
    call(world, Method::GET, "/_count", None).await["count"].take()
}

/// An HTTP server in front of the real one. `meddle` gets each request's path and body, and the call that forwards one.
async fn meddler<F: Future<Output = (StatusCode, String)> + Send + 'static>(
    world: &World,
    meddle: impl Fn(String, String, Forward) -> F + Clone + Send + Sync + 'static,
) -> String {
    let (server, client) = (world.settings["ELASTICSEARCH_URL"].clone(), reqwest::Client::new());
    let handle = move |request: Request| async move {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let forward = Forward(client.request(head.method, format!("{server}{}", head.uri)));
        meddle(head.uri.path().into(), String::from_utf8(body.into()).unwrap(), forward).await
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
    url
}

struct Forward(reqwest::RequestBuilder);

impl Forward {
    async fn send(self, body: String) -> (StatusCode, String) {
        let response = self.0.header("content-type", "application/json").body(body).send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    }
}

#[tokio::test]
async fn the_sink_conforms() {
    let world = Arc::new(World::new().await);
    let readers = world.clone();
    let reader: conformance::Reader = Box::new(move |id| {
        let (world, query) = (readers.clone(), json!({ "query": { "ids": { "values": [id] } } }));
        Box::pin(async move {
            let found = call(&world, Method::POST, "/_search", Some(query)).await;
            found["hits"]["hits"].get(0).map(|hit| hit["_source"]["count"].as_i64().unwrap())
        })
    });
    let options = conformance::Options { highest_version: 8 * 10_u64.pow(12), reader: Some(reader), ..<_>::default() };
    conformance::check(sink(&world), options).await;
}

#[tokio::test]
async fn items_that_fail_inside_a_200_are_written_again() {
    let (world, failures) = (World::new().await, Arc::new(AtomicUsize::new(0)));
    let counted = failures.clone();
    let url = meddler(&world, move |path, body, forward| {
        let is_batch = path.ends_with("_bulk") && body.contains("red");
        let status = is_batch.then(|| [429, 503].get(counted.fetch_add(1, Ordering::Relaxed))).flatten();
        async move {
            let Some(status) = status else { return forward.send(body).await };
            let lines: Vec<_> = body.split_inclusive('\n').collect();
            let passed = lines.chunks(2).enumerate().filter(|(item, _)| item % 3 != 0).map(|(_, item)| item.concat());
            let mut reply: Value = serde_json::from_str(&forward.send(passed.collect()).await.1).unwrap();
            for item in (0..lines.len() / 2).step_by(3) {
                let failed =
                    json!({ "index": { "status": status, "error": { "type": "es_rejected_execution_exception" } } });
                reply["items"].as_array_mut().unwrap().insert(item, failed);
            }
            (StatusCode::OK, reply.to_string())
        }
    });
    let rig = red_counters(0..30).project::<Counter>(sink_at(&url.await, &world)).await.unwrap();
    assert!(failures.load(Ordering::Relaxed) > 2);
    assert_eq!((visible(&world).await, rig.ledger.parked()), (json!(30), vec![]));
}

#[tokio::test]
async fn a_request_limit_parks_only_the_stream_that_exceeds_it() {
    let world = World::new().await;
    let url = meddler(&world, |_, body, forward| async move {
        if body.len() > 1500 { (StatusCode::PAYLOAD_TOO_LARGE, String::new()) } else { forward.send(body).await }
    });
    let log = red_counters((0..40).map(|n| format!("{n:050}")).chain(["large".into()]));
    log.append("counter-large", [CounterEvent::Shown { label: "x".repeat(2000) }]);
    let rig = log.project::<Counter>(sink_at(&url.await, &world)).await.unwrap();
    let [parked] = &rig.ledger.parked()[..] else { panic!("{:?}", rig.ledger.parked()) };
    assert_eq!((parked.stream.as_str(), parked.version), ("counter-large", 3));
    assert!(parked.reason.contains("413"), "{}", parked.reason);
    assert_eq!((visible(&world).await, differences(&rig, false).await), (json!(41), vec![]));
}

#[tokio::test]
async fn a_steady_write_and_a_look_at_the_marks_are_one_request_each() {
    let (world, requests) = (World::new().await, Arc::new(AtomicUsize::new(0)));
    let counted = requests.clone();
    let url = meddler(&world, move |_, body, forward| {
        counted.fetch_add(1, Ordering::Relaxed);
        forward.send(body)
    });
    let (writer, mark) = (sink_at(&url.await, &world), first_mark());
    writer.create(&generation()).await.unwrap();
    writer.write(&generation(), &[], &mark).await.unwrap();
    writer.marks(&generation()).await.unwrap();

    let (before, mark) = (requests.load(Ordering::Relaxed), Mark { count: 2, ..mark });
    writer.write(&generation(), &[change("a", 1, "{}")], &mark).await.unwrap();
    assert_eq!(writer.marks(&generation()).await.unwrap(), Some(vec![mark.clone()]));
    assert_eq!(requests.load(Ordering::Relaxed) - before, 2);
    assert_eq!(sink(&world).marks(&generation()).await.unwrap(), Some(vec![mark]), "as another process finds them");
}

#[tokio::test]
async fn a_deleted_index_is_not_made_by_a_write_and_is_refilled() {
    let world = World::new().await;
    let (sink, mark) = (sink(&world), first_mark());
    let rig = red_counters(0..5).project::<Counter>(sink.clone()).await.unwrap();
    sink.write(&generation(), &[], &mark).await.unwrap();
    call(&world, Method::DELETE, "-g1", None).await;

    let late = sink.write(&generation(), &[change("a", 1, "{}")], &Mark { count: 2, ..mark }).await;
    assert_eq!(late.unwrap_err().class, Class::Conflict);
    assert_eq!(call(&world, Method::GET, "*", None).await, json!({}));

    rig.catch_up().await.unwrap();
    call(&world, Method::PUT, "/_doc/1", Some(json!({}))).await;
    let squatted = sink.serve(&generation()).await.unwrap_err();
    assert!(squatted.class == Class::Fatal && squatted.message.contains("an index where the alias"), "{squatted:?}");
    call(&world, Method::DELETE, "", None).await;
    sink.serve(&generation()).await.unwrap();
    assert_eq!(visible(&world).await, 5);
}

#[tokio::test]
async fn an_index_that_another_made_is_neither_used_nor_deleted() {
    let world = World::new().await;
    call(&world, Method::PUT, "-g1/_doc/1?refresh", Some(json!({}))).await;
    assert_eq!(sink(&world).create(&generation()).await.unwrap_err().class, Class::Fatal);
    sink(&world).retain("test", &[]).await.unwrap();
    assert_eq!(call(&world, Method::GET, "-g1/_count", None).await["count"], 1);
}

#[tokio::test]
async fn a_view_is_kept_as_it_is_and_never_changes_the_mapping() {
    let world = World::new().await;
    let sink = sink(&world);
    red_counters([0]).project::<Counter>(sink.clone()).await.unwrap();
    let mapping = call(&world, Method::GET, "/_mapping", None).await;
    let values = ["99999999999999.99990", r#""foldline_hidden""#, r#"{"foldline_hidden":[1]}"#];
    // Enough bytes for several requests.
    let view = |n: usize| format!(r#"{{"key{n}":"{}","mixed":{}}}"#, "x".repeat(5000), values[n % 3]);
    let changes: Vec<_> = (1..=2000).map(|n| change(&n.to_string(), 1, &view(n))).collect();
    sink.write(&generation(), &changes, &first_mark()).await.unwrap();
    assert_eq!(sink.get("3").await.unwrap().view, Some(view(3)));
    sink.flush(&generation()).await.unwrap();
    assert_eq!(sink.get("3").await.unwrap().view, Some(view(3)));
    assert_eq!((call(&world, Method::GET, "/_mapping", None).await, visible(&world).await), (mapping, json!(2001)));

    for view in ["[1]", "7", r#"{"foldline_hidden":1}"#, r#"{"_id":1}"#] {
        let refused = sink.write(&generation(), &[change("bad", 1, view)], &first_mark()).await;
        assert_eq!(refused.unwrap_err().class, Class::Poison, "{view}");
    }
}

#[tokio::test]
async fn verify_names_and_repairs_what_was_done_by_hand() {
    let (world, log) = (World::new().await, red_counters(["edited", "deleted", "replaced", "ahead", "sound"]));
    let rig = log.project::<Counter>(sink(&world)).await.unwrap();
    let wrong = || Some(json!({ "count": 7 }));
    call(&world, Method::PUT, "/_doc/edited", wrong()).await;
    call(&world, Method::DELETE, "/_doc/deleted", None).await;
    call(&world, Method::DELETE, "/_doc/replaced", None).await;
    call(&world, Method::PUT, "/_doc/replaced", wrong()).await;
    call(&world, Method::PUT, "/_doc/ahead?version=999999999&version_type=external", wrong()).await;
    call(&world, Method::PUT, "/_doc/invented", wrong()).await;

    let expected = [
        "Extra counter-invented",
        "Missing counter-deleted",
        "Wrong counter-ahead",
        "Wrong counter-edited",
        "Wrong counter-replaced",
    ];
    assert_eq!(differences(&rig, false).await, expected);
    assert_eq!(differences(&rig, true).await, expected);
    assert_eq!(differences(&rig, false).await, [""; 0]);

    call(&world, Method::PUT, "/_doc/sound", wrong()).await;
    log.append("counter-sound", [CounterEvent::Added { amount: 1 }]);
    rig.catch_up().await.unwrap();
    assert_eq!(differences(&rig, false).await, [""; 0], "an edit must not make the next event look like a duplicate");
}

#[tokio::test]
async fn a_search_answers_only_from_a_snapshot_that_has_the_write() {
    let world = World::new().await;
    let sink = sink(&world);
    red_counters(["a", "b"]).project::<Counter>(sink.clone()).await.unwrap();
    let red = json!({
        "query": { "term": { "label": "red" } }, "sort": ["id"], "aggs": { "sum": { "sum": { "field": "count" } } },
    });
    let search = async |body: &Value, after| {
        let found = sink.search(body, after).await.unwrap()?;
        assert_eq!(found.total, Some(found.hits.len() as u64));
        Some((found.hits.into_iter().map(|hit| hit.id).collect::<String>(), Value::from(found.aggregations)))
    };
    let answer = |ids: &str, sum: f64| Some((ids.to_owned(), json!({ "sum": { "value": sum } })));
    assert_eq!(search(&red, Some(("a", 3))).await, None);
    assert_eq!(search(&red, Some(("c", 1))).await, None);

    sink.write(&generation(), &[change("a", 3, r#"{"label":"blue","count":5}"#)], &first_mark()).await.unwrap();
    assert_eq!(search(&red, None).await, answer("ab", 2.0), "the write is not searchable by itself");
    assert_eq!(search(&red, Some(("a", 3))).await, answer("b", 1.0), "proof from a stream that no longer matches");

    let tombstone = foldline_engine::Change { view: None, ..change("b", 3, "") };
    sink.write(&generation(), &[tombstone], &first_mark()).await.unwrap();
    assert_eq!(search(&json!({}), Some(("b", 3))).await, Some(("a".into(), json!({}))), "proof from a tombstone");
    assert_eq!(sink.versions(&["b".into(), "c".into()]).await.unwrap(), [3, 0]);
    assert_eq!(sink.get("b").await.unwrap().view, None);
    assert_eq!(sink.search(&json!({ "query": { "nonsense": {} } }), None).await.unwrap_err().class, Class::Poison);
}

#[tokio::test]
async fn searches_that_wait_together_share_a_refresh() {
    let world = World::new().await;
    let (sink, everything) = (sink(&world), json!({}));
    red_counters([0]).project::<Counter>(sink.clone()).await.unwrap();
    let changes: Vec<_> = (1..=50).map(|n| change(&n.to_string(), 1, "{}")).collect();
    sink.write(&generation(), &changes, &first_mark()).await.unwrap();
    let refreshes = async || {
        let statistics = call(&world, Method::GET, "/_stats/refresh", None).await;
        statistics["_all"]["primaries"]["refresh"]["external_total"].as_u64().unwrap()
    };
    let before = refreshes().await;
    for found in join_all(changes.iter().map(|change| sink.search(&everything, Some((&change.id, 1))))).await {
        assert_eq!(found.unwrap().unwrap().total, Some(51));
    }
    assert_eq!(refreshes().await - before, 1);
}

#[tokio::test]
async fn an_outage_or_a_block_is_waited_out_and_names_no_password() {
    let world = World::new().await;
    let proxy = Proxy::to(&world.settings["ELASTICSEARCH_URL"]).await;
    let sink = sink_at(&format!("http://user:hunter2@{}", proxy.addr()), &world);
    proxy.cut();
    let outage = sink.create(&generation()).await.unwrap_err();
    assert_eq!(outage.class, Class::Transient);
    assert!(outage.message.contains(&proxy.addr().to_string()) && !outage.message.contains("hunter2"), "{outage}");
    proxy.restore();
    sink.create(&generation()).await.unwrap();

    let write = async || sink.write(&generation(), &[change("a", 1, "{}")], &first_mark()).await;
    let block = |on| Some(json!({ "index.blocks.read_only_allow_delete": on }));
    call(&world, Method::PUT, "-g1/_settings", block(true)).await;
    let blocked = write().await;
    call(&world, Method::PUT, "-g1/_settings", block(false)).await;
    assert_eq!(blocked.unwrap_err().class, Class::Transient);
    call(&world, Method::POST, "-g1/_close", None).await;
    assert_eq!(write().await.unwrap_err().class, Class::Transient);
    assert_eq!(
        sink.marks(&generation()).await.unwrap_err().class,
        Class::Transient,
        "a closed index is not a lost one"
    );
    call(&world, Method::POST, "-g1/_open", None).await;
    harness::until("the index takes writes again", async || write().await).await;
}

#[tokio::test]
async fn a_view_that_the_server_would_call_an_overload_is_poison() {
    let world = World::new().await;
    let (sink, view) = (sink(&world), |bytes| json!({ "text": "x".repeat(bytes) }).to_string());
    sink.create(&generation()).await.unwrap();
    let refused = sink.write(&generation(), &[change("a", 1, &view(16 << 20))], &first_mark()).await.unwrap_err();
    assert!(refused.class == Class::Poison && refused.message.contains("16777216"), "{refused:?}");
}

#[tokio::test]
async fn credentials_are_to_blame_only_until_they_have_worked() {
    let (world, requests) = (World::new().await, Arc::new(AtomicUsize::new(0)));
    let url = meddler(&world, move |_, body, forward| {
        let is_admitted = requests.fetch_add(1, Ordering::Relaxed) == 1;
        async move { if is_admitted { forward.send(body).await } else { (StatusCode::UNAUTHORIZED, String::new()) } }
    });
    let sink = sink_at(&url.await, &world);
    assert_eq!(sink.create(&generation()).await.unwrap_err().class, Class::Fatal);
    assert_eq!(sink.marks(&generation()).await.unwrap(), None);
    assert_eq!(sink.marks(&generation()).await.unwrap_err().class, Class::Transient);
}

#[tokio::test]
async fn a_search_that_a_write_token_would_change_is_refused() {
    let refused = sink(&World::new().await).search(&json!({ "min_score": 1 }), Some(("a", 1))).await.err().unwrap();
    assert!(refused.class == Class::Poison && refused.message.contains("min_score"), "{refused:?}");
}

#[tokio::test]
async fn serving_what_is_served_costs_no_refresh() {
    let world = World::new().await;
    let sink = sink(&world);
    sink.create(&generation()).await.unwrap();
    sink.serve(&generation()).await.unwrap();
    sink.write(&generation(), &[change("1", 1, "{}")], &first_mark()).await.unwrap();
    sink.serve(&generation()).await.unwrap();
    assert_eq!(visible(&world).await, 0);
    sink.flush(&generation()).await.unwrap();
    assert_eq!(visible(&world).await, 1);
}
