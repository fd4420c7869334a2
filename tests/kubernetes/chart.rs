//! The Helm chart, on a real control plane.

use harness::{Model, TOKEN, until};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::cluster::{Cluster, NAMESPACE, path};
use super::node::Node;
use super::privileges::Restricted;
use super::{example_values, http, items, read, render_example, repository, text, tool, write};

#[tokio::test]
#[ignore = "needs the tools of cargo xtask kubernetes"]
async fn a_release_runs_the_pipeline_through_install_upgrade_and_uninstall() {
    let (servers, cluster) = tokio::join!(Restricted::start(), Cluster::start());
    let world = &servers.world;
    let (chart, values) = (repository("helm/foldline"), values_for(&servers, &cluster).await);
    let mut node = Node::new(&cluster);

    node.helm(&["install", "shop", &chart, "-f", &values, "--wait"]).await;
    assert_eq!(node.containers().count(), 6);
    place_order(&mut node, "before").await;
    node.helm(&["test", "shop"]).await;
    assert_eq!(world.differences(Model::ALL).await.unwrap(), [""; 0]);

    let lanes = json!({"image": {"tag": "next"}, "services": {
        "search-projector": {"lane": "high"},
        "search-low": {"command": ["search-projector"], "uses": ["kafka", "elasticsearch"], "lane": "low"},
    }});
    let lanes = write(world.folder(), "lanes.json", lanes.to_string());
    node.helm(&["upgrade", "shop", &chart, "-f", &values, "-f", &lanes, "--wait"]).await;
    until("only the new pods run", async || {
        node.sync().await;
        node.containers().count() == 7 && node.containers().all(|container| container.spec["image"] == "foldline:next")
    })
    .await;
    world.foldline(&["rebuild", "--all"]).await;
    place_order(&mut node, "after").await;
    let low = r#"select foldline.append('order-low', 0, '[{"type":"OrderCreated","data":{}}]', priority => 'low')"#;
    servers.run_as("foldline_writer", low).await.unwrap();
    node.helm(&["test", "shop"]).await;
    assert_eq!(world.differences(Model::ALL).await.unwrap(), [""; 0]);
    assert_eq!(node.completed, ["foldline migrate", "foldline wait --timeout 120"].repeat(2));
    servers.assert_only_the_owner_can_change_an_event().await;

    node.helm(&["uninstall", "shop"]).await;
    until("every pod has stopped", async || {
        node.sync().await;
        node.containers().count() == 0
    })
    .await;
    let kinds = [("v1", "pods"), ("v1", "services"), ("batch/v1", "jobs"), ("policy/v1", "poddisruptionbudgets")];
    for (api, plural) in kinds {
        until(&format!("no {plural} are left"), async || cluster.list(api, plural).await.is_empty()).await;
    }
}

/// Makes the release's Secret, and gives a values file that points at the world's servers.
async fn values_for(servers: &Restricted, cluster: &Cluster) -> String {
    let (world, settings) = (&servers.world, &servers.world.settings);
    let data = json!({
        "service": servers.database_url("foldline_service"),
        "owner": servers.database_url("foldline_owner"),
        "api": servers.database_url("foldline_api"),
        "redis": servers.redis_url(),
        "token": TOKEN,
    });
    let role = |key| json!({"settings": {"DATABASE_URL": {"secret": "credentials", "key": key}}});
    let secret = json!({"metadata": {"name": "credentials"}, "stringData": data});
    cluster.call(Method::POST, &path("v1", "secrets"), Some(secret)).await.unwrap();
    let values = json!({
        "image": {"repository": "foldline"},
        "defaults": {"replicas": 1},
        "migration": role("owner"),
        "services": {"stats-projector": role("owner"), "order-api": role("api")},
        "settings": {
            "common": {"FOLDLINE_NAMESPACE": world.namespace, "FOLDLINE_PARKED_LIMIT": 1_000_000},
            "postgres": {"DATABASE_URL": {"secret": "credentials", "key": "service"}},
            "kafka": {"KAFKA_BROKERS": settings["KAFKA_BROKERS"], "KAFKA_PARTITIONS": 2},
            "elasticsearch": {"ELASTICSEARCH_URL": settings["ELASTICSEARCH_URL"]},
            "redis": {"REDIS_URL": {"secret": "credentials", "key": "redis"}},
            "tokens": {"FOLDLINE_TOKEN_FILE": {"secret": "credentials", "key": "token"}},
        },
    });
    write(world.folder(), "values.json", values.to_string())
}

/// Writes an order through the API's pod, and reads it back from every source.
async fn place_order(node: &mut Node<'_>, id: &str) {
    let api = node.containers().find(|container| container.spec["name"] == "order-api").unwrap().url("http").await;
    let client = http().build().unwrap();
    let create = client.post(format!("{api}/orders")).json(&json!({"orderId": id, "customerId": "c1"}));
    create.bearer_auth(TOKEN).send().await.unwrap().error_for_status().unwrap();
    for source in ["live", "postgres", "search", "cache"] {
        let url = format!("{api}/orders/{id}?from={source}&after=order-{id}@1");
        until(&url, async || client.get(&url).bearer_auth(TOKEN).send().await?.error_for_status()).await;
    }
}

