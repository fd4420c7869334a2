use std::net::SocketAddr;

use foldline_engine::{Error, Result, Secret};
use reqwest::Url;

use crate::http::DEFAULT_TIMEOUT_SECONDS;

/// The settings that every service has.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Service")]
pub struct Settings {
    /// Where /metrics, /healthz and /readyz listen. Port 0 picks a free one, which is logged
    #[arg(long, env = "FOLDLINE_METRICS_ADDR", default_value = "127.0.0.1:0", value_name = "ADDR")]
    pub metrics_addr: SocketAddr,

    /// An HTTP connection is closed once its client has been idle or slow for this long
    #[arg(long, env = "FOLDLINE_HTTP_TIMEOUT_SECONDS", default_value_t = DEFAULT_TIMEOUT_SECONDS, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub http_timeout_seconds: u64,

    /// What to log, such as debug or info,sqlx=warn
    #[arg(long, env = "FOLDLINE_LOG", default_value = "info", value_name = "FILTER")]
    pub log: String,

    /// How to log [default: text on a terminal, and otherwise json]
    #[arg(long, env = "FOLDLINE_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    /// /healthz fails once a loop has not turned for this long. Waiting for a server takes up to 30 s a turn
    #[arg(long, env = "FOLDLINE_STUCK_SECONDS", default_value_t = 90, value_name = "SECONDS")]
    pub stuck_seconds: u64,

    /// An OpenTelemetry collector's OTLP/HTTP address, such as `http://host:4318`. Without one, no span is made
    #[arg(long, env = "OTEL_EXPORTER_OTLP_ENDPOINT", hide_env_values = true, value_name = "URL")]
    pub otlp_endpoint: Option<Secret>,

    /// The service that spans belong to [default: the program's name]
    #[arg(long, env = "OTEL_SERVICE_NAME", value_name = "NAME")]
    pub otlp_service_name: Option<String>,
}

impl Settings {
    /// The collector's address, if one is set.
    pub fn otlp_url(&self) -> Result<Option<Url>> {
        let parse = |endpoint| {
            let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| Error::fatal("OTEL_EXPORTER_OTLP_ENDPOINT is not an http:// or https:// URL"))
        };
        self.otlp_endpoint.as_ref().map(Secret::expose).filter(|endpoint| !endpoint.is_empty()).map(parse).transpose()
    }
}

/// How log lines are written to standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// An object a line
    Json,
    /// For people
    Text,
}
