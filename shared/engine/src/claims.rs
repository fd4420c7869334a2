//! Who owns a name on a server that installations may share.

use async_trait::async_trait;
use foldline_projection::{Timestamp, Uuid};
use serde::{Deserialize, Serialize};

use crate::{Mark, Result};

/// Says whose some names are. It is kept beside them, and renewed every few seconds while its owner runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The same in an event store and in every copy of it.
    pub installation: Uuid,
    /// Differs between a store and its copies, and changes when Postgres restarts.
    pub instance: Uuid,
    /// The name of the store's database, for messages.
    pub database: String,
    /// `None` for a topic, which all of an installation's projections share.
    pub projection: Option<String>,
    /// By the clock of the store's Postgres.
    pub renewed_at: Timestamp,
}

/// Whose a name is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Foldline has stored nothing under it.
    Nobody,
    /// Something is stored, with these marks and no claim.
    Unknown(Vec<Mark>),
    /// It is claimed.
    Known(Claim),
}

/// A name on a server, as it was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owned {
    /// For messages, such as `the index orders in Elasticsearch at http://host:9200`.
    pub name: String,
    /// Whose it is.
    pub owner: Owner,
    /// The adapter's own note of what it found, which changes when the claim does.
    pub revision: String,
}

/// Keeps the claim on some names of a shared server. The runner checks it before the first write or delete.
#[async_trait]
pub trait Claims: Send + Sync {
    /// Each name with its owner. It writes nothing.
    async fn owners(&self) -> Result<Vec<Owned>>;

    /// Stores the claim on all the names. False means that another was stored since they were `found`.
    async fn claim(&self, found: &[Owned], claim: &Claim) -> Result<bool>;

    /// Deletes what an earlier owner has stored, so that none of it shows in the new owner's read model.
    async fn clear(&self) -> Result<()>;
}

impl Claim {
    /// The form in which it is stored.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("its fields are all JSON")
    }
}

impl Owner {
    /// The owner of a read model that has no claim.
    pub fn by_marks(marks: Vec<Mark>) -> Self {
        if marks.is_empty() { Self::Nobody } else { Self::Unknown(marks) }
    }
}
