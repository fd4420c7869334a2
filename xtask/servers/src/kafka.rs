//! How Kafka is set up.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::{Credentials, Server, java, kafka_jars, run};

const CONTROLLER_PORT: usize = 1;
pub(crate) const CLIENT_CERTIFICATE_PORT: usize = 2;

pub(crate) fn settings(server: &Server) -> Vec<(&'static str, String)> {
    let mut settings = vec![("KAFKA_BROKERS", server.addr().to_string())];
    if let Some(credentials) = &server.credentials {
        settings.extend([
            ("KAFKA_SECURITY_PROTOCOL", "SASL_SSL".into()),
            ("KAFKA_CA_FILE", credentials.ca_file()),
            ("KAFKA_SASL_MECHANISM", "SCRAM-SHA-512".into()),
            ("KAFKA_USERNAME", Credentials::USERNAME.into()),
            ("KAFKA_PASSWORD", credentials.password().into()),
        ]);
    }
    settings
}

pub(crate) fn prepare(server: &Server) -> Result<Command> {
    let (addr, controller, data) = (server.addr(), server.port(CONTROLLER_PORT), server.path("data"));
    let mut defaults = format!(
        "process.roles=broker,controller
         node.id=1
         controller.quorum.voters=1@127.0.0.1:{controller}
         controller.listener.names=CONTROLLER
         listeners=PLAINTEXT://{addr},CONTROLLER://127.0.0.1:{controller}
         log.dirs={data}
         offsets.topic.replication.factor=1
         offsets.topic.num.partitions=4
         transaction.state.log.replication.factor=1
         transaction.state.log.min.isr=1
         transaction.state.log.num.partitions=4
         group.initial.rebalance.delay.ms=0
         log.cleaner.dedupe.buffer.size=8388608\n"
    );
    if let Some(credentials) = &server.credentials {
        defaults += &secure_listeners(server, credentials)?;
    }
    let lines: String =
        server.options_over(&defaults).iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    let properties = server.write("server.properties", &lines)?;
    if !server.state().join("data/meta.properties").exists() {
        format_storage(server, &properties)?;
    }
    let mut command = kafka_java(server)?;
    command.args(["-Xmx1g", "kafka.Kafka", &properties]);
    Ok(command)
}

/// One listener asks for a password, and a second for a client certificate.
fn secure_listeners(server: &Server, credentials: &Credentials) -> Result<String> {
    let (addr, controller, mutual) =
        (server.addr(), server.port(CONTROLLER_PORT), server.port(CLIENT_CERTIFICATE_PORT));
    let (user, password, authority) = (Credentials::USERNAME, credentials.password(), server.path("config/ca.pem"));
    let read = |name| fs::read_to_string(server.path(name));
    let keystore = server.write("keystore.pem", &(read("config/server.key")? + &read("config/server.pem")?))?;
    let (listener, modules) = ("listener.name.sasl_ssl", "org.apache.kafka.common.security");
    Ok(format!(
        "listeners=SASL_SSL://{addr},SSL://127.0.0.1:{mutual},CONTROLLER://127.0.0.1:{controller}
         listener.security.protocol.map=SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
         inter.broker.listener.name=SSL
         listener.name.ssl.ssl.client.auth=required
         ssl.keystore.type=PEM
         ssl.keystore.location={keystore}
         ssl.truststore.type=PEM
         ssl.truststore.location={authority}
         sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
         {listener}.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required user_{user}=\"{password}\";
         {listener}.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
         {listener}.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;"
    ))
}

fn format_storage(server: &Server, properties: &str) -> Result<()> {
    // Sixteen bytes in Base64. A wiped broker is a new cluster, as it would be in production.
    let cluster_id: String = std::iter::repeat_with(fastrand::alphanumeric).take(21).chain(['A']).collect();
    let mut format = kafka_java(server)?;
    format.args(["-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "-t", &cluster_id, "-c", properties]);
    if let Some(credentials) = &server.credentials {
        let user = format!("[name={},password={}]", Credentials::USERNAME, credentials.password());
        format.args(["256", "512"].map(|bits| format!("--add-scram=SCRAM-SHA-{bits}={user}")));
    }
    run(&mut format).map(drop)
}

fn kafka_java(server: &Server) -> Result<Command> {
    let mut command = server.command(java()?);
    command.args(["-Dlog4j2.level=WARN", "-XX:-UsePerfData", "-cp"]).arg(kafka_jars()?);
    Ok(command)
}
