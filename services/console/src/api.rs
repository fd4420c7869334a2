//! The JSON API. An operation only changes the bookkeeping; the projector that holds the fold does the work.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Extension, Json, Router, middleware};
use foldline::limits::check_stream;
use foldline::postgres::control::{Action, Control, ParkedStream, RequestState, Status, TracedEvent};
use foldline::process::Role;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::refusal::Refusal;
use crate::{Console, guard};

/// An event may hold 512 KiB.
const EVENTS_PER_PAGE: u32 = 100;

type Answer<T = Value> = Result<Json<T>, Refusal>;
type Body<T> = Result<Json<T>, JsonRejection>;
type Parameters<T> = Result<Query<T>, QueryRejection>;
type Segment<T> = Result<Path<T>, PathRejection>;

pub fn routes() -> Router<Console> {
    Router::new()
        .route("/role", get(role))
        .route("/status", get(status))
        .route("/parked", get(parked))
        .route("/trace", get(trace))
        .route("/projections/{name}", post(operate))
        .route("/rebuild-all", post(rebuild_all))
        .route("/requests/{id}", get(request).delete(withdraw))
        .layer(middleware::from_fn(guard::protect_changes))
}

async fn role(Extension(role): Extension<Role>) -> Json<Value> {
    Json(json!({"mayWrite": role == Role::Writer}))
}

async fn status(State(console): State<Console>) -> Answer<Arc<Status>> {
    console.status.read().await.map(Json).map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ParkedQuery {
    projection: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
struct ParkedList {
    total: usize,
    parked: Vec<ParkedStream>,
}

async fn parked(State(console): State<Console>, query: Parameters<ParkedQuery>) -> Answer<ParkedList> {
    let Query(ParkedQuery { projection, limit }) = query?;
    let mut parked = console.store.control().parked(projection.as_deref()).await?;
    let total = parked.len();
    parked.truncate(limit.unwrap_or(total));
    Ok(Json(ParkedList { total, parked }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TraceQuery {
    stream: String,
    #[serde(default)]
    after: u64,
}

#[derive(Serialize)]
struct TracePage {
    events: Vec<TracedEvent>,
    /// The `after` of the next page.
    next: Option<u64>,
}

async fn trace(State(console): State<Console>, query: Parameters<TraceQuery>) -> Answer<TracePage> {
    let Query(TraceQuery { stream, after }) = query?;
    category_of(&stream)?;
    let mut events = console.store.control().trace(&stream, after, EVENTS_PER_PAGE + 1).await?;
    let next = events.drain(events.len().min(EVENTS_PER_PAGE as usize)..).next().map(|first| first.version - 1);
    Ok(Json(TracePage { events, next }))
}

/// Every variant has braces, since serde checks for unknown fields only in those.
#[derive(Debug, Deserialize)]
#[serde(tag = "operation", rename_all = "camelCase", deny_unknown_fields)]
enum Operation {
    Pause {},
    Resume {},
    Rebuild {
        #[serde(default)]
        hold: bool,
    },
    CancelRebuild {},
    Promote {},
    Rollback {},
    Verify {
        #[serde(default)]
        repair: bool,
    },
    RebuildStream {
        stream: String,
    },
    Retry {
        stream: Option<String>,
    },
    Skip {
        stream: String,
    },
}

async fn operate(State(console): State<Console>, name: Segment<String>, operation: Body<Operation>) -> Answer {
    let (Path(name), Json(operation)) = (name?, operation?);
    let status = status(State(console.clone())).await?;
    let projection = status.projections.iter().find(|each| each.name == name);
    let projection =
        projection.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, format!("no projection is named {name:?}")))?;
    if let Operation::RebuildStream { stream } | Operation::Skip { stream } | Operation::Retry { stream: Some(stream) } =
        &operation
        && category_of(stream)? != projection.category
    {
        let message = format!("{name} reads the category {}, and not {stream:?}", projection.category);
        return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
    }
    let answer = perform(&console.store.control(), &name, &operation).await?;
    tracing::info!(projection = name, ?operation, "an operator asked");
    Ok(Json(answer))
}

async fn perform(control: &Control, name: &str, operation: &Operation) -> foldline::Result<Value> {
    let done = |()| json!({});
    let building = |generation: u64| json!({"generation": generation});
    let submit = async |action| control.submit(name, &action).await.map(|id| json!({"request": id}));
    match operation {
        Operation::Pause {} => control.pause(name).await.map(done),
        Operation::Resume {} => control.resume(name).await.map(done),
        Operation::Rebuild { hold } => control.start_rebuild(name, *hold).await.map(building),
        Operation::CancelRebuild {} => control.cancel_rebuild(name).await.map(done),
        Operation::Promote {} => control.promote(name).await.map(building),
        Operation::Rollback {} => control.start_rollback(name).await.map(building),
        Operation::Verify { repair } => submit(Action::Verify { repair: *repair }).await,
        Operation::RebuildStream { stream } => submit(Action::RebuildStream(stream.clone())).await,
        Operation::Retry { stream } => submit(Action::Retry(stream.clone())).await,
        Operation::Skip { stream } => {
            control.skip(name, stream).await?;
            submit(Action::Retry(Some(stream.clone()))).await
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoOptions {}

/// The way out after the store was rolled back. One projection's refusal does not hold up the others.
async fn rebuild_all(State(console): State<Console>, options: Body<NoOptions>) -> Answer {
    let Json(NoOptions {}) = options?;
    let control = console.store.control();
    control.start_epoch().await?;
    tracing::info!("an operator asked to rebuild every projection");
    let mut refusals = Vec::new();
    for each in console.status.read().await?.projections.iter().filter(|each| !each.reaction) {
        refusals.extend(control.start_rebuild(&each.name, false).await.err().map(|error| error.message));
    }
    match refusals.is_empty() {
        true => Ok(Json(json!({}))),
        false => Err(Refusal::new(StatusCode::CONFLICT, format!("not every rebuild began: {}", refusals.join("; ")))),
    }
}

async fn request(State(console): State<Console>, id: Segment<i64>) -> Answer<RequestState> {
    let state = console.store.control().request(id?.0).await?;
    state.map(Json).ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "the request was withdrawn, or has expired"))
}

async fn withdraw(State(console): State<Console>, id: Segment<i64>) -> Answer {
    console.store.control().withdraw(id?.0).await?;
    Ok(Json(json!({})))
}

fn category_of(stream: &str) -> Result<&str, Refusal> {
    check_stream(stream).map(|(category, _)| category).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))
}
