//! Control goes through Postgres. Operators and runners meet in these tables, so the stock tools operate any projection.

mod ledger;
mod operations;
mod ownership;
mod plan;
mod rebuilds;
mod registry;
mod requests;
mod status;
mod trace;
mod troubles;
mod wait;

use foldline_engine::{Error, Result};
pub use ledger::{GenerationLedger, ReactionProgress};
pub use operations::ParkedStream;
pub(crate) use ownership::Sightings;
pub use plan::{GenerationPlan, GenerationState, LanePlan, Plan};
pub use registry::{Locked, Registration};
pub use requests::{Action, Findings, Request, RequestState};
use sqlx::{PgPool, Postgres, Transaction};
pub use status::{PartitionLag, Phase, ProjectionState, ProjectionStatus, Rebuild, RelayStatus, Status};
pub use trace::{Delivery, TracedEvent};
pub use troubles::Troubles;

use crate::Store;
use crate::error::Classify;

/// What anyone is told who needs the store's past, from a rollback until a new epoch starts.
pub const ROLLED_BACK: &str = "the event store was rolled back; run `foldline rebuild --all`";

/// The registered projections and reactions of a store: what runners report, and what operators ask of them.
#[derive(Clone)]
pub struct Control {
    store: Store,
}

impl Store {
    /// The operator's side of this store.
    #[doc(hidden)]
    pub fn control(&self) -> Control {
        Control { store: self.clone() }
    }
}

fn gone() -> Error {
    Error::conflict("the generation is gone")
}

fn paused(name: &str) -> Error {
    Error::fatal(format!("{name} is paused; run `foldline resume {name}` first"))
}

/// A transaction whose locks end by themselves if this process freezes.
pub(crate) async fn begin(pool: &PgPool) -> Result<Transaction<'static, Postgres>> {
    pool.begin_with("begin; set local idle_in_transaction_session_timeout = '10s'").await.classify()
}
