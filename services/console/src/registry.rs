//! The read half of Confluent's schema registry API, over the schemas in the store.
//!
//! A subject is a record's full name. Its versions are that record's schemas, in the order that they were added.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Console;
use crate::refusal::Refusal;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

const SUBJECT_NOT_FOUND: u16 = 40401;
const VERSION_NOT_FOUND: u16 = 40402;
const SCHEMA_NOT_FOUND: u16 = 40403;
const INVALID_SCHEMA: u16 = 42201;
const INVALID_VERSION: u16 = 42202;
const NOT_PERMITTED: u16 = 42205;
const STORE_ERROR: u16 = 50001;

type Answer<T = Value> = Result<Json<T>, Refusal>;

#[derive(Serialize)]
struct Version {
    subject: String,
    version: u32,
    id: i32,
    schema: String,
}

pub fn routes() -> Router<Console> {
    let config = get(async || Json(json!({"compatibilityLevel": "FULL_TRANSITIVE"})));
    Router::new()
        .route("/schemas/ids/{id}", get(by_id))
        .route("/schemas/ids/{id}/versions", get(uses_of_id))
        .route("/schemas/types", get(async || Json(["AVRO"])))
        .route("/subjects", get(subjects))
        .route("/subjects/{subject}", post(look_up))
        .route("/subjects/{subject}/versions", get(version_numbers))
        .route("/subjects/{subject}/versions/{version}", get(by_version))
        .route("/subjects/{subject}/versions/{version}/schema", get(bare_schema))
        .route("/config", config.clone())
        .route("/config/{subject}", config)
        .route("/mode", get(async || Json(json!({"mode": "READONLY"}))))
        .method_not_allowed_fallback(async || {
            Refusal::coded(NOT_PERMITTED, "this registry is read-only; add schemas with `foldline schema add`")
        })
        .route_layer(middleware::map_response(async |mut response: Response| {
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
            response
        }))
}

async fn by_id(State(console): State<Console>, Path(id): Path<String>) -> Answer {
    Ok(Json(json!({"schema": console.schema(&id).await?.1})))
}

async fn uses_of_id(State(console): State<Console>, Path(id): Path<String>) -> Answer<Vec<Value>> {
    let (id, _) = console.schema(&id).await?;
    let uses = console.subjects().await?.into_values().flatten().filter(|each| each.id == id);
    Ok(Json(uses.map(|each| json!({"subject": each.subject, "version": each.version})).collect()))
}

async fn subjects(State(console): State<Console>) -> Answer<Vec<String>> {
    Ok(Json(console.subjects().await?.into_keys().collect()))
}

async fn version_numbers(State(console): State<Console>, Path(subject): Path<String>) -> Answer<Vec<u32>> {
    Ok(Json(console.versions(&subject).await?.iter().map(|each| each.version).collect()))
}

async fn by_version(State(console): State<Console>, Path((subject, asked)): Path<(String, String)>) -> Answer<Version> {
    let wanted = match (asked.as_str(), asked.parse::<i32>()) {
        ("latest", _) | (_, Ok(-1)) => None,
        (_, Ok(number @ 1..)) => Some(number.unsigned_abs()),
        _ => return Err(Refusal::coded(INVALID_VERSION, format!("{asked:?} is not 1 to 2^31-1, or \"latest\""))),
    };
    let versions = console.versions(&subject).await?;
    let found = versions.into_iter().rfind(|each| wanted.is_none_or(|number| number == each.version));
    found.map(Json).ok_or_else(|| Refusal::coded(VERSION_NOT_FOUND, format!("{subject} has no version {asked}")))
}

async fn bare_schema(console: State<Console>, path: Path<(String, String)>) -> Result<String, Refusal> {
    Ok(by_version(console, path).await?.0.schema)
}

/// Takes bytes, since clients label this body in several ways, `application/octet-stream` among them.
async fn look_up(State(console): State<Console>, Path(subject): Path<String>, body: Bytes) -> Answer<Version> {
    #[derive(Deserialize)]
    struct Question {
        schema: String,
    }
    let invalid = |error: serde_json::Error| Refusal::coded(INVALID_SCHEMA, format!("no schema is given: {error}"));
    let Question { schema } = serde_json::from_slice(&body).map_err(invalid)?;
    let spelled: Value = serde_json::from_str(&schema).map_err(invalid)?;
    // Versions that differ only in docs or defaults are all the same schema, so one that is spelled alike wins.
    let versions = console.versions(&subject).await?.into_iter();
    let same = versions.filter(|each| foldline_avro::same_schema(&each.schema, &schema));
    let found = same.max_by_key(|each| serde_json::from_str(&each.schema).is_ok_and(|own: Value| own == spelled));
    found.map(Json).ok_or_else(|| Refusal::coded(SCHEMA_NOT_FOUND, format!("{subject} has no such schema")))
}

impl Console {
    async fn schema(&self, id: &str) -> Result<(i32, String), Refusal> {
        let unknown = || Refusal::coded(SCHEMA_NOT_FOUND, format!("no schema has the id {id}"));
        let id = id.parse().map_err(|_| unknown())?;
        let own = self.store.schema(id).await.map_err(store_error)?;
        // A record read with another's schema would be nonsense, and might not fail.
        let published = self.store.schemas_published_as(id).await.map_err(store_error)?;
        if published.iter().any(|schema| Some(schema) != own.as_ref()) {
            let message = format!("records carry the id {id} from an external registry; ask that one");
            return Err(Refusal::coded(SCHEMA_NOT_FOUND, message));
        }
        Ok((id, own.ok_or_else(unknown)?))
    }

    async fn subjects(&self) -> Result<BTreeMap<String, Vec<Version>>, Refusal> {
        let mut subjects = BTreeMap::<String, Vec<Version>>::new();
        for stored in self.store.schemas().await.map_err(store_error)? {
            let subject = foldline_avro::subject(&stored.record_schema).map_err(store_error)?;
            let versions = subjects.entry(subject.clone()).or_default();
            let version = versions.len() as u32 + 1;
            versions.push(Version { subject, version, id: stored.id, schema: stored.record_schema });
        }
        Ok(subjects)
    }

    async fn versions(&self, subject: &str) -> Result<Vec<Version>, Refusal> {
        let unknown = || Refusal::coded(SUBJECT_NOT_FOUND, format!("no subject is named {subject:?}"));
        self.subjects().await?.remove(subject).ok_or_else(unknown)
    }
}

fn store_error(error: impl std::fmt::Display) -> Refusal {
    Refusal::coded(STORE_ERROR, error)
}
