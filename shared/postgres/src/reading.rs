//! Queries on read models that prove, from their own snapshot, that they include a given write.

use std::sync::PoisonError;

use foldline_engine::{Error, Result};
use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

use crate::Store;
use crate::error::Classify;

const MODELS: &str = "{models}";

/// What a query reads, which decides when it can be said to include a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// The rows of the stream that was written. An inline write is there at once.
    OneStream,
    /// The rows of any streams, such as a customer's orders. It also waits for a refill to end.
    ManyStreams,
    /// Tables of sums, which are never written inline. It also waits for a refill to end.
    Sums,
}

/// How to tell how much of a stream a query's snapshot holds.
#[derive(Clone, Debug)]
pub struct Proof {
    /// The registered name of the projection that folds the stream.
    pub projection: String,
    /// Every projection that feeds the tables. While one is refilling, their streams are only partly there.
    pub feeders: Vec<String>,
    /// What the query reads.
    pub reads: Reads,
}

impl Proof {
    /// An expression for the version of the stream whose id is the expression `id`.
    fn version_sql(&self, id: &str) -> String {
        let view = format!("{}_versions", self.projection).replace('"', "\"\"");
        let column = if self.reads == Reads::Sums { "summed" } else { "version" };
        let names = self.feeders.iter().map(|name| format!("'{}'", name.replace('\'', "''")));
        let whole = match self.reads {
            Reads::OneStream => "true".into(),
            Reads::ManyStreams | Reads::Sums => format!(
                "not exists (select from foldline.generations
                             where projection in ({}) and state = 'serving' and fill_after is not null)",
                Vec::from_iter(names).join(", ")
            ),
        };
        format!("coalesce((select held.{column} from foldline.\"{view}\" held where held.id = {id} and {whole}), 0)")
    }
}

#[doc(hidden)]
impl Store {
    /// The version of each of these streams in the store, or 0.
    pub async fn stream_versions(&self, streams: &[String]) -> Result<Vec<u64>> {
        self.versions("coalesce((select max(version) from foldline.events where stream = wanted.id), 0)", streams).await
    }

    /// The version of each stream id that a query could prove now, or 0.
    pub async fn proven_versions(&self, proof: &Proof, ids: &[String]) -> Result<Vec<u64>> {
        self.versions(&proof.version_sql("wanted.id"), ids).await
    }

    async fn versions(&self, version: &str, ids: &[String]) -> Result<Vec<u64>> {
        let sql = format!("select {version}::bigint from unnest($1) with ordinality wanted (id, place) order by place");
        let found = sqlx::query_scalar(AssertSqlSafe(sql)).bind(ids).fetch_all(self.pool()).await.classify()?;
        Ok(found.into_iter().map(i64::unsigned_abs).collect())
    }

    /// Runs a `select` with text parameters, and reads each row into a `T` as a JSON object.
    ///
    /// `{models}` in it stands for the schema of the models' views.
    /// With a proof and a stream's id, the same statement gives that stream's version. Without, the version is 0.
    pub async fn select<T: DeserializeOwned>(
        &self,
        sql: &'static str,
        parameters: &[&str],
        proof: Option<(&Proof, &str)>,
    ) -> Result<(u64, Vec<T>)> {
        if !sql.contains(MODELS) {
            return self.select_once(sql, parameters, proof).await;
        }
        let known = self.view_schema.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(schema) = known
            && let Ok(answer) = self.select_once(&sql.replace(MODELS, &schema), parameters, proof).await
        {
            return Ok(answer);
        }
        // The views may have been moved.
        let schema: String =
            self.json(sqlx::query("select to_json(foldline.view_schema())")).await?.unwrap_or_default();
        *self.view_schema.lock().unwrap_or_else(PoisonError::into_inner) = Some(schema.clone());
        self.select_once(&sql.replace(MODELS, &schema), parameters, proof).await
    }

    async fn select_once<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: &[&str],
        proof: Option<(&Proof, &str)>,
    ) -> Result<(u64, Vec<T>)> {
        let version = proof.map_or("0".into(), |(proof, _)| proof.version_sql(&format!("${}", parameters.len() + 1)));
        let sql = format!("select {version}::bigint, array(select row_to_json(answer.*)::text from ({sql}\n) answer)");
        let texts = parameters.iter().copied().chain(proof.map(|(_, id)| id));
        let query = texts.fold(sqlx::query_as(AssertSqlSafe(sql)), |query, text| query.bind(text));
        let (version, rows): (i64, Vec<String>) = query.fetch_one(self.pool()).await.classify()?;
        let rows = rows.iter().map(|row| serde_json::from_str(row)).collect::<Result<_, _>>();
        Ok((
            version.unsigned_abs(),
            rows.map_err(|error| Error::fatal(format!("a row does not fit its type: {error}")))?,
        ))
    }
}
