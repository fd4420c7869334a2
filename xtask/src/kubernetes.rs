//! `cargo xtask kubernetes`.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use foldline_servers::{conda, install_once, run, virtualenv};

use crate::test::Suite;

const PACKAGES: &[&str] = &["kubernetes-helm=4.2", "kubernetes-server=1.34", "etcd", "docker-compose"];
/// Its types are those of the Grafana in `docker-compose.yml`.
const GRAFANA_SDK: &str = "grafana-foundation-sdk==1769699379!11.6.0";

pub fn main(suite: &Suite) -> Result<()> {
    // These tests mostly wait, so they all run at once.
    suite.run_ignored("kubernetes::", &[("PATH", path_with_tools()?), ("RUST_TEST_THREADS", "8".into())])
}

/// Installs what is missing, and gives a PATH that leads to all of it.
fn path_with_tools() -> Result<OsString> {
    let mut folders =
        vec![virtualenv("grafana", &[GRAFANA_SDK])?.join("bin"), conda("kubernetes", PACKAGES)?.join("bin")];
    if ["prometheus", "promtool"].iter().any(|program| run(Command::new(program).arg("--version")).is_err()) {
        folders.push(debians_prometheus().context("install prometheus and promtool, and put them on the PATH")?);
    }
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    Ok(env::join_paths(folders)?)
}

/// conda-forge's package has no promtool. Debian's is only unpacked, which needs no root and starts no service.
fn debians_prometheus() -> Result<PathBuf> {
    // Newer releases of Debian have promtool in a package of its own.
    let script =
        "apt-get download prometheus; apt-get download promtool || true; for deb in *.deb; do dpkg -x $deb .; done";
    let folder = install_once("prometheus", &[script], |folder| {
        fs::create_dir(folder)?;
        let mut unpack = Command::new("sh");
        unpack.args(["-ec", script]).current_dir(folder);
        Ok(vec![unpack])
    })?;
    Ok(folder.join("usr/bin"))
}
