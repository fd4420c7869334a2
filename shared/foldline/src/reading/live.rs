use std::time::Duration;

use foldline_engine::Error;
use foldline_postgres::{AsOf, LoadError, Store};
use foldline_projection::{Projection, WriteToken};

use super::{Gate, ReadError};

/// Folds one stream from the store. It waits only for a token whose append has not committed yet.
#[derive(Clone)]
pub struct LiveReader {
    store: Store,
    gate: Gate,
}

impl LiveReader {
    /// For streams of this category. A read waits for at most `patience`.
    pub fn new(store: &Store, category: &'static str, patience: Duration) -> Self {
        let polled = store.clone();
        let gate = Gate::new(category, patience, move |ids| {
            let (store, streams) = (polled.clone(), Vec::from_iter(ids.iter().map(|id| format!("{category}-{id}"))));
            async move { store.stream_versions(&streams).await }
        });
        Self { store: store.clone(), gate }
    }

    /// The stream's view, if it has one. An event that cannot be read makes the error poison.
    pub async fn get<P: Projection>(&self, id: &str, after: Option<&WriteToken>) -> Result<Option<P::View>, ReadError> {
        let get = || async {
            match self.store.live::<P>(id, AsOf::Now).await {
                Ok(folded) => Ok((folded.version, folded.view())),
                Err(LoadError::Store(error)) => Err(error),
                Err(unreadable) => Err(Error::poison(unreadable)),
            }
        };
        self.gate.read_stream(id, after, get).await
    }
}
