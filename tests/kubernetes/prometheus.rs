//! A real Prometheus with the settings and rules of `deploy/prometheus`.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, ensure};
use foldline_servers::Port;
use harness::{Process, until};
use serde_json::{Value, json};

use super::{http, items, read, repository, text, tool, write};

pub struct Prometheus {
    url: String,
    client: reqwest::Client,
    _process: Process,
}

impl Prometheus {
    /// Scrapes these services. They take the place of discovery by DNS, and nothing else is changed.
    pub async fn start(folder: &Path, targets: &[(&str, SocketAddr)]) -> Self {
        let settings = read(repository("deploy/prometheus/prometheus.yml"));
        let (before_discovery, _) = settings.split_once("dns_sd_configs:").unwrap();
        let targets =
            targets.iter().map(|(name, addr)| json!({"targets": [addr], "labels": {"__meta_dns_name": name}}));
        let settings = format!("{before_discovery}static_configs: {}", Value::from_iter(targets));
        write(folder, "rules.yml", read(repository("deploy/prometheus/rules.yml")));

        let reserved = Port::free().unwrap();
        let port = reserved.number();
        let mut process = tool("prometheus")
            .args(["--config.file", &write(folder, "prometheus.yml", settings)])
            .args(["--storage.tsdb.path", &folder.join("samples").display().to_string()])
            .args(["--web.listen-address", &format!("127.0.0.1:{port}")])
            .spawn();
        let (url, client) = (format!("http://127.0.0.1:{port}"), http().build().unwrap());
        until("Prometheus is ready", async || {
            process.assert_running();
            client.get(format!("{url}/-/ready")).send().await?.error_for_status()
        })
        .await;
        Self { url, client, _process: process }
    }

    /// The series that answer an instant query.
    pub async fn query(&self, expression: &str) -> Vec<Value> {
        let request = self.client.post(format!("{}/api/v1/query", self.url)).form(&[("query", expression)]);
        let answer: Value = request.send().await.unwrap().json().await.unwrap();
        assert_eq!(answer["status"], "success", "{expression}: {answer}");
        items(&answer["data"]["result"]).cloned().collect()
    }

    /// The value of a query that has exactly one series.
    pub async fn value(&self, expression: &str) -> Result<f64> {
        let series = self.query(expression).await;
        ensure!(series.len() == 1, "{expression} gives {series:?}");
        Ok(text(&series[0]["value"][1]).parse()?)
    }

    /// Waits until a query has exactly one series, and its value is as wanted.
    pub async fn shows(&self, expression: &str, wanted: impl Fn(f64) -> bool) {
        until(&format!("{expression} is as expected"), async || {
            let value = self.value(expression).await?;
            ensure!(wanted(value), "it is {value}");
            Ok(())
        })
        .await;
    }
}
