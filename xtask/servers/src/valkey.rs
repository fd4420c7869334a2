//! How Valkey is set up.

use std::process::Command;

use anyhow::Result;

use crate::{Server, server_program};

pub(crate) fn settings(server: &Server) -> Vec<(&'static str, String)> {
    let addr = server.addr();
    match &server.credentials {
        None => vec![("REDIS_URL", format!("redis://{addr}"))],
        Some(credentials) => vec![
            ("REDIS_URL", format!("rediss://:{}@{addr}", credentials.password())),
            ("REDIS_CA_FILE", credentials.ca_file()),
        ],
    }
}

pub(crate) fn prepare(server: &Server) -> Result<Command> {
    let port = server.port(0);
    // The title would replace the command line, which shows whose process this is.
    let mut defaults = format!(
        "bind=127.0.0.1
         port={port}
         save=\"\"
         set-proc-title=no\n"
    );
    if let Some(credentials) = &server.credentials {
        defaults += &format!(
            "port=0
             tls-port={port}
             tls-cert-file=config/server.pem
             tls-key-file=config/server.key
             tls-auth-clients=no
             requirepass={}",
            credentials.password()
        );
    }
    let lines: String =
        server.options_over(&defaults).iter().map(|(name, value)| format!("{name} {value}\n")).collect();
    let mut command = server.command(server_program("valkey-server")?);
    command.arg(server.write("valkey.conf", &lines)?);
    Ok(command)
}
