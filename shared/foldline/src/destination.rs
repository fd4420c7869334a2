use std::sync::Arc;

use foldline_engine::{Result, Sink};
use foldline_postgres::{TableSink, Tables};

use crate::Servers;

/// Where a projection's output goes: [`Tables`], an `Index`, `Hashes`, or an `Arc` of a [`Sink`] of your own.
pub trait Destination: Send + Sync + 'static {
    /// The sink on these servers. It fails, naming the setting, if the server that it needs is not configured.
    fn sink(&self, servers: &Servers) -> Result<Arc<dyn Sink>>;
}

impl<S: Sink + 'static> Destination for Arc<S> {
    fn sink(&self, _: &Servers) -> Result<Arc<dyn Sink>> {
        Ok(self.clone())
    }
}

impl Destination for Tables {
    fn sink(&self, servers: &Servers) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(TableSink::new(&servers.store, self.clone())))
    }
}

#[cfg(feature = "elasticsearch")]
impl Destination for foldline_elasticsearch::Index {
    fn sink(&self, servers: &Servers) -> Result<Arc<dyn Sink>> {
        let unset = || crate::Error::fatal("ELASTICSEARCH_URL is not set; it looks like http://host:9200");
        let client = servers.elasticsearch.clone().ok_or_else(unset)?;
        Ok(Arc::new(foldline_elasticsearch::SearchSink::new(client, servers.namespace.as_deref(), self.clone())))
    }
}

#[cfg(feature = "redis")]
impl Destination for foldline_redis::Hashes {
    fn sink(&self, servers: &Servers) -> Result<Arc<dyn Sink>> {
        let unset = || crate::Error::fatal("REDIS_URL is not set; it looks like redis://host:6379");
        let client = servers.redis.clone().ok_or_else(unset)?;
        Ok(Arc::new(foldline_redis::CacheSink::new(client, servers.namespace.as_deref(), self.clone())?))
    }
}
