//! The alerts, the dashboards and the autoscaler's queries.

use std::fs;
use std::path::PathBuf;

use harness::{Process, Signal, TOKEN, World, until};
use serde_json::{Value, json};

use super::prometheus::Prometheus;
use super::{items, read, render_example, repository, text, tool};

/// The console comes twice, as it does in the chart, so that a query that adds up its replicas shows.
const SERVICES: [&str; 7] =
    ["stats-projector", "search-projector", "cache-projector", "outbox-relay", "order-api", "console", "console"];

#[tokio::test]
#[ignore = "needs the tools of cargo xtask kubernetes"]
async fn every_alert_passes_a_rule_test_and_has_a_runbook_entry() {
    let [settings, rules, tests] =
        ["prometheus.yml", "rules.yml", "rules.test.yml"].map(|name| repository(&format!("deploy/prometheus/{name}")));
    tool("promtool").args(["check", "config", &settings]).output().await.success();
    tool("promtool").args(["test", "rules", &tests]).output().await.success();

    let (rules, tests, runbook) = (read(rules), read(tests), read(repository("docs/runbook.md")));
    let alerts: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert_eq!(alerts, runbook.lines().filter_map(|line| line.strip_prefix("## ")).collect::<Vec<_>>());
    for alert in alerts {
        assert!(tests.contains(&format!("- alertname: {alert}\n")), "no test sees {alert} fire");
        assert!(rules.contains(&format!("runbook.md#{}\n", alert.to_lowercase())), "{alert} has no link");
    }
}

#[tokio::test]
#[ignore = "needs the tools of cargo xtask kubernetes"]
async fn dashboards_fit_grafanas_schema_types() {
    tool("python").args([repository("deploy/grafana/check.py")]).args(dashboards()).output().await.success();
}

#[tokio::test]
#[ignore = "needs the tools of cargo xtask kubernetes"]
async fn a_killed_projector_raises_its_lag_and_alert_and_every_panel_has_data() {
    let mut world = World::new().await;
    world.set("DATABASE_POOL_SIZE", "4");
    world.foldline(&["migrate"]).await;
    let mut processes = SERVICES.map(|service| world.spawn(service));
    let mut targets = Vec::new();
    for (service, process) in SERVICES.into_iter().zip(&mut processes) {
        process.ready().await;
        targets.push((service, process.addr("metrics").await));
    }
    let prometheus = Prometheus::start(world.folder(), &targets).await;
    let [stats_projector, _, _, _, api, ..] = &mut processes;
    let (scale_stats, scale_low_search) = autoscaler_queries().await;

    traffic(api).await.env("ORDERS", "2").output().await.success();
    world.append("review-1", json!([{"type": "FitsNoSchema", "data": {}}])).await;
    world.foldline(&["wait"]).await;
    prometheus.shows(&scale_stats, |lag| lag == 0.0).await;

    stats_projector.signal(Signal::KILL);
    stats_projector.exited().await;
    world.append("order-late", Value::from(vec![json!({"type": "OrderCreated", "data": {}}); 25])).await;
    prometheus.shows(r#"projection:foldline_lag_events:max{projection="stats"}"#, |lag| lag == 25.0).await;
    prometheus.shows(&scale_stats, |lag| lag == 25.0).await;
    prometheus.shows(&scale_low_search, |lag| lag == 0.0).await;

    // The lag takes a minute to reach the alert's threshold. Meanwhile, give every panel something to show.
    let _traffic = traffic(api).await.spawn();
    world.foldline(&["rebuild", "search", "--hold"]).await;
    let lagging = r#"ALERTS{alertname="FoldlineProjectionLagging", alertstate="firing"}"#;
    until("the alert fires", async || !prometheus.query(lagging).await.is_empty()).await;
    let firing = prometheus.query(lagging).await;
    assert_eq!(firing.iter().map(|alert| &alert["metric"]["projection"]).collect::<Vec<_>>(), ["stats"]);
    prometheus.shows(r#"projection:foldline_lag_seconds:max{projection="stats"}"#, |lag| lag > 60.0).await;
    assert_every_panel_has_data(&prometheus).await;
    assert_rules_name_real_metrics(&prometheus).await;
}

async fn traffic(api: &mut Process) -> harness::Launch {
    tool("sh").args([repository("deploy/traffic.sh")]).env("API_URL", api.url("api").await).env("FOLDLINE_TOKEN", TOKEN)
}

/// What the chart tells KEDA to ask, for the example's stats projector and its low lane of search.
async fn autoscaler_queries() -> (String, String) {
    let rendered = render_example().args(["--namespace", "orders"]).output().await.success();
    let query = |projections: &str| {
        let mut queries = rendered.lines().filter_map(|line| line.trim().strip_prefix("query: "));
        let quoted = queries.find(|query| query.contains(projections)).unwrap();
        serde_json::from_str::<String>(quoted).unwrap().replace("orders/shop", "compose")
    };
    (query("stats|stock"), query("search"))
}

fn dashboards() -> Vec<PathBuf> {
    let files = fs::read_dir(repository("deploy/grafana/dashboards")).unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    files
}

/// A query has data if some series has a number, and every label that the legend shows.
async fn assert_every_panel_has_data(prometheus: &Prometheus) {
    for file in dashboards() {
        let dashboard: Value = serde_json::from_str(&read(file)).unwrap();
        for target in items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])) {
            let query = text(&target["expr"]).replace("$installation", "compose").replace("$__rate_interval", "1m");
            let legend = text(&target["legendFormat"]).split("{{").skip(1);
            let labels: Vec<_> = legend.map(|rest| rest.split_once("}}").unwrap().0).collect();
            let shows = |series: &Value| {
                series["value"][1] != "NaN" && labels.iter().all(|label| series["metric"][label].is_string())
            };
            until(&format!("{query} has data"), async || prometheus.query(&query).await.iter().any(shows)).await;
        }
    }
}

/// Rule tests invent their series, so only this shows that an alert watches something that is exported.
async fn assert_rules_name_real_metrics(prometheus: &Prometheus) {
    let rules = read(repository("deploy/prometheus/rules.yml"));
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_:".contains(letter));
    for metric in words.filter(|word| word.contains("foldline_")) {
        until(&format!("{metric} is scraped"), async || !prometheus.query(metric).await.is_empty()).await;
    }
}
