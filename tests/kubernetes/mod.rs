//! The chart, the Compose file, the alerts and the dashboards. `cargo xtask kubernetes` puts their tools on the PATH.

mod chart;
mod cluster;
mod compose;
mod monitoring;
mod node;
mod privileges;
mod prometheus;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use harness::{DEADLINE, Launch};
use serde_json::Value;

/// A path in the repository.
fn repository(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Writes a file into `folder`, and gives its path.
fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.join(name);
    fs::write(&path, content).unwrap();
    path.display().to_string()
}

fn tool(program: &str) -> Launch {
    Launch::program(program, &BTreeMap::new())
}

/// `helm template` on the example of production values, which names no real server.
fn render_example() -> Launch {
    tool("helm").args(["template", "shop", &repository("helm/foldline"), "-f", &example_values()])
}

fn example_values() -> String {
    repository("helm/production-values.yaml")
}

fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(DEADLINE)
}

/// The items of an array that may be absent.
fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
