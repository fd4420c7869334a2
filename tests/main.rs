//! Real processes against real servers, a module for each topic. `cargo xtask test` runs them.
//!
//! Slow fault tests belong under `chaos::` and are `#[ignore]`d with a reason. `cargo xtask chaos` runs those.

mod api;
mod beside;
mod chaos;
mod command_line;
mod console;
mod faults;
mod harness_checks;
mod import;
mod kubernetes;
mod layering;
mod open;
mod pipeline;
mod private_servers;
mod rebuilds;
mod rig;
mod security;
mod settings;
mod sinks;
mod store;
mod toolkit;
mod upgrade;
