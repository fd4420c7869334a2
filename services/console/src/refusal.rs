//! Every error has the shape that Confluent's clients expect, so the console has only one.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use foldline::engine::Class;

pub struct Refusal {
    status: StatusCode,
    code: u32,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, code: status.as_u16().into(), message: message.to_string() }
    }

    /// With one of the registry's codes, which are an HTTP status and two more digits.
    pub fn coded(code: u16, message: impl Display) -> Self {
        let status = StatusCode::from_u16(code / 100).expect("a code starts with a status");
        Self { code: code.into(), ..Self::new(status, message) }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(serde_json::json!({"error_code": self.code, "message": self.message}))).into_response()
    }
}

impl From<foldline::Error> for Refusal {
    fn from(error: foldline::Error) -> Self {
        let status = match error.class {
            Class::Transient => StatusCode::SERVICE_UNAVAILABLE,
            Class::Conflict | Class::Fatal => StatusCode::CONFLICT,
            Class::Poison => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

macro_rules! from_rejection {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Refusal {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text())
            }
        }
    )*};
}
from_rejection!(JsonRejection, PathRejection, QueryRejection);

pub async fn no_such_path() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "the console has no such path")
}
