//! The demo's services, each a process of its own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use foldline_servers::{Signal, run, server_program, signal};
use serde_json::Value;

use crate::shell::{Interrupt, command, remove_env};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Settings that a user may have exported for another installation.
const FOREIGN_SETTINGS: &[&str] = &["FOLDLINE_", "DATABASE_", "KAFKA_", "SCHEMA_REGISTRY_", "ELASTICSEARCH_", "REDIS_"];

/// Dropping it stops the services.
pub struct Pipeline {
    pub binaries: PathBuf,
    /// Where the logs go.
    pub folder: PathBuf,
    settings: Vec<(&'static str, String)>,
    services: Vec<(&'static str, Child)>,
    interrupt: Interrupt,
}

impl Pipeline {
    pub fn new(
        binaries: PathBuf,
        mut settings: Vec<(&'static str, String)>,
        folder: PathBuf,
        interrupt: Interrupt,
    ) -> Result<Self> {
        let token = run(Command::new(server_program("openssl")?).args(["rand", "-hex", "16"]))?;
        settings.push(("FOLDLINE_TOKEN", token.trim().into()));
        settings.extend(["FOLDLINE_API_ADDR", "FOLDLINE_CONSOLE_ADDR"].map(|name| (name, "127.0.0.1:0".into())));
        Ok(Self { binaries, folder, settings, services: Vec::new(), interrupt })
    }

    pub fn setting(&self, name: &str) -> &str {
        &self.settings.iter().find(|(known, _)| *known == name).expect("a setting of the demo").1
    }

    pub fn command(&self, binary: &str) -> Command {
        let mut command = command(self.binaries.join(binary));
        remove_env(&mut command, FOREIGN_SETTINGS);
        command.envs(self.settings.clone());
        command
    }

    /// Starts a binary that is to run for as long as the demo does.
    pub fn spawn(&mut self, binary: &'static str, arguments: &[&str]) -> Result<()> {
        let log = File::create(self.log(binary))?;
        let mut command = self.command(binary);
        command
            .args(arguments)
            .env("FOLDLINE_LOG_FORMAT", "json")
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        self.services.push((binary, command.spawn().with_context(|| format!("cannot start {binary}"))?));
        Ok(())
    }

    /// Waits for a service to log the address at which it serves `what`.
    pub fn url(&mut self, service: &str, what: &str) -> Result<String> {
        let log = self.log(service);
        let found = self.watch(|| {
            let text = fs::read_to_string(&log)?;
            let mut lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let line = lines.find(|line| line["message"] == "listening" && line["what"] == what);
            Ok(line.and_then(|line| Some(format!("http://{}", line["addr"].as_str()?))))
        });
        found?.context("interrupted")
    }

    /// Runs a `foldline` command that depends on the services, and gives up if one of them ends.
    pub fn run_beside(&mut self, arguments: &[&str]) -> Result<()> {
        let line = format!("foldline {}", arguments.join(" "));
        eprintln!("$ {line}");
        let mut child = self.command("foldline").args(arguments).spawn()?;
        let status = self.watch(|| Ok(child.try_wait()?));
        child.kill()?;
        child.wait()?;
        ensure!(status?.context("interrupted")?.success(), "`{line}` failed");
        Ok(())
    }

    pub fn run_until_interrupted(&mut self) -> Result<()> {
        self.watch(|| Ok(None::<()>)).map(drop)
    }

    /// Polls until `probe` finds something, or gives `None` after Ctrl-C. A service that ends is an error.
    fn watch<T>(&mut self, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        loop {
            let ended = self.services.iter_mut().find_map(|(name, child)| Some((*name, child.try_wait().ok()??)));
            // Asked second, because Ctrl-C ends the services too.
            if self.interrupt.happened() {
                return Ok(None);
            }
            if let Some((name, status)) = ended {
                let log = fs::read_to_string(self.log(name))?;
                bail!("{name} has ended ({status}): {}", log.lines().last().unwrap_or_default());
            }
            if let Some(found) = probe()? {
                return Ok(Some(found));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn log(&self, binary: &str) -> PathBuf {
        self.folder.join(format!("{binary}.log"))
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.services.retain_mut(|(_, child)| matches!(child.try_wait(), Ok(None)));
        let pids: Vec<_> = self.services.iter().map(|(_, child)| child.id().cast_signed()).collect();
        if signal(&pids, Signal::TERM).is_ok() {
            self.services.iter_mut().for_each(|(_, child)| drop(child.wait()));
        }
    }
}
