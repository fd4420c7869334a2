//! The OpenAPI document: what the handlers declare, and what they all share.

use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::problem::{self, Problem};

const DOCUMENT: &str = "/openapi.json";

const REFUSALS: &[(&str, &str)] = &[
    ("400", "A field is invalid"),
    ("401", "The token is missing or wrong"),
    ("404", "There is no such order, line or call"),
    ("422", "A stored event cannot be read, or the idempotency key was used for another request"),
    ("503", "A server is down, the API is at its limit, or the write is not reflected yet. See Retry-After"),
];
const QUERY_REFUSALS: &[(&str, &str)] = &[("501", "The server that the query needs is not configured")];
const COMMAND_REFUSALS: &[(&str, &str)] = &[
    ("403", "The token may only read, or the request comes from a page of another site"),
    ("408", "The body came too slowly"),
    ("409", "The order's state does not allow it"),
    ("412", "The order is not at the version in If-Match"),
    ("413", "The body is too large"),
];

#[derive(OpenApi)]
#[openapi(
    info(title = "Foldline order API", description = "Pass a command's `writeToken` as `after` to read that write."),
    components(schemas(Problem))
)]
struct Outline;

/// The document before any call is added.
pub fn outline() -> utoipa::openapi::OpenApi {
    Outline::openapi()
}

/// Serves the document, and a page to try it that loads nothing from elsewhere.
pub fn pages(calls: &utoipa::openapi::OpenApi) -> SwaggerUi {
    let mut document = json!(calls);
    document["security"] = json!([{ "bearer": [] }, { "basic": [] }]);
    for scheme in ["bearer", "basic"] {
        document["components"]["securitySchemes"][scheme] = json!({ "type": "http", "scheme": scheme });
    }
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for (method, call) in paths.filter_map(Value::as_object_mut).flatten() {
        let own = if method == "get" { QUERY_REFUSALS } else { COMMAND_REFUSALS };
        for &(status, description) in REFUSALS.iter().chain(own) {
            let content = json!({ problem::MEDIA_TYPE: { "schema": { "$ref": "#/components/schemas/Problem" } } });
            call["responses"][status] = json!({ "description": description, "content": content });
        }
    }
    let config = Config::new([DOCUMENT]).validator_url("none").try_it_out_enabled(true);
    SwaggerUi::new("/docs").external_url_unchecked(DOCUMENT, document).config(config)
}
