//! `cargo xtask up`.

use anyhow::Result;
use foldline_servers::{Kind, Servers};

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Args {
    /// Use OpenSearch in place of Elasticsearch
    #[arg(long)]
    opensearch: bool,
}

impl Args {
    pub fn search(&self) -> Kind {
        if self.opensearch { Kind::OpenSearch } else { Kind::Elasticsearch }
    }
}

pub fn main(args: &Args) -> Result<()> {
    for (name, value) in start(args)? {
        println!("export {name}={value}");
    }
    Ok(())
}

/// Starts those of the development servers that are not running, and gives the settings of all.
pub fn start(args: &Args) -> Result<Vec<(&'static str, String)>> {
    let mut servers = Servers::persistent(args.search())?;
    servers.start()?;
    eprintln!("The servers are up. Their data and logs are in {}", Servers::persistent_dir()?.display());
    Ok(servers.settings())
}
