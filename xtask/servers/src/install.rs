//! Installs programs on first use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::folder::{fingerprint, give_to_server_user, is_root, remove};
use crate::{run, tools_dir};

const SERVER_PACKAGES: &[&str] = &["postgresql=18", "valkey-server", "openjdk=25", "openssl", "curl"];
const OPENSEARCH_PACKAGES: &[&str] = &["opensearch=3.5.0", "openjdk=25"];
const KAFKA_POM: &str = include_str!("../kafka-pom.xml");
/// The makers' test distribution: the real server with its security module, and without the other optional ones.
const ELASTICSEARCH_ARTIFACT: &str = "org.elasticsearch.distribution.integ-test-zip:elasticsearch";
const ELASTICSEARCH_VERSION: &str = "9.1.0";

/// Gives the folder of this `name` and `recipe` (what is installed, with its versions), running the commands that
/// `steps` returns if it is not complete yet. The folder does not exist when `steps` is called.
///
/// Concurrent callers wait for the first, and an interrupted installation starts again from nothing.
pub fn install_once(name: &str, recipe: &[&str], steps: impl FnOnce(&Path) -> Result<Vec<Command>>) -> Result<PathBuf> {
    let folder = tools_dir()?.join(format!("{name}-{}", fingerprint(recipe)));
    install_into(&folder, steps).with_context(|| format!("cannot install {name}"))?;
    Ok(folder)
}

fn install_into(folder: &Path, steps: impl FnOnce(&Path) -> Result<Vec<Command>>) -> Result<()> {
    let lock = File::options().read(true).append(true).create(true).open(folder.with_added_extension("lock"))?;
    lock.lock()?;
    let complete = folder.join(".complete");
    if complete.exists() {
        return Ok(());
    }
    remove(folder)?;
    let commands = steps(folder)?;
    eprintln!("Installing {}", folder.display());
    for mut command in commands {
        // As its empty input, the lock stays held for as long as an installer outlives this process.
        run(command.stdin(lock.try_clone()?))?;
    }
    if is_root() {
        run(Command::new("chmod").args(["-R", "a+rX"]).arg(folder))?;
    }
    Ok(fs::write(complete, "")?)
}

/// An environment of these conda-forge packages, each `name` or `name=version`. Its programs are in `bin`.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    install_once(name, packages, |folder| {
        let conda = ["micromamba", "mamba", "conda"].into_iter().find(|program| works(program));
        let conda = conda
            .context("micromamba, mamba or conda is needed, and none is on the PATH (https://mamba.readthedocs.io)")?;
        let mut create = Command::new(conda);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        create.arg(folder).args(packages);
        Ok(vec![create])
    })
}

/// A virtual environment of the system's `python3` with these pip requirements. Its programs are in `bin`.
pub fn virtualenv(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    install_once(name, requirements, |folder| {
        let mut create = Command::new("python3");
        create.args(["-m", "venv"]).arg(folder);
        let mut fill = Command::new(folder.join("bin/python"));
        fill.args(["-m", "pip", "install", "--quiet"]).args(requirements);
        Ok(vec![create, fill])
    })
}

/// A program that is installed with the servers, such as `psql`, `pg_dump`, `valkey-cli`, `openssl` or `curl`.
pub fn server_program(name: &str) -> Result<PathBuf> {
    Ok(conda("servers", SERVER_PACKAGES)?.join("bin").join(name))
}

pub(crate) fn java_home() -> Result<PathBuf> {
    Ok(conda("servers", SERVER_PACKAGES)?.join("lib/jvm"))
}

/// The `java` program that runs Kafka and the search engines.
pub fn java() -> Result<PathBuf> {
    Ok(java_home()?.join("bin/java"))
}

/// The class path of Kafka's broker and its command-line tools, for `java -cp`.
pub fn kafka_jars() -> Result<PathBuf> {
    Ok(jars("kafka", KAFKA_POM)?.join("*"))
}

/// A folder of the dependencies that this text of a `pom.xml` names.
pub fn jars(name: &str, pom: &str) -> Result<PathBuf> {
    let folder = install_once(name, &[pom], |folder| {
        let mut copy = maven(folder)?;
        fs::write(folder.join("pom.xml"), pom)?;
        copy.args(["dependency:copy-dependencies", "-DoutputDirectory=libs"]);
        Ok(vec![copy])
    })?;
    Ok(folder.join("libs"))
}

pub(crate) fn elasticsearch_home() -> Result<PathBuf> {
    let release = format!("elasticsearch-{ELASTICSEARCH_VERSION}");
    let artifact = format!("-Dartifact={ELASTICSEARCH_ARTIFACT}:{ELASTICSEARCH_VERSION}:zip");
    let folder = install_once("elasticsearch", &[&artifact], |folder| {
        let mut copy = maven(folder)?;
        copy.args(["dependency:copy", "-DoutputDirectory=.", &artifact]);
        let mut unzip = Command::new(java_home()?.join("bin/jar"));
        unzip.current_dir(folder).args(["xf", &format!("{release}.zip")]);
        let mut permit = Command::new("chmod");
        permit.args(["-R", "+x"]).arg(folder.join(&release).join("bin"));
        Ok(vec![copy, unzip, permit])
    })?;
    let home = folder.join(release);
    // The launcher works in this folder, wherever the logs go.
    give_to_server_user(&home.join("logs"))?;
    Ok(home)
}

pub(crate) fn opensearch_home() -> Result<PathBuf> {
    let home = conda("opensearch", OPENSEARCH_PACKAGES)?.join("libexec/opensearch");
    // Conda packages cannot hold the empty folders that the server expects.
    for empty in ["plugins", "extensions"] {
        crate::folder::open_folder(&home.join(empty))?;
    }
    Ok(home)
}

/// Creates `folder` to work in. The system's Maven is preferred, because only its JDK trusts the system's certificates.
fn maven(folder: &Path) -> Result<Command> {
    let mut maven = Command::new("mvn");
    if !works("mvn") {
        maven = Command::new(conda("maven", &["maven", "openjdk=25"])?.join("bin/mvn"));
        maven.env("JAVA_HOME", java_home()?);
    }
    fs::create_dir(folder)?;
    maven.args(["--quiet", "--batch-mode"]).current_dir(folder);
    Ok(maven)
}

fn works(program: &str) -> bool {
    run(Command::new(program).arg("--version")).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(text: &'static str) -> impl Fn(&Path) -> Result<Vec<Command>> {
        move |folder| {
            let mut command = Command::new("sh");
            command.args(["-ec", text]).arg(folder);
            Ok(vec![command])
        }
    }

    #[test]
    fn a_broken_installation_is_redone_once_however_many_ask() -> Result<()> {
        let parent = tempfile::tempdir()?;
        let folder = parent.path().join("tool");
        assert!(install_into(&folder, script(r#"mkdir "$0"; touch "$0/half"; exit 1"#)).is_err());

        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| install_into(&folder, script(r#"mkdir "$0"; echo ran >>"$0/../runs""#)).unwrap());
            }
        });
        assert!(!folder.join("half").exists());
        assert_eq!(fs::read_to_string(parent.path().join("runs"))?, "ran\n");
        Ok(())
    }
}
