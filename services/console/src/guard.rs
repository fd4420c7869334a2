//! Who may ask, and what a browser may do with the answers.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use foldline::process::{Access, Role};

use crate::refusal::Refusal;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Refuses a request without a token, and notes the [`Role`] of the others.
pub async fn admit(State(access): State<Access>, mut request: Request, next: Next) -> Response {
    let Some(role) = access.role(request.headers()) else {
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="Foldline", charset="UTF-8""#)];
        let message = "give the token as a bearer token, or as the password of basic authentication";
        return (challenge, Refusal::new(StatusCode::UNAUTHORIZED, message)).into_response();
    };
    request.extensions_mut().insert(role);
    next.run(request).await
}

/// Lets only the full token change anything, and not at the bidding of another site.
///
/// A browser too old to send `Sec-Fetch-Site` is safe as well: every change is a DELETE or has a JSON content type,
/// which another site may send only after a preflight, and no preflight is ever granted.
pub async fn protect_changes(request: Request, next: Next) -> Result<Response, Refusal> {
    if !request.method().is_safe() {
        if request.extensions().get() != Some(&Role::Writer) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "this token may only read"));
        }
        if request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "another site may not operate the console"));
        }
    }
    Ok(next.run(request).await)
}

/// Keeps an answer out of caches, frames and other sites, and lets the page run only its own files.
pub async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