#[tokio::test]
#[ignore = "needs the tools of cargo xtask kubernetes"]
async fn every_option_is_admitted_and_autoscalers_stop_at_the_partition_count() {
    let cluster = Cluster::start().await;
    let operator = "monitoring.coreos.com/v1";
    for (api, kind) in
        [(operator, "ServiceMonitor"), (operator, "PrometheusRule"), ("keda.sh/v1alpha1", "ScaledObject")]
    {
        cluster.define(api, kind).await;
    }
    // No node serves these pods, since the example's servers do not exist.
    let install = ["install", "shop", &repository("helm/foldline"), "-f", &example_values(), "--no-hooks"];
    cluster.helm(&install).output().await.success();
    // Four Deployments of two, and four that start at one because an autoscaler owns their replicas.
    until("every pod is admitted", async || cluster.list("v1", "pods").await.len() == 12).await;

    let spec = async |api, plural: &str, name: &str| {
        let resource = path(api, &format!("{plural}/shop-foldline{name}"));
        cluster.call(Method::GET, &resource, None).await.unwrap()["spec"].take()
    };
    assert_eq!(spec("keda.sh/v1alpha1", "scaledobjects", "-stats-projector").await["maxReplicaCount"], 8);
    assert_eq!(spec("autoscaling/v2", "horizontalpodautoscalers", "-cache-projector").await["maxReplicas"], 8);
    assert_eq!(spec("autoscaling/v2", "horizontalpodautoscalers", "-order-api").await["maxReplicas"], 12);
    let relay = spec("apps/v1", "deployments", "-outbox-relay").await.to_string();
    assert!(relay.contains("KAFKA_PASSWORD_FILE") && !relay.contains("FOLDLINE_TOKEN"), "{relay}");
    for (name, has_it) in [("-console", true), ("-order-api", false)] {
        let pod = spec("apps/v1", "deployments", name).await.to_string();
        assert_eq!(pod.contains("FOLDLINE_SCHEMA_TOKEN_FILE"), has_it, "{pod}");
    }
    assert_eq!(items(&spec("networking.k8s.io/v1", "networkpolicies", "").await["ingress"]).count(), 2);

    let installation = format!("{NAMESPACE}/shop");
    assert_eq!(
        spec(operator, "servicemonitors", "").await["endpoints"][0]["relabelings"][0]["replacement"],
        installation
    );
    assert_rules_watch_only(&installation, &spec(operator, "prometheusrules", "").await).await;

    let maps = cluster.list("v1", "configmaps").await;
    let shipped = maps.iter().flat_map(|map| map["data"].as_object().unwrap().values()).map(text);
    let sources =
        ["freshness", "pipeline"].map(|name| read(repository(&format!("deploy/grafana/dashboards/{name}.json"))));
    assert_eq!(shipped.collect::<Vec<_>>(), sources);
}

async fn assert_rules_watch_only(installation: &str, rules: &Value) {
    let folder = TempDir::new().unwrap();
    let file = write(folder.path(), "rules.json", rules.to_string());
    tool("promtool").args(["check", "rules", &file]).output().await.success();
    let expressions: Vec<_> = items(&rules["groups"][0]["rules"]).map(|rule| text(&rule["expr"])).collect();
    assert_eq!(expressions.len(), read(repository("deploy/prometheus/rules.yml")).matches(" expr:").count());
    for expression in expressions {
        assert!(expression.contains(&format!("installation={installation:?}")), "{expression}");
    }
}

#[tokio::test]
#[ignore = "needs the tools of cargo xtask kubernetes"]
async fn bad_values_are_refused_by_name() {
    let cases = [
        ("services.console.replica=3", "replica"),
        ("services.search-projector.lane=middle", "/services/search-projector/lane"),
        ("settings.kafka.KAFKA_PASSWORD=plain", "/settings/kafka/KAFKA_PASSWORD"),
        ("settings.redis.REDIS_URL=redis://:plain@cache", "/settings/redis/REDIS_URL"),
        ("settings.redis.REDIS_URL=", "cache-projector needs REDIS_URL"),
        ("services.console.uses={token}", "console uses \"token\""),
        ("services.console.autoscaling.mode=lag", "console cannot scale on lag"),
        ("monitoring.prometheusUrl=", "needs monitoring.prometheusUrl"),
        ("image.repository=", "image.repository is needed"),
    ];
    for (value, complaint) in cases {
        let output = render_example().args(["--set", value]).output().await;
        assert!(!output.status.success() && output.stderr.contains(complaint), "{value}: {}", output.stderr);
    }
}
