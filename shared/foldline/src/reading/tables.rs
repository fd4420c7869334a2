use std::time::Duration;

use foldline_postgres::{Proof, Reads, Store};
use foldline_projection::WriteToken;
use serde::de::DeserializeOwned;

use super::{Gate, ReadError, promptly};

/// Runs your SQL on read models in Postgres, once they show a given write. Clones share their polls of the server.
#[derive(Clone)]
pub struct TableReader {
    store: Store,
    feeders: Vec<(Gate, Proof)>,
}

impl TableReader {
    /// `fed_by` has the registered name and the category of each projection that feeds the tables, one for each
    /// category. A read waits for at most `patience`.
    pub fn new(store: &Store, reads: Reads, fed_by: &[(&str, &str)], patience: Duration) -> Self {
        let feeder = |&(projection, category): &(&str, &str)| {
            let feeders = fed_by.iter().map(|&(name, _)| name.into()).collect();
            let proof = Proof { projection: projection.into(), feeders, reads };
            let polled = (store.clone(), proof.clone());
            let versions = move |ids: std::sync::Arc<[String]>| {
                let (store, proof) = polled.clone();
                async move { store.proven_versions(&proof, &ids).await }
            };
            (Gate::new(category, patience, versions), proof)
        };
        Self { store: store.clone(), feeders: fed_by.iter().map(feeder).collect() }
    }

    /// The rows of one `select`, each read into a `T` as a JSON object, from a snapshot that includes the write.
    ///
    /// Parameters are text: cast them as in `$1::date`. Cast `numeric` columns to text, to keep them exact.
    /// `{models}.orders_view` names a model in whichever schema holds the views, whatever the search path.
    pub async fn select<T: DeserializeOwned>(
        &self,
        sql: &'static str,
        parameters: &[&str],
        after: Option<&WriteToken>,
    ) -> Result<Vec<T>, ReadError> {
        let feeder = after.and_then(|token| self.feeders.iter().find(|(gate, _)| gate.category == token.category()));
        let Some((gate, proof)) = feeder else {
            return Ok(promptly(self.store.select(sql, parameters, None)).await?.1);
        };
        gate.read(after, |wanted| async move {
            let (version, rows) = self.store.select(sql, parameters, wanted.map(|(id, _)| (proof, id))).await?;
            Ok(wanted.is_none_or(|(_, least)| version >= least).then_some(rows))
        })
        .await
    }
}
