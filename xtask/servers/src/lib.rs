//! Real Postgres, Kafka, Elasticsearch or OpenSearch, and Valkey on loopback, without Docker.
//!
//! Programs come from conda-forge and Maven Central on first use, into [`tools_dir`]. Every call blocks.
//!
//! ```no_run
//! use foldline_servers::{Kind, Server};
//!
//! let mut valkey = Server::started(Kind::Valkey, &[("maxmemory", "8mb")])?;
//! valkey.kill()?;
//! valkey.start()?;
//! println!("{}", valkey.url());
//! # anyhow::Ok(())
//! ```

mod credentials;
mod folder;
mod install;
mod kafka;
mod port;
mod postgres;
mod process;
mod search;
mod server;
mod set;
mod valkey;

pub use credentials::Credentials;
pub use folder::tools_dir;
pub use install::{conda, install_once, jars, java, kafka_jars, server_program, virtualenv};
pub use port::Port;
pub use process::{run, signal};
pub use rustix::process::Signal;
pub use server::{Kind, Server};
pub use set::Servers;
