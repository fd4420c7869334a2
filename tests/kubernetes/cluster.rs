//! A Kubernetes control plane on loopback: etcd, the API server, and the controllers that make pods.

use anyhow::{Result, ensure};
use foldline_servers::Port;
use harness::{Launch, Process, until};
use reqwest::{Certificate, Method};
use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

use super::{http, items, tool, write};

/// It enforces the restricted level of pod security.
pub const NAMESPACE: &str = "orders";

pub struct Cluster {
    url: String,
    token: String,
    client: reqwest::Client,
    kubeconfig: String,
    _processes: [Process; 3],
    folder: TempDir,
}

impl Cluster {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let home = folder.path().display().to_string();
        let ports = [(); 3].map(|()| Port::free().unwrap());
        let [api_port, etcd_port, peer_port] = ports.each_ref().map(Port::number);
        let (url, token) = (format!("https://127.0.0.1:{api_port}"), Uuid::new_v4().to_string());
        let etcd = etcd(&home, etcd_port, peer_port);
        write(folder.path(), "tokens", format!("{token},admin,admin,system:masters"));
        let mut api_server = api_server(&home, api_port, etcd_port);

        let certificate = format!("{home}/apiserver.crt");
        let client = until("the API server is ready", async || -> Result<_> {
            api_server.assert_running();
            let client = http().add_root_certificate(Certificate::from_pem(&std::fs::read(&certificate)?)?).build()?;
            client.get(format!("{url}/readyz")).bearer_auth(&token).send().await?.error_for_status()?;
            Ok(client)
        })
        .await;

        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": NAMESPACE}}],
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": certificate}}],
            "users": [{"name": "admin", "user": {"token": token}}],
        });
        let kubeconfig = write(folder.path(), "kubeconfig", kubeconfig.to_string());
        let controllers = tool("kube-controller-manager")
            .args(["--kubeconfig", &kubeconfig, "--leader-elect=false", "--secure-port=0"])
            .args(["--controllers=deployment,replicaset,job,serviceaccount,garbagecollector"])
            .spawn();
        let cluster = Self { url, token, client, kubeconfig, _processes: [controllers, api_server, etcd], folder };
        cluster.add_restricted_namespace().await;
        cluster
    }

    /// Also shows that the level is in force, without which admitting a pod would prove nothing.
    async fn add_restricted_namespace(&self) {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = json!({"metadata": {"name": NAMESPACE, "labels": labels}});
        self.call(Method::POST, "/api/v1/namespaces", Some(namespace)).await.unwrap();
        until("the controllers run", async || !self.list("v1", "serviceaccounts").await.is_empty()).await;
        let pod = json!({"metadata": {"name": "plain"}, "spec": {"containers": [{"name": "plain", "image": "plain"}]}});
        let refusal = self.call(Method::POST, &path("v1", "pods"), Some(pod)).await.unwrap_err().to_string();
        assert!(refusal.contains("violates PodSecurity"), "{refusal}");
    }

    /// Lets the API server store a kind of resource whose operator is not here. No field of it is checked.
    pub async fn define(&self, api: &str, kind: &str) {
        let (group, version) = api.split_once('/').unwrap();
        let plural = kind.to_lowercase() + "s";
        let anything = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": anything}],
            },
        });
        let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        self.call(Method::POST, definitions, Some(definition)).await.unwrap();
        until(&format!("{kind} is served"), async || self.call(Method::GET, &path(api, &plural), None).await).await;
    }

    pub async fn list(&self, api: &str, plural: &str) -> Vec<Value> {
        items(&self.call(Method::GET, &path(api, plural), None).await.unwrap()["items"]).cloned().collect()
    }

    pub async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let format = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token);
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let response = request.header("content-type", format).body(body).send().await?;
        ensure!(response.status().is_success(), "{path}: {}", response.text().await?);
        Ok(response.json().await?)
    }

    pub fn helm(&self, args: &[&str]) -> Launch {
        tool("helm").args(args).env("KUBECONFIG", &self.kubeconfig).env("HOME", self.folder.path())
    }
}

/// Where the API server keeps a resource of the namespace.
pub fn path(api: &str, resource: &str) -> String {
    let root = if api == "v1" { "api" } else { "apis" };
    format!("/{root}/{api}/namespaces/{NAMESPACE}/{resource}")
}

fn etcd(home: &str, port: u16, peer_port: u16) -> Process {
    let (clients, peers) = (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{peer_port}"));
    tool("etcd")
        .args(["--data-dir", &format!("{home}/etcd"), "--initial-cluster", &format!("default={peers}")])
        .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
        .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
        .spawn()
}

/// It makes its own certificate in `home`, and that key signs service accounts' tokens too.
fn api_server(home: &str, port: u16, etcd_port: u16) -> Process {
    let key = format!("{home}/apiserver.key");
    tool("kube-apiserver")
        .args(["--etcd-servers", &format!("http://127.0.0.1:{etcd_port}"), "--secure-port", &port.to_string()])
        .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"])
        .args(["--cert-dir", home, "--token-auth-file", &format!("{home}/tokens"), "--authorization-mode=RBAC"])
        .args(["--service-account-key-file", &key, "--service-account-signing-key-file", &key])
        .args(["--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.0.0.0/24"])
        .spawn()
}
