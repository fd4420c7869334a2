//! The Lua scripts. Each starts with `prelude.lua`, and gets the model's three bookkeeping hashes as its keys.

use std::sync::LazyLock;

use redis::{Cmd, Pipeline, Script};

use crate::hashes::Keys;

macro_rules! script {
    ($file:literal, $flags:literal) => {
        // With this first line, a full server refuses a script as a whole, unless the flags say otherwise.
        LazyLock::new(|| {
            Script::new(concat!("#!lua", $flags, "\n", include_str!("lua/prelude.lua"), include_str!($file)))
        })
    };
}

pub(crate) static CREATE: LazyLock<Script> = script!("lua/create.lua", " flags=allow-oom");
pub(crate) static CLAIM: LazyLock<Script> = script!("lua/claim.lua", " flags=allow-oom");
pub(crate) static CLEAR: LazyLock<Script> = script!("lua/clear.lua", " flags=allow-oom");
pub(crate) static WRITE: LazyLock<Script> = script!("lua/write.lua", "");
pub(crate) static MARKS: LazyLock<Script> = script!("lua/marks.lua", " flags=no-writes");
pub(crate) static READ: LazyLock<Script> = script!("lua/read.lua", " flags=no-writes");
pub(crate) static VERSIONS: LazyLock<Script> = script!("lua/versions.lua", " flags=no-writes");
pub(crate) static EXTRA_MEMBERS: LazyLock<Script> = script!("lua/extra_members.lua", " flags=allow-oom");
pub(crate) static MISSING_MEMBERS: LazyLock<Script> = script!("lua/missing_members.lua", " flags=allow-oom");

pub(crate) fn load_all() -> Pipeline {
    let mut commands = redis::pipe();
    for script in [&CREATE, &CLAIM, &CLEAR, &WRITE, &MARKS, &READ, &VERSIONS, &EXTRA_MEMBERS, &MISSING_MEMBERS] {
        commands.load_script(script);
    }
    commands
}

impl Keys {
    /// A call of the script, which still lacks its arguments.
    pub fn call(&self, script: &Script) -> Cmd {
        redis::cmd("EVALSHA").arg(script.get_hash()).arg((3, &self.streams, &self.marks, &self.owner)).take()
    }
}
