//! Every refusal, as RFC 9457 spells it.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use foldline::engine::Class;
use foldline::reading::ReadError;
use foldline::{AppendError, DecideError, Error, LoadError};
use foldline_orders::Rejection;
use serde::Serialize;
use utoipa::ToSchema;

pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was not carried out.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// The name of the status.
    title: &'static str,
    status: u16,
    /// The cause.
    detail: String,
    /// The member of the body, the parameter or the header that is at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { title, status: status.as_u16(), detail: detail.to_string(), field: None }
    }

    pub fn at(self, field: &str) -> Self {
        Self { detail: format!("{field}: {}", self.detail), field: Some(field.into()), ..self }
    }

    pub fn invalid(field: &str, cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause).at(field)
    }

    pub fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn unconfigured(setting: &str) -> Self {
        Self::new(StatusCode::NOT_IMPLEMENTED, format!("this query needs {setting}, which is not set"))
    }

    /// A read model that someone has edited by hand.
    pub fn damaged(cause: impl Display) -> Self {
        Error::fatal(format!("the stored order cannot be read: {cause}; run `foldline verify --repair`")).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response();
        let headers: &[_] = match status {
            StatusCode::SERVICE_UNAVAILABLE => &[(header::RETRY_AFTER, "1")],
            // Chromium reads one challenge from each header, and shows no prompt for one that holds two.
            StatusCode::UNAUTHORIZED => &[
                (header::WWW_AUTHENTICATE, r#"Basic realm="Foldline", charset="UTF-8""#),
                (header::WWW_AUTHENTICATE, r#"Bearer realm="Foldline""#),
            ],
            _ => &[],
        };
        for (name, value) in headers {
            response.headers_mut().append(name, HeaderValue::from_static(value));
        }
        response
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error.class {
            Class::Transient | Class::Conflict => Self::unavailable(error),
            Class::Poison => Self::new(StatusCode::UNPROCESSABLE_ENTITY, error),
            Class::Fatal => {
                tracing::error!(%error, "a request failed");
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
            }
        }
    }
}

impl From<ReadError> for Problem {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Behind(_) => Self::unavailable(error).at("after"),
            ReadError::Server(error) => error.into(),
        }
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Invalid { field, problem } => Self::invalid(field, problem),
            Rejection::NotFound => Self::new(StatusCode::NOT_FOUND, rejection),
            Rejection::NoSuchItem => Self::new(StatusCode::NOT_FOUND, rejection).at("productId"),
            Rejection::AlreadyExists => Self::new(StatusCode::CONFLICT, rejection).at("orderId"),
            Rejection::Empty | Rejection::WrongStatus { .. } => Self::new(StatusCode::CONFLICT, rejection),
        }
    }
}

impl From<DecideError<Rejection>> for Problem {
    fn from(error: DecideError<Rejection>) -> Self {
        match error {
            DecideError::Rejected(rejection) => rejection.into(),
            DecideError::Load(LoadError::Store(error)) | DecideError::Append(AppendError::Store(error)) => error.into(),
            DecideError::Append(AppendError::WrongVersion { .. }) => Self::new(StatusCode::CONFLICT, error),
            DecideError::Load(LoadError::Unreadable { .. }) | DecideError::Append(AppendError::Refused(_)) => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, error)
            }
        }
    }
}
