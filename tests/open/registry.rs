//! An external schema registry that fails and lies.

use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use harness::{Model, World, until};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{confirmed_order, follows_topics, json_of, metric, world};

/// Far from the store's own ids.
const FIRST_ID: usize = 700;

#[derive(Default)]
struct Script {
    schemas: Vec<String>,
    refusal: Option<StatusCode>,
    lies: bool,
}

type Registry = Arc<Mutex<Script>>;
type Answer = Result<Json<Value>, StatusCode>;

async fn register(State(registry): State<Registry>, Json(body): Json<Value>) -> Answer {
    let mut script = registry.lock().unwrap();
    script.refusal.map_or(Ok(()), Err)?;
    let schema = body["schema"].as_str().unwrap().to_owned();
    if !script.schemas.contains(&schema) {
        script.schemas.push(schema.clone());
    }
    Ok(Json(json!({"id": FIRST_ID + script.schemas.iter().position(|known| *known == schema).unwrap()})))
}

async fn look_up(State(registry): State<Registry>, Path(id): Path<usize>) -> Answer {
    let script = registry.lock().unwrap();
    script.refusal.map_or(Ok(()), Err)?;
    let schema = script.schemas.get(id.wrapping_sub(FIRST_ID)).ok_or(StatusCode::NOT_FOUND)?;
    // The lie fits the same bytes, so a reader that believed it would silently lose each line's product.
    Ok(Json(json!({"schema": if script.lies { schema.replace("productId", "colour") } else { schema.clone() }})))
}

async fn world_with_registry() -> (World, Registry) {
    let (mut world, registry) = (world().await, Registry::default());
    let routes = Router::new().route("/subjects/{_}/versions", post(register)).route("/schemas/ids/{id}", get(look_up));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    world.set("SCHEMA_REGISTRY_URL", format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(axum::serve(listener, routes.with_state(registry.clone())).into_future());
    (world, registry)
}

/// Has a new projector, which knows no schema yet, apply an order rightly. Returns the records that it did not read.
async fn project_afresh(world: &World, order: &str) -> u64 {
    let mut projector = world.spawn("stats-projector");
    follows_topics(&mut projector, "stats", &["high"]).await;
    world.append(order, confirmed_order("-1.25")).await;
    world.foldline(&["wait"]).await;
    world.converges(Model::POSTGRES).await;
    assert_eq!(json_of(world, &["parked"]).await, json!([]));
    let unread = metric(&mut projector, "foldline_unreadable_records_total").await;
    assert!(projector.terminate().await.success());
    unread
}

#[tokio::test]
async fn a_registry_that_answers_503_then_401_then_works_parks_nothing() {
    let (world, registry) = world_with_registry().await;
    let refusals = [StatusCode::SERVICE_UNAVAILABLE, StatusCode::UNAUTHORIZED];
    registry.lock().unwrap().refusal = Some(refusals[0]);
    let mut relay = world.spawn("outbox-relay");
    world.append("order-early", confirmed_order("1")).await;
    for refusal in refusals {
        registry.lock().unwrap().refusal = Some(refusal);
        let trouble = format!("the schema registry answered {refusal}");
        until("the status names the refusal", async || world.foldline(&["status"]).await.contains(&trouble)).await;
    }
    registry.lock().unwrap().refusal = None;
    assert_eq!(project_afresh(&world, "order-well").await, 0);

    for refusal in refusals {
        registry.lock().unwrap().refusal = Some(refusal);
        assert!(project_afresh(&world, &format!("order-{}", refusal.as_u16())).await >= 3);
    }
    relay.assert_running();
}

#[tokio::test]
async fn a_registry_that_gives_another_schema_for_an_id_has_nothing_misread() {
    let (world, registry) = world_with_registry().await;
    let mut relay = world.spawn("outbox-relay");
    registry.lock().unwrap().lies = true;
    assert_eq!(project_afresh(&world, "order-1").await, 1, "the item is read from the store");

    // It now hands out the ids of two event types the other way round, as it might after losing its data.
    assert!(relay.terminate().await.success());
    {
        let mut script = registry.lock().unwrap();
        let place = |kind| script.schemas.iter().position(|schema| schema.contains(kind)).unwrap();
        let (created, confirmed) = (place("OrderCreated"), place("OrderConfirmed"));
        script.schemas.swap(created, confirmed);
        script.lies = false;
    }
    relay = world.spawn("outbox-relay");
    assert_eq!(project_afresh(&world, "order-2").await, 0);
    assert_eq!(metric(&mut relay, "foldline_relay_untyped_total").await, 2);
}
