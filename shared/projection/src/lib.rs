//! Events, pure folds and their outputs. Nothing here does I/O, reads a clock or is async.

mod decider;
mod decode;
mod event;
mod given;
pub mod lenient;
pub mod limits;
mod money;
mod projection;
mod sums;
mod token;

pub use compact_str::{CompactString, format_compact};
pub use decider::Decider;
pub use decode::{Events, Unreadable};
pub use event::{Event, Lane, NewEvent, split_stream};
pub use given::{Given, given};
pub use jiff::Timestamp;
pub use money::{InvalidMoney, Money};
pub use projection::{Folded, Head, Projection};
pub use sums::{Amounts, Contribution, Sums};
pub use token::{InvalidToken, WriteToken};
pub use uuid::Uuid;
