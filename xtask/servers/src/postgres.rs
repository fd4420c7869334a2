//! How Postgres is set up.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::folder::remove;
use crate::{Server, run, server_program};

pub(crate) fn settings(server: &Server) -> Vec<(&'static str, String)> {
    let addr = server.addr();
    let url = match &server.credentials {
        None => format!("postgres://postgres@{addr}/postgres"),
        Some(credentials) => {
            let (password, authority) = (credentials.password(), credentials.ca_file());
            format!("postgres://postgres:{password}@{addr}/postgres?sslmode=verify-full&sslrootcert={authority}")
        }
    };
    vec![("DATABASE_URL", url)]
}

pub(crate) fn prepare(server: &Server) -> Result<Command> {
    if !server.state().join("data").exists() {
        create_cluster(server)?;
    }
    // Without a Unix socket, the length of the folder's path does not matter.
    let mut defaults = format!(
        "listen_addresses=127.0.0.1
         port={}
         unix_socket_directories=
         max_connections=500
         shared_buffers=512MB
         max_wal_size=4GB
         timezone=UTC\n",
        server.port(0)
    );
    if server.credentials.is_some() {
        let rules = server.write("hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n")?;
        let config = server.path("config");
        defaults += &format!(
            "hba_file={rules}
             ssl=on
             ssl_cert_file={config}/server.pem
             ssl_key_file={config}/server.key"
        );
    }
    let mut command = server.command(server_program("postgres")?);
    command.args(["-D", &server.path("data")]);
    command.args(server.options_over(&defaults).iter().map(|(name, value)| format!("--{name}={value}")));
    Ok(command)
}

/// Works under another name, so that an interrupted run leaves nothing that looks like a cluster.
fn create_cluster(server: &Server) -> Result<()> {
    let unfinished = server.state().join("unfinished");
    remove(&unfinished)?;
    let mut initdb = server.command(server_program("initdb")?);
    initdb
        .args(["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"])
        .arg(&unfinished);
    if let Some(credentials) = &server.credentials {
        initdb.args(["--pwfile", &server.write("password", credentials.password())?]);
    }
    run(&mut initdb)?;
    Ok(fs::rename(unfinished, server.path("data"))?)
}

pub(crate) fn is_ready(server: &Server) -> Result<bool> {
    Ok(run(Command::new(server_program("pg_isready")?).args(["--dbname", &server.url()])).is_ok())
}
