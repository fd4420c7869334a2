//! The faults that take long or need a broker of their own. `cargo xtask chaos` runs them, and then the soak.

mod brokers;
mod groups;
mod pooler;
mod postgres;
mod soak;
