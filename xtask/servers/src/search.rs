//! How Elasticsearch and OpenSearch are set up.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::folder::{give_to_server_user, open_folder};
use crate::install::{elasticsearch_home, java_home, opensearch_home};
use crate::{Credentials, Server, run, server_program};

const TRANSPORT_PORT: usize = 1;
const HEAP: &str = "-Xms512m -Xmx1g";
const SECURITY: &str = "
    xpack.security.enabled=true
    xpack.security.autoconfiguration.enabled=false
    xpack.security.http.ssl.enabled=true
    xpack.security.http.ssl.certificate=server.pem
    xpack.security.http.ssl.key=server.key";

pub(crate) fn settings(server: &Server) -> Vec<(&'static str, String)> {
    let Some(credentials) = &server.credentials else {
        return vec![("ELASTICSEARCH_URL", format!("http://{}", server.addr()))];
    };
    vec![
        ("ELASTICSEARCH_URL", format!("https://{}", server.addr())),
        ("ELASTICSEARCH_CA_FILE", credentials.ca_file()),
        ("ELASTICSEARCH_USERNAME", Credentials::USERNAME.into()),
        ("ELASTICSEARCH_PASSWORD", credentials.password().into()),
    ]
}

pub(crate) fn prepare_elasticsearch(server: &Server) -> Result<Command> {
    let home = elasticsearch_home()?;
    let security = if server.credentials.is_some() { SECURITY } else { "xpack.security.enabled=false" };
    configure(server, &home, "elasticsearch", security)?;
    if let Some(credentials) = &server.credentials {
        let mut add_user = script(server, &home.join("bin/elasticsearch-users"), "ES")?;
        run(add_user.args(["useradd", Credentials::USERNAME, "-p", credentials.password(), "-r", "superuser"]))?;
    }
    Ok(with_data_path(server, script(server, &home.join("bin/elasticsearch"), "ES")?))
}

pub(crate) fn prepare_opensearch(server: &Server) -> Result<Command> {
    ensure!(server.credentials.is_none(), "this OpenSearch has no security plugin");
    let home = opensearch_home()?;
    configure(server, &home, "opensearch", "")?;
    Ok(with_data_path(server, script(server, &home.join("bin/opensearch"), "OPENSEARCH")?))
}

/// On the command line, the path also shows whose process this is.
fn with_data_path(server: &Server, mut command: Command) -> Command {
    command.arg(format!("-Epath.data={}", server.path("data")));
    command
}

fn configure(server: &Server, home: &Path, product: &str, further_defaults: &str) -> Result<()> {
    let config = open_folder(&server.state().join("config"))?;
    let logs = open_folder(&server.state().join("logs"))?.display().to_string();
    open_folder(&server.state().join("tmp"))?;
    run(Command::new("cp").arg("-RL").arg(home.join("config/.")).arg(&config))?;
    // The stock options log to a path that is relative to the installation.
    let jvm_options = config.join("jvm.options");
    fs::write(&jvm_options, fs::read_to_string(&jvm_options)?.replace("logs/", &format!("{logs}/")))?;

    let defaults = format!(
        "discovery.type=single-node
         network.host=127.0.0.1
         http.port={}
         transport.port={}
         path.logs={logs}
         cluster.routing.allocation.disk.threshold_enabled=false
         {further_defaults}",
        server.port(0),
        server.port(TRANSPORT_PORT)
    );
    let lines: String =
        server.options_over(&defaults).iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    fs::write(config.join(format!("{product}.yml")), lines)?;
    give_to_server_user(&server.state())
}

fn script(server: &Server, path: &Path, prefix: &str) -> Result<Command> {
    let mut command = server.command(path);
    command.env(format!("{prefix}_JAVA_HOME"), java_home()?).env(format!("{prefix}_JAVA_OPTS"), HEAP);
    command
        .env(format!("{prefix}_PATH_CONF"), server.path("config"))
        .env(format!("{prefix}_TMPDIR"), server.path("tmp"));
    Ok(command)
}

pub(crate) fn is_ready(server: &Server) -> Result<bool> {
    let mut curl = Command::new(server_program("curl")?);
    curl.args(["--silent", "--fail", "--noproxy", "*", "--max-time", "10"]);
    if let Some(credentials) = &server.credentials {
        let user = format!("{}:{}", Credentials::USERNAME, credentials.password());
        curl.args(["--cacert", &credentials.ca_file(), "--user", &user]);
    }
    Ok(run(curl.arg(server.url() + "/_cluster/health?wait_for_status=yellow")).is_ok())
}
