use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use harness::{Model, TOKEN};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;
use tokio::net::TcpListener;

use super::{follows_topics, world};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const HTTP_TRACE: &str = "0123456789abcdef0123456789abcdef";
const PARENT: &str = "00f067aa0ba902b7";

async fn collector() -> (String, Arc<Mutex<Vec<Span>>>) {
    let spans = Arc::new(Mutex::new(Vec::new()));
    let kept = spans.clone();
    let collect = move |body: Bytes| async move {
        let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans.into_iter();
        kept.lock().unwrap().extend(resources.flat_map(|each| each.scope_spans).flat_map(|each| each.spans));
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/v1/traces", post(collect))).into_future());
    (url, spans)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sampled_traceparent_reaches_the_collector_from_the_relay_and_through_kafka() {
    let (mut world, (url, spans)) = (world().await, collector().await);
    world.set("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    // Longer than the test, so that only the flush at the exit can send them.
    world.set("OTEL_BSP_SCHEDULE_DELAY", "3600000");
    let (mut relay, mut projector) = (world.spawn("outbox-relay"), world.spawn("stats-projector"));
    follows_topics(&mut projector, "stats", &["high"]).await;

    let contexts = [format!("00-{TRACE}-{PARENT}-01"), format!("00-{}-{PARENT}-00", "1".repeat(32)), "nonsense".into()];
    for (id, traceparent) in contexts.iter().enumerate() {
        let event = json!([{"type": "OrderCreated", "data": {}, "metadata": {"traceparent": traceparent}}]);
        world.append(&format!("order-{id}"), event).await;
    }
    let mut api = world.spawn("order-api");
    let create = reqwest::Client::builder().no_proxy().build().unwrap().post(api.url("api").await + "/orders");
    let create = create.bearer_auth(TOKEN).header("traceparent", format!("00-{HTTP_TRACE}-{PARENT}-01"));
    create.json(&json!({})).send().await.unwrap().error_for_status().unwrap();
    world.foldline(&["wait"]).await;
    world.converges(Model::POSTGRES).await;
    assert!(relay.terminate().await.success() && projector.terminate().await.success());

    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let describe = |span: &Span| format!("{} {} {}", span.name, hex(&span.trace_id), hex(&span.parent_span_id));
    let expected = |trace| ["publish", "project stats"].map(|name| format!("{name} {trace} {PARENT}"));
    let expected = BTreeSet::from_iter([TRACE, HTTP_TRACE].into_iter().flat_map(expected));
    assert_eq!(BTreeSet::from_iter(spans.lock().unwrap().iter().map(describe)), expected);
}

#[tokio::test]
async fn an_endpoint_that_is_no_url_is_refused_by_name() {
    let world = super::unmigrated_world().await;
    let output = world.launch("outbox-relay").env("OTEL_EXPORTER_OTLP_ENDPOINT", "4318").output().await;
    assert!(!output.status.success() && output.stderr.contains("OTEL_EXPORTER_OTLP_ENDPOINT"), "{output:?}");
}
