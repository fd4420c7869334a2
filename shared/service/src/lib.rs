//! What every service has: settings, structured logs, traces, `/metrics`, `/healthz`, `/readyz`, and a clean exit.

mod access;
mod health;
mod http;
mod logs;
mod otlp;
mod process;
mod settings;
mod waiting;

pub use access::{Access, AccessSettings, Role};
pub use health::{listen, measure_at_scrape, probes, set_ready};
pub use http::serve;
pub use process::run;
pub use settings::{LogFormat, Settings};
/// Cancelled when the process is asked to end.
pub use tokio_util::sync::CancellationToken as Shutdown;
