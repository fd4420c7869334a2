//! Reads paths, query strings and bodies. Whatever is refused, the problem names the field.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use foldline::WriteToken;
use foldline::limits::NAME_BYTES;
use serde::de::value::{self, MapDeserializer};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::IntoParams;

use crate::problem::Problem;
use crate::{ORDER, PRODUCT};

pub const BODY_BYTES: usize = 64 * 1024;
const BODY_TIME: Duration = Duration::from_secs(10);

/// The parameters in the path.
pub struct InPath<T>(pub T);
/// The parameters after the `?`.
pub struct InQuery<T>(pub T);
/// A JSON object. An empty body counts as `{}`.
pub struct InBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let found = Path::<BTreeMap<String, String>>::from_request_parts(parts, state).await;
        let Path(found) = found.map_err(|rejection| Problem::invalid("path", rejection.body_text()))?;
        read("path", MapDeserializer::<_, value::Error>::new(found.into_iter())).map(Self)
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for InQuery<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        read("query", serde_urlencoded::Deserializer::new(pairs)).map(Self)
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for InBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let late = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, format!("it took over {BODY_TIME:?}")).at("body");
        let received = tokio::time::timeout(BODY_TIME, Bytes::from_request(request, state)).await.map_err(late)?;
        let bytes = received.map_err(|rejection| match rejection.status() {
            large @ StatusCode::PAYLOAD_TOO_LARGE => {
                Problem::new(large, format!("the limit is {BODY_BYTES} bytes")).at("body")
            }
            _ => Problem::invalid("body", rejection.body_text()),
        })?;
        let mut json = serde_json::Deserializer::from_slice(match bytes.trim_ascii() {
            [] => b"{}",
            [b'{', ..] => &bytes,
            _ => return Err(Problem::invalid("body", "must be a JSON object")),
        });
        let body = read("body", &mut json)?;
        json.end().map(|()| Self(body)).map_err(|error| Problem::invalid("body", error))
    }
}

fn read<'de, T: Deserialize<'de>>(whole: &str, from: impl Deserializer<'de>) -> Result<T, Problem> {
    serde_path_to_error::deserialize(from).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        // Serde names a missing or repeated field only in its message.
        let named = cause.split_once(" field `").and_then(|(_, rest)| rest.split('`').next());
        Problem::invalid(if matches!(&*path, "." | "?") { named.unwrap_or(whole) } else { &path }, &cause)
    })
}

/// Text that the store can hold: 1 to `BYTES` bytes, without U+0000.
#[derive(Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Text<const BYTES: usize>(String);

/// The id of a customer or a product.
pub type Id = Text<NAME_BYTES>;
/// What is left of a stream name after `order-`.
pub type OrderId = Text<{ NAME_BYTES - ORDER.len() - 1 }>;

impl<const BYTES: usize> TryFrom<String> for Text<BYTES> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.len() {
            0 => Err("must not be empty".into()),
            bytes if bytes > BYTES => Err(format!("is {bytes} bytes, and the limit is {BYTES}")),
            _ if text.contains('\0') => Err("must not hold U+0000".into()),
            _ => Ok(Self(text)),
        }
    }
}

impl<const BYTES: usize> Deref for Text<BYTES> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A parameter that is read by its type's `FromStr`.
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Self).map_err(de::Error::custom)
    }
}

/// A token of a category that these read models know, so that a misspelt one is not taken as already reflected.
#[derive(Deserialize)]
#[serde(try_from = "Parsed<WriteToken>")]
pub struct After(WriteToken);

impl TryFrom<Parsed<WriteToken>> for After {
    type Error = &'static str;

    fn try_from(Parsed(token): Parsed<WriteToken>) -> Result<Self, Self::Error> {
        let known = [ORDER, PRODUCT].contains(&token.category());
        known.then_some(Self(token)).ok_or("must name a write to an order or a product, such as order-42@3")
    }
}

impl Deref for After {
    type Target = WriteToken;

    fn deref(&self) -> &WriteToken {
        &self.0
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct OrderPath {
    /// The order's id.
    #[param(value_type = String, min_length = 1, max_length = 194, example = "42")]
    pub id: OrderId,
}
