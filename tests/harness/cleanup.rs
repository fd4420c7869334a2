//! Removes what a world left on the shared servers. Private servers go away whole.

use std::collections::BTreeMap;

use anyhow::Result;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::DEADLINE;
use crate::world::{connect_to_redis, http, redis_keys};

pub(crate) struct Cleanup {
    /// All namespaces have one length, so none is the start of another.
    pub namespace: String,
    pub servers: BTreeMap<String, String>,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // The test's runtime cannot be blocked on from within, so the work gets a thread and a runtime of its own.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
                for (setting, url) in &self.servers {
                    if let Err(error) = runtime.block_on(remove(&self.namespace, setting, url)) {
                        eprintln!("{} was not removed from {setting}: {error:#}", self.namespace);
                    }
                }
            });
        });
    }
}

async fn remove(namespace: &str, setting: &str, url: &str) -> Result<()> {
    let removal = async {
        match setting {
            "DATABASE_URL" => drop_database(namespace, url).await,
            "KAFKA_BROKERS" => delete_topics(namespace, url).await,
            "ELASTICSEARCH_URL" => delete_indices(namespace, url.trim_end_matches('/')).await,
            _ => delete_keys(namespace, url).await,
        }
    };
    tokio::time::timeout(DEADLINE, removal).await?
}

async fn drop_database(name: &str, url: &str) -> Result<()> {
    let mut admin = PgConnection::connect(url).await?;
    sqlx::raw_sql(AssertSqlSafe(format!("drop database {name} with (force)"))).execute(&mut admin).await?;
    Ok(admin.close().await?)
}

/// The groups' offsets go with the topics, and the broker then expires the groups.
async fn delete_topics(namespace: &str, brokers: &str) -> Result<()> {
    let admin: AdminClient<DefaultClientContext> = ClientConfig::new().set("bootstrap.servers", brokers).create()?;
    let metadata = admin.inner().fetch_metadata(None, DEADLINE)?;
    let topics: Vec<_> =
        metadata.topics().iter().map(|topic| topic.name()).filter(|name| name.starts_with(namespace)).collect();
    if !topics.is_empty() {
        admin.delete_topics(&topics, &AdminOptions::new()).await?;
    }
    Ok(())
}

async fn delete_indices(namespace: &str, url: &str) -> Result<()> {
    let client = http().build()?;
    let listing = client.get(format!("{url}/{namespace}*/_alias?expand_wildcards=all")).send().await?;
    let indices: BTreeMap<String, Value> = listing.error_for_status()?.json().await?;
    for index in indices.keys() {
        client.delete(format!("{url}/{index}")).send().await?.error_for_status()?;
    }
    Ok(())
}

async fn delete_keys(namespace: &str, url: &str) -> Result<()> {
    let mut redis = connect_to_redis(url, None).await?;
    for keys in redis_keys(&mut redis, &format!("{namespace}:*")).await?.chunks(10_000) {
        redis::cmd("UNLINK").arg(keys).exec_async(&mut redis).await?;
    }
    Ok(())
}
