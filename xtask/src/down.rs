//! `cargo xtask down`.

use anyhow::Result;
use foldline_servers::{Kind, Servers};

#[derive(clap::Args)]
pub struct Args {
    /// Also delete their data
    #[arg(long)]
    wipe: bool,
}

pub fn main(args: &Args) -> Result<()> {
    for search in [Kind::Elasticsearch, Kind::OpenSearch] {
        let mut servers = Servers::persistent(search)?;
        servers.stop()?;
        if args.wipe {
            servers.wipe()?;
        }
    }
    Ok(())
}
