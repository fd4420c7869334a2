//! Running programs, and signalling servers that an earlier run may have started.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

/// Runs a command to its end and gives its standard output. If it fails, the error holds all that it wrote.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{program} failed ({})\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

/// A process as `ps` lists it.
pub(crate) struct Listed {
    pub pid: i32,
    parent: i32,
    pub command_line: String,
}

/// Every process that has not ended. In a container nothing may reap the ended ones, so a signal cannot tell.
pub(crate) fn living() -> Result<Vec<Listed>> {
    let table = run(Command::new("ps").args(["-Aww", "-o", "pid=,ppid=,stat=,args="]))?;
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let (pid, parent, state) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?, words.next()?);
        // A zombie with threads left (`l`) still holds its ports and locks.
        let ended = state.starts_with('Z') && !state.contains('l');
        (!ended).then(|| Listed { pid, parent, command_line: words.collect::<Vec<_>>().join(" ") })
    };
    Ok(table.lines().filter_map(parse).collect())
}

pub(crate) fn any_alive(pids: &[i32]) -> Result<bool> {
    Ok(living()?.iter().any(|process| pids.contains(&process.pid)))
}

/// The process and its descendants. A process group would not do, as each Postgres backend makes its own.
pub(crate) fn family(pid: i32) -> Result<Vec<i32>> {
    let processes = living()?;
    let mut family = vec![pid];
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        family.extend(processes.iter().filter(|process| process.parent == parent).map(|process| process.pid));
        next += 1;
    }
    Ok(family)
}

/// Signals each of these processes that is still there.
pub fn signal(pids: &[i32], signal: Signal) -> Result<()> {
    for &pid in pids {
        match kill_process(Pid::from_raw(pid).context("0 is no process id")?, signal) {
            Ok(()) | Err(Errno::SRCH) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot signal process {pid}")),
        }
    }
    Ok(())
}
