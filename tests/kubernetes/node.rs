//! Stands in for a kubelet: runs each pod's command as a plain process, and reports what becomes of it.
//!
//! Two things differ from a container. Secrets are mounted under a temporary folder, and each port that the pod
//! declares becomes a free one on loopback.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::{Launch, Process, until};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::cluster::{Cluster, path};
use super::{http, items, text, write};

pub struct Node<'a> {
    cluster: &'a Cluster,
    /// By the pod's unique id.
    running: BTreeMap<String, Container>,
    /// The command of each pod that has run to a good end.
    pub completed: Vec<String>,
}

pub struct Container {
    pub spec: Value,
    process: Process,
    /// What the process calls the listener behind each named port.
    listeners: BTreeMap<String, String>,
    _secrets: TempDir,
}

impl<'a> Node<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, running: BTreeMap::new(), completed: Vec::new() }
    }

    /// Runs a Helm command that must succeed, and serves pods meanwhile.
    pub async fn helm(&mut self, args: &[&str]) {
        let mut helm = self.cluster.helm(args).spawn();
        until(&format!("helm {args:?} ends"), async || {
            self.sync().await;
            helm.status()
        })
        .await;
        helm.output().await.success();
    }

    pub fn containers(&mut self) -> impl Iterator<Item = &mut Container> {
        self.running.values_mut()
    }

    /// Starts the pods that are new, and stops those that are gone.
    pub async fn sync(&mut self) {
        let pods = self.cluster.list("v1", "pods").await;
        let gone = |id: &String, _: &mut Container| pods.iter().all(|pod| pod["metadata"]["uid"] != *id);
        for (_, mut container) in self.running.extract_if(.., gone).collect::<Vec<_>>() {
            assert!(container.process.terminate().await.success(), "{} ended badly", container.spec["name"]);
        }
        for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Pending") {
            let status = self.run(pod).await;
            let resource = format!("pods/{}/status", text(&pod["metadata"]["name"]));
            let patch = Some(json!({"status": status}));
            self.cluster.call(Method::PATCH, &path("v1", &resource), patch).await.unwrap();
        }
    }

    /// Runs a pod to its end, or until its probes answer, and gives its new status.
    async fn run(&mut self, pod: &Value) -> Value {
        let mut container = Container::start(self.cluster, &pod["spec"]).await;
        if pod["spec"]["restartPolicy"] == "Never" {
            container.process.output().await.success();
            self.completed.push(items(&container.spec["command"]).map(text).collect::<Vec<_>>().join(" "));
            return json!({"phase": "Succeeded"});
        }
        container.probe("readinessProbe").await;
        container.probe("livenessProbe").await;
        self.running.insert(text(&pod["metadata"]["uid"]).into(), container);
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    }
}

impl Container {
    async fn start(cluster: &Cluster, pod: &Value) -> Self {
        let spec = pod["containers"][0].clone();
        let secrets = TempDir::new().unwrap();
        let files = mount_secrets(cluster, pod, secrets.path()).await;
        let (mut settings, mut listeners) = (BTreeMap::new(), BTreeMap::new());
        for variable in items(&spec["env"]) {
            let (name, reference) = (text(&variable["name"]), &variable["valueFrom"]["secretKeyRef"]);
            let mut value = match variable["value"].as_str() {
                Some(value) => files.get(value).cloned().unwrap_or_else(|| value.into()),
                None => secret(cluster, &reference["name"], &reference["key"]).await,
            };
            let port = items(&spec["ports"]).find(|port| value == format!("0.0.0.0:{}", port["containerPort"]));
            if let Some(port) = port {
                let listener = name.trim_start_matches("FOLDLINE_").trim_end_matches("_ADDR").to_lowercase();
                listeners.insert(text(&port["name"]).to_owned(), listener);
                value = "127.0.0.1:0".into();
            }
            settings.insert(name.to_owned(), value);
        }
        assert_eq!(listeners.len(), items(&spec["ports"]).count(), "a port has no setting that listens on it: {spec}");
        let process = Launch::new(text(&spec["command"][0]), &settings).args(items(&spec["command"]).skip(1).map(text));
        Self { process: process.spawn(), spec, listeners, _secrets: secrets }
    }

    /// Where the port of this name is served.
    pub async fn url(&mut self, port: &str) -> String {
        self.process.url(&self.listeners[port]).await
    }

    async fn probe(&mut self, kind: &str) {
        let probe = self.spec[kind]["httpGet"].clone();
        let url = self.url(text(&probe["port"])).await + text(&probe["path"]);
        let client = http().build().unwrap();
        until(&format!("the {kind} of {} answers", self.spec["name"]), async || {
            self.process.assert_running();
            client.get(&url).send().await?.error_for_status()
        })
        .await;
    }
}

/// Writes the pod's secret files into `folder`, and maps each one's path in the container to its path here.
async fn mount_secrets(cluster: &Cluster, pod: &Value, folder: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for mount in items(&pod["containers"][0]["volumeMounts"]) {
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
        for source in items(&volume["projected"]["sources"]) {
            for item in items(&source["secret"]["items"]) {
                let content = secret(cluster, &source["secret"]["name"], &item["key"]).await;
                let name = text(&item["path"]);
                files.insert(format!("{}/{name}", text(&mount["mountPath"])), write(folder, name, content));
            }
        }
    }
    files
}

async fn secret(cluster: &Cluster, name: &Value, key: &Value) -> String {
    let secret = cluster.call(Method::GET, &path("v1", &format!("secrets/{}", text(name))), None).await.unwrap();
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][text(key)])).unwrap()).unwrap()
}
