//! What every request passes before its handler.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use foldline::process::{Access, Role};
use prometheus::{HistogramVec, register_histogram_vec};
use tokio::sync::Semaphore;

use crate::problem::Problem;

static REQUEST_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    let buckets = vec![0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
    register_histogram_vec!("foldline_http_request_seconds", "Time to answer a request", &["route", "status"], buckets)
        .expect("the name is registered once")
});

pub struct Guard {
    access: Access,
    limit: u16,
    places: Semaphore,
}

impl Guard {
    pub fn new(access: Access, limit: u16) -> Self {
        Self { access, limit, places: Semaphore::new(limit.into()) }
    }
}

/// The token comes first, so that a caller without one takes no place.
pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Result<Response, Problem> {
    let Some(role) = guard.access.role(request.headers()) else {
        let detail = "give the token as a bearer token, or as the password of basic authentication";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, detail).at("Authorization"));
    };
    let writes = !request.method().is_safe();
    if writes && role < Role::Writer {
        return Err(Problem::new(StatusCode::FORBIDDEN, "this token may only read").at("Authorization"));
    } else if writes && is_from_another_site(request.headers()) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a page of another site may not send commands").at("Origin"));
    }
    let busy = |_| Problem::unavailable(format!("the limit of {} requests in progress is reached", guard.limit));
    let _place = guard.places.try_acquire().map_err(busy)?;
    Ok(next.run(request).await)
}

/// A browser that has opened /docs sends the password with any site's requests.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text(header::ORIGIN.as_str())) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text(header::HOST.as_str()),
        (None, None) => false,
    }
}

pub async fn measure(request: Request, next: Next) -> Response {
    let (started, route) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let response = next.run(request).await;
    let (route, status) = (route.as_ref().map_or("unknown", MatchedPath::as_str), response.status());
    REQUEST_SECONDS.with_label_values(&[route, status.as_str()]).observe(started.elapsed().as_secs_f64());
    response
}
