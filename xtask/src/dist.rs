//! `cargo xtask dist`.

use anyhow::Result;

use crate::shell::{build_binaries, command, root, show};

const BINARIES: [&str; 7] =
    ["foldline", "outbox-relay", "search-projector", "stats-projector", "cache-projector", "order-api", "console"];
const DOCUMENTS: [&str; 5] = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];

/// Migrations, schemas and pages are inside the binaries, which need only the system's OpenSSL and zlib.
pub fn main() -> Result<()> {
    let binaries = build_binaries(true)?;
    let name = format!("foldline-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let archive = binaries.with_file_name(format!("{name}.tar.gz"));
    let mut tar = command("tar");
    tar.args(["--create", "--gzip", "--owner=0", "--group=0", &format!("--transform=s,^,{name}/,"), "--file"])
        .arg(&archive);
    show(tar.arg("--directory").arg(&binaries).args(BINARIES).arg("--directory").arg(root()).args(DOCUMENTS))?;
    println!("{}", archive.display());
    Ok(())
}
