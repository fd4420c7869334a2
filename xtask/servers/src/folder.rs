//! Where programs and data are kept, and who may use them.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::run;

/// The user and group that run the servers for root, since Postgres and the search engines refuse to run as root.
pub(crate) const NOBODY: u32 = 65534;
/// Conda patches its prefix into binaries, where there is room for 255 bytes, and scripts name it in their first line.
const LONGEST_PATH_BYTES: usize = 100;

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in xtask/servers")
}

/// The folder of installed programs and servers' data: `FOLDLINE_TOOLS_DIR`, or `.local/tools` in the checkout.
///
/// Where servers could not run from the checkout, `.local/tools` is a link to a folder in `/var/tmp`.
pub fn tools_dir() -> Result<PathBuf> {
    let Some(chosen) = std::env::var_os("FOLDLINE_TOOLS_DIR") else { return tools_dir_in(&checkout().join(".local")) };
    let chosen = open_folder(&checkout().join(chosen))?;
    ensure!(
        suits_servers(&chosen),
        "FOLDLINE_TOOLS_DIR must be a path of at most {LONGEST_PATH_BYTES} letters, digits and /._- (for root, one that \
         every user may enter), and {} is not",
        chosen.display()
    );
    Ok(chosen)
}

fn tools_dir_in(local: &Path) -> Result<PathBuf> {
    let tools = open_folder(local)?.join("tools");
    if tools.is_symlink() && !tools.exists() {
        // The system has cleaned /var/tmp. Another run may be removing the link as well.
        let _ = fs::remove_file(&tools);
    }
    if !tools.exists() && !suits_servers(&tools) {
        let elsewhere = temporary_folder(Path::new("/var/tmp"), "foldline-tools-")?;
        match symlink(elsewhere.path(), &tools) {
            Ok(()) => drop(elsewhere.keep()),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error).with_context(|| format!("cannot link {}", tools.display())),
        }
    }
    open_folder(&tools)
}

fn suits_servers(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let plain = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte));
    let closed = |folder: &Path| folder.metadata().is_ok_and(|found| found.permissions().mode() & 0o005 != 0o005);
    plain && bytes.len() <= LONGEST_PATH_BYTES && !(is_root() && path.ancestors().any(closed))
}

/// Gives the folder's real path. If it has to be made, every user may enter it, whatever the umask.
pub(crate) fn open_folder(path: &Path) -> Result<PathBuf> {
    if !path.exists() {
        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    Ok(path.canonicalize()?)
}

pub(crate) fn temporary_folder(parent: &Path, prefix: &str) -> Result<TempDir> {
    let folder = TempDir::with_prefix_in(prefix, parent)?;
    fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    Ok(folder)
}

pub(crate) fn data_dir() -> Result<PathBuf> {
    open_folder(&tools_dir()?.join("data"))
}

pub(crate) fn give_to_server_user(path: &Path) -> Result<()> {
    if is_root() {
        run(Command::new("chown").args(["-R", &format!("{NOBODY}:{NOBODY}")]).arg(path))?;
    }
    Ok(())
}

pub(crate) fn remove(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}

/// Eight characters that tell folders apart.
pub(crate) fn fingerprint(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:08x}", hasher.finish() >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tools_get_a_usable_folder_wherever_the_checkout_lies() -> Result<()> {
        for (name, mode) in [("plain", 0o755), ("closed", 0o700), ("with space", 0o755), (&"long".repeat(40), 0o755)] {
            let parent = temporary_folder(Path::new("/var/tmp"), name)?;
            fs::set_permissions(&parent, Permissions::from_mode(mode))?;
            let local = parent.path().join(".local");

            let tools = tools_dir_in(&local)?;
            assert!(suits_servers(&tools), "{name}");
            assert_eq!(local.join("tools").is_symlink(), name != "plain" && (name != "closed" || is_root()), "{name}");
            assert_eq!(tools_dir_in(&local)?, tools);

            fs::remove_dir(tools)?;
            fs::remove_dir(tools_dir_in(&local)?)?;
        }
        Ok(())
    }
}
