//! `cargo xtask upgrade`: this checkout against what the last release stored, and against its running processes.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use foldline_servers::{install_once, run};

use crate::shell::{SERVICES, command};
use crate::test::Suite;

const VERSION: &str = "0.1.0";
const COMMIT: &str = "7c389514153dbf9f5991d463f71cb09b974d0405";

pub fn main(suite: &Suite) -> Result<()> {
    suite.run_ignored("upgrade::", &[("FOLDLINE_RELEASE_DIR", release()?.into())])
}

/// A folder with the release's files in `source`, and its programs in `bin`.
fn release() -> Result<PathBuf> {
    let programs = [&SERVICES[..], &["foldline", "fulfilment"]].concat();
    install_once("release", &[&[COMMIT], &programs[..]].concat(), |folder| {
        run(command("git").args(["cat-file", "-e", COMMIT])).with_context(|| {
            format!("git has no commit {COMMIT}, which is {VERSION}; in a shallow clone, run `git fetch --unshallow`")
        })?;
        let [archive, source, target, bin] = ["source.tar", "source", "target", "bin"].map(|name| folder.join(name));
        fs::create_dir_all(&source)?;
        fs::create_dir(&bin)?;

        let mut pack = command("git");
        pack.args(["archive", COMMIT, "--output"]).arg(&archive);
        let mut unpack = command("tar");
        unpack.arg("-xf").arg(&archive).arg("-C").arg(&source);
        // Its crates have the names of this checkout's, so in one target folder each would pass for the other.
        let mut build = command("cargo");
        build.args(["build", "--locked", "--workspace", "--bins", "--target-dir"]).arg(&target).current_dir(&source);
        let mut keep = command("mv");
        keep.args(programs.iter().map(|program| target.join("debug").join(program))).arg(&bin);
        let mut tidy = command("rm");
        tidy.arg("-r").args([archive, target]);
        Ok(vec![pack, unpack, build, keep, tidy])
    })
}
