//! The one batch step, and what is built on it: following a source, filling from the store, verifying and reacting.
//!
//! The engine knows no server. It reads a [`Source`] and the [`History`], writes a [`Sink`], and keeps its
//! checkpoints in a [`Ledger`].

mod cache;
mod claims;
mod difference;
mod error;
mod fold;
mod follow;
mod history;
mod ledger;
mod loss;
pub mod metrics;
mod monitor;
mod overlap;
mod overtaken;
mod reaction;
mod secret;
mod sink;
mod source;
mod step;
mod sweep;
mod timing;
pub mod traces;
mod verify;
mod waiting;

pub use async_trait::async_trait;
pub use claims::{Claim, Claims, Owned, Owner};
pub use difference::{Difference, DifferenceKind, Field, Report};
pub use error::{Class, Error, Result};
pub use fold::{Definition, Fold, Skips, panic_message};
pub use follow::{Worker, follow};
pub use history::{History, Span, Witness};
pub use ledger::{Checkpoint, Ledger, Parked, Progress};
pub use loss::notice_loss;
pub use monitor::Monitor;
pub use overtaken::overtaken;
pub use reaction::{Handled, Outcome, Reaction, Reactor};
pub use secret::Secret;
pub use sink::{Change, Entry, Generation, Generations, Mark, Page, Sink};
pub use source::{Batch, Source};
pub use step::{Step, Wiring};
pub use sweep::fill;
pub use verify::{compare_generations, mend_stream, verify};
pub use waiting::Waiter;
