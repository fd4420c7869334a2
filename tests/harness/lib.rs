//! What the end-to-end tests stand on. It uses none of the product's crates, and it fails by panicking.
//!
//! A test makes a [`World`], starts binaries in it, and waits with [`until`] or [`World::converges`].

mod cleanup;
pub mod oracle;
mod process;
mod proxy;
mod wait;
mod world;

pub use oracle::Model;
pub use process::{Launch, Output, Process};
pub use proxy::Proxy;
pub use rustix::process::Signal;
pub use wait::{DEADLINE, Outcome, until, until_within};
pub use world::{READ_TOKEN, TOKEN, World};
