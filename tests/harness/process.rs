//! The workspace's binaries as child processes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::until;

/// All that a process takes from the environment of the tests, so that no developer's setting changes a result.
const INHERITED: [&str; 5] = ["PATH", "HOME", "TMPDIR", "FOLDLINE_LOG", "LLVM_PROFILE_FILE"];
const LOG_LINES_SHOWN: usize = 60;

/// A binary of the workspace that is yet to be started. [`World::launch`](crate::World::launch) makes one.
#[must_use]
pub struct Launch {
    command: Command,
}

impl Launch {
    /// Prepares `binary` with no settings but these.
    pub fn new(binary: &str, settings: &BTreeMap<String, String>) -> Self {
        Self::program(Self::path_of(binary), settings)
    }

    /// Likewise for a program that is not the workspace's, by its path or from the PATH.
    pub fn program(program: impl AsRef<OsStr>, settings: &BTreeMap<String, String>) -> Self {
        let mut command = Command::new(program);
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(inherited).envs(settings).stdin(Stdio::null());
        Self { command }
    }

    /// Where Cargo has put `binary`, in the profile that the tests were built with.
    pub fn path_of(binary: &str) -> PathBuf {
        let tests = std::env::current_exe().expect("the test binary has a path");
        let path = tests.ancestors().nth(2).expect("tests are built into <profile>/deps").join(binary);
        assert!(path.exists(), "{} is not built: run cargo xtask test", path.display());
        path
    }

    /// Appends to the command line.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds or replaces a setting, for this process only.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Withholds a setting from this process.
    pub fn without(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Gives the process these bytes as its standard input, which is otherwise empty.
    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(input.as_ref()).and_then(|()| file.rewind()).expect("the input is written");
        self.command.stdin(file);
        self
    }

    /// Starts the process and returns at once.
    pub fn spawn(mut self) -> Process {
        let folder = TempDir::new().expect("a temporary folder");
        let capture = |name| File::create(folder.path().join(name)).expect("a log file");
        self.command.stdout(capture("stdout")).stderr(capture("stderr"));
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        let name = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let child = self.command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Process { name, child, folder }
    }

    /// Runs the process to its end, whatever its exit status.
    pub async fn output(self) -> Output {
        self.spawn().output().await
    }
}

/// All that an ended process left.
#[derive(Debug)]
pub struct Output {
    /// Its exit code, or the signal that ended it.
    pub status: ExitStatus,
    /// Its standard output, with invalid UTF-8 replaced.
    pub stdout: String,
    /// Its standard error, likewise.
    pub stderr: String,
}

impl Output {
    /// The standard output of a process that must have exited with 0.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self.stdout
    }
}

/// A running binary. Dropping it kills it, and a failing test shows the end of its log.
#[must_use = "dropping a process kills it"]
pub struct Process {
    name: String,
    child: Child,
    folder: TempDir,
}

impl Process {
    /// The operating system's id of the process.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, such as [`Signal::TERM`], `KILL`, `STOP` or `CONT`. The process must still be running.
    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
    }

    /// How the process ended, or `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }

    /// Fails the test if the process has ended.
    pub fn assert_running(&mut self) {
        if let Some(status) = self.status() {
            panic!("{} has ended: {status}", self.name);
        }
    }

    /// Waits for the process to end by itself.
    pub async fn exited(&mut self) -> ExitStatus {
        until(&format!("{} exits", self.name), async || self.status()).await
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    /// Waits for the process to end by itself, and gives what it wrote.
    pub async fn output(mut self) -> Output {
        Output { status: self.exited().await, stdout: self.read("stdout"), stderr: self.read("stderr") }
    }

    /// All that it has written so far: standard output, then standard error.
    pub fn log(&self) -> String {
        self.read("stdout") + &self.read("stderr")
    }

    /// Waits for the address at which it serves `what`: `metrics`, `api` or `console`.
    pub async fn addr(&mut self, what: &str) -> SocketAddr {
        until(&format!("{} serves {what}", self.name), async || {
            self.assert_running();
            let log = self.log();
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find(|line| line["message"] == "listening" && line["what"] == what)?["addr"].as_str()?.parse().ok()
        })
        .await
    }

    /// [`Self::addr`] as `http://host:port`.
    pub async fn url(&mut self, what: &str) -> String {
        format!("http://{}", self.addr(what).await)
    }

    /// Waits until `/readyz` answers 200.
    pub async fn ready(&mut self) {
        let url = self.url("metrics").await + "/readyz";
        let client = crate::world::http().build().expect("an HTTP client");
        until(&format!("{} is ready", self.name), async || {
            self.assert_running();
            client.get(&url).send().await?.error_for_status()
        })
        .await;
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join(stream)).expect("the log is readable")).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // The test runner shows captured output only for a test that fails.
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        eprintln!("--- {} (pid {})\n{end}", self.name, self.pid());
    }
}
