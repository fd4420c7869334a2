//! The headers of a command.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};
use utoipa::IntoParams;

use crate::input::Id;
use crate::problem::Problem;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Conditions {
    /// Refuses with 412 unless the order is at this version. It is the `ETag` of an earlier answer.
    #[param(rename = "If-Match", value_type = Option<String>, nullable = false, pattern = r#"^"[0-9]+"$"#)]
    pub expected: Option<u64>,
    /// Makes a retry safe: the same request with the same key gets the first answer, and changes nothing.
    #[param(rename = "Idempotency-Key", value_type = Option<String>, nullable = false, min_length = 1, max_length = 200)]
    pub key: Option<Id>,
    /// W3C trace context, which is stored with the event. An invalid one is ignored.
    #[param(nullable = false)]
    pub traceparent: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for Conditions {
    type Rejection = Problem;

    async fn from_request_parts(Parts { headers, .. }: &mut Parts, _: &S) -> Result<Self, Problem> {
        let version =
            |tag: &str| tag.trim_matches('"').parse().map_err(|_| r#"must be one version, such as "3""#.into());
        let traceparent = headers.get("traceparent").and_then(|value| value.to_str().ok());
        Ok(Self {
            expected: read(headers, "If-Match", |tag| (tag != "*").then(|| version(tag)).transpose())?.flatten(),
            key: read(headers, "Idempotency-Key", |key| key.to_owned().try_into())?,
            traceparent: traceparent.filter(|text| is_traceparent(text)).map(Into::into),
        })
    }
}

/// The header whose value `If-Match` takes.
pub fn etag(version: u64) -> [(HeaderName, String); 1] {
    [(header::ETAG, format!("\"{version}\""))]
}

fn read<T>(headers: &HeaderMap, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, Problem> {
    let Some(value) = headers.get(name) else { return Ok(None) };
    let text = value.to_str().map_err(|_| "must be ASCII".into());
    text.and_then(parse).map(Some).map_err(|cause| Problem::invalid(name, cause))
}

fn is_traceparent(text: &str) -> bool {
    let is_hex =
        |part: &str, digits| part.len() == digits && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    let is_id = |part: &str, digits| is_hex(part, digits) && part.bytes().any(|digit| digit != b'0');
    matches!(Vec::from_iter(text.split('-'))[..],
        ["00", trace, span, flags] if is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2))
}
