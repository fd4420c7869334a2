//! Orders and stock: their events, the rules for commands, and the projections. Nothing here does I/O.

mod decider;
mod events;
pub mod history;
mod lines;
mod order;
mod projections;

pub use decider::{OrderCommand, OrderDecider, Rejection};
pub use events::{Item, OrderEvent, SCHEMAS, StockEvent};
pub use order::Status;
pub use projections::{Document, OrderDocument, OrderRow, OrderStats, OrderSummary, Stock, Summary};
