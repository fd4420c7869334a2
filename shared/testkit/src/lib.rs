//! Runs the real engine with no server, and holds any sink to the engine's expectations.
//!
//! ```
//! use foldline_testkit::counter::{Counter, CounterEvent};
//! use foldline_testkit::{MemoryLog, MemorySink};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> foldline_engine::Result<()> {
//! let (log, sink) = (MemoryLog::default(), MemorySink::default());
//! log.append("counter-1", [CounterEvent::Shown { label: "red".into() }, CounterEvent::Added { amount: 2 }]);
//! log.project::<Counter>(sink.clone()).await?;
//! assert_eq!(sink.view("1").unwrap()["count"], 2);
//! # Ok(())
//! # }
//! ```

pub mod conformance;
pub mod counter;
mod faults;
mod ledger;
mod log;
mod rig;
mod sink;
mod source;
mod storage;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use faults::{Call, Fault, Faulty};
pub use ledger::MemoryLedger;
pub use log::MemoryLog;
pub use rig::Rig;
pub use sink::{MemorySink, Snapshot};
pub use source::MemorySource;

/// A failed assertion in one task must not hide itself behind a poisoned lock in another.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
