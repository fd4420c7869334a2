//! The page, whose files are built into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::Console;

macro_rules! embed {
    ($name:literal, $kind:literal) => {
        (concat!("/page/", $name), concat!($kind, "; charset=utf-8"), include_str!(concat!("../page/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    embed!("icon.svg", "image/svg+xml"),
    embed!("base.css", "text/css"),
    embed!("sections.css", "text/css"),
    embed!("api.js", "text/javascript"),
    embed!("charts.js", "text/javascript"),
    embed!("dom.js", "text/javascript"),
    embed!("findings.js", "text/javascript"),
    embed!("format.js", "text/javascript"),
    embed!("main.js", "text/javascript"),
    embed!("operations.js", "text/javascript"),
    embed!("parked.js", "text/javascript"),
    embed!("pipeline.js", "text/javascript"),
    embed!("projections.js", "text/javascript"),
    embed!("trace.js", "text/javascript"),
];

pub fn routes() -> Router<Console> {
    FILES.iter().fold(Router::new(), |routes, &(path, kind, text)| {
        routes.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    })
}
