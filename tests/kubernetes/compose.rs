//! What can be known of `docker-compose.yml` without a Docker engine.

use std::collections::BTreeMap;
use std::path::Path;

use harness::Launch;
use serde_json::Value;

use super::{items, read, repository, text, tool};

async fn services() -> BTreeMap<String, Value> {
    let config = tool("docker-compose").args(["-f", &repository("docker-compose.yml"), "config", "--format", "json"]);
    let mut config: Value = serde_json::from_str(&config.output().await.success()).unwrap();
    serde_json::from_value(config["services"].take()).unwrap()
}

#[tokio::test]
#[ignore = "needs the tools of cargo xtask kubernetes"]
async fn compose_publishes_on_loopback_only_and_lets_projectors_scale() {
    let services = services().await;
    assert!(services.contains_key("search-projector"));
    for (name, service) in services {
        assert!(items(&service["ports"]).all(|port| port["host_ip"] == "127.0.0.1"), "{name}");
        assert!(!name.ends_with("-projector") || service["ports"].is_null() && service["container_name"].is_null());
        assert!(service["healthcheck"].is_object() || name == "migrate" || name == "traffic", "{name}");
        for mount in items(&service["volumes"]).filter(|volume| volume["type"] == "bind") {
            assert!(Path::new(text(&mount["source"])).exists(), "{mount}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the tools of cargo xtask kubernetes"]
async fn compose_runs_binaries_of_the_image_with_settings_that_they_know() {
    let dockerfile = read(repository("deploy/Dockerfile"));
    let binaries = dockerfile.lines().find_map(|line| line.strip_prefix("ARG BINARIES=")).unwrap().trim_matches('"');
    let scrape_settings = read(repository("deploy/prometheus/prometheus.yml"));
    let services = services().await;
    for binary in binaries.split(' ') {
        let (name, service) = services.iter().find(|(_, service)| service["command"][0] == binary).expect(binary);
        let help = Launch::new(binary, &BTreeMap::new()).args(items(&service["command"]).skip(1).map(text));
        let help = help.args(["--help"]).output().await.success();
        for setting in service["environment"].as_object().unwrap().keys() {
            assert!(help.contains(setting), "{name} has no setting {setting}");
        }
        assert!(name == "migrate" || scrape_settings.contains(name), "{name} is not scraped");
    }
}
