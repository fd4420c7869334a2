//! The lines that docs/events.md gives for drivers, run with the drivers themselves.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use foldline_servers::{conda, install_once, jars, java, virtualenv};
use harness::{Launch, World, checkout_file};
use url::Url;

use super::new_store;
use crate::rig::*;

const EVENTS: &str = r#"[{"type": "Paid", "data": {"$type": "Card", "Id": 1}}]"#;
const JDBC_POM: &str = "<project><modelVersion>4.0.0</modelVersion>
    <groupId>local</groupId><artifactId>jdbc</artifactId><version>0</version>
    <dependencies><dependency>
      <groupId>org.postgresql</groupId><artifactId>postgresql</artifactId><version>42.7.7</version>
    </dependency></dependencies></project>";
const NODE_POSTGRES: &str = "pg@8.23.1";

fn documented(driver: &str) -> String {
    let (page, start) = (checkout_file("docs/events.md"), format!("| {driver} | `"));
    let line = page.lines().find_map(|row| row.strip_prefix(&start)?.strip_suffix("` |"));
    line.unwrap_or_else(|| panic!("the docs have no line for {driver}")).into()
}

/// Runs a program that must append `EVENTS` to `note-1`, with their keys in order.
async fn appends(world: &World, program: Launch) {
    program.env("EVENTS", EVENTS).output().await.success();
    let stored = sqlx::query_scalar("select replace(data::text, ' ', '') from foldline.events where stream = 'note-1'");
    let stored: Vec<String> = stored.fetch_all(&world.db).await.unwrap();
    assert_eq!(stored, [r#"{"$type":"Card","Id":1}"#]);
}

fn python(world: &World, script: &str) -> Result<Launch> {
    let environment = virtualenv("drivers", &["psycopg[binary]==3.3.11", "asyncpg==0.32.0"])?;
    let given = "import json, os\nstream, expected, events = 'note-1', 0, json.loads(os.environ['EVENTS'])";
    Ok(Launch::program(environment.join("bin/python"), &world.settings).args(["-c", &format!("{given}\n{script}")]))
}

#[tokio::test]
async fn the_documented_line_for_psycopg_appends() -> Result<()> {
    let (world, _) = new_store().await;
    let script = [
        "import psycopg; from psycopg.types.json import Json",
        "db = psycopg.connect(os.environ['DATABASE_URL'], autocommit=True)",
        &documented("psycopg"),
    ];
    appends(&world, python(&world, &script.join("\n"))?).await;
    Ok(())
}

#[tokio::test]
async fn the_documented_line_for_asyncpg_appends() -> Result<()> {
    let (world, _) = new_store().await;
    let script = [
        "import asyncio, asyncpg",
        &format!("async def main(): db = await asyncpg.connect(os.environ['DATABASE_URL']); {}", documented("asyncpg")),
        "asyncio.run(main())",
    ];
    appends(&world, python(&world, &script.join("\n"))?).await;
    Ok(())
}

#[tokio::test]
async fn the_documented_line_for_jdbc_appends() -> Result<()> {
    let (world, _) = new_store().await;
    let url = Url::parse(&world.settings["DATABASE_URL"])?;
    let address = &url[url::Position::BeforeHost..];
    let (user, password, line) = (url.username(), url.password().unwrap_or_default(), documented("JDBC"));
    let source = world.folder().join("Main.java");
    let program = format!(
        r#"void main() throws Exception {{
             var db = java.sql.DriverManager.getConnection("jdbc:postgresql://{address}", "{user}", "{password}");
             String stream = "note-1", json = System.getenv("EVENTS");
             long expected = 0;
             {line}
           }}"#
    );
    std::fs::write(&source, program)?;
    let class_path = jars("jdbc", JDBC_POM)?.join("*");
    appends(&world, Launch::program(java()?, &world.settings).args([Path::new("-cp"), &class_path, &source])).await;
    Ok(())
}

#[tokio::test]
async fn the_documented_line_for_node_postgres_appends() -> Result<()> {
    let (world, _) = new_store().await;
    let programs = conda("node", &["nodejs=22"])?.join("bin");
    let packages = install_once("node-postgres", &[NODE_POSTGRES], |folder| {
        let mut npm = Command::new(programs.join("node"));
        npm.arg(programs.join("npm")).args(["install", "--ignore-scripts", NODE_POSTGRES, "--prefix"]).arg(folder);
        Ok(vec![npm])
    })?;
    let script = format!(
        "const db = new (require('pg').Pool)({{ connectionString: process.env.DATABASE_URL }});
         const [stream, expected, events] = ['note-1', 0, JSON.parse(process.env.EVENTS)];
         (async () => {{ {}; await db.end() }})()",
        documented("node-postgres")
    );
    let node = Launch::program(programs.join("node"), &world.settings).env("NODE_PATH", packages.join("node_modules"));
    appends(&world, node.args(["-e", &script])).await;
    Ok(())
}

#[tokio::test]
async fn parameters_of_every_usual_type_need_no_cast() {
    let (world, _) = new_store().await;
    let mut calls = 0;
    for text in ["unknown", "text", "varchar"] {
        for number in ["unknown", "smallint", "int", "bigint"] {
            for json in ["unknown", "text", "varchar", "json", "jsonb"] {
                let call = format!(
                    "prepare call ({text}, {number}, {json}, {text}) as select foldline.append($1, $2, $3, priority => $4);
                     execute call ('note-1', '{calls}', '{EVENTS}', 'low'); deallocate call"
                );
                execute(&world, &call).await;
                calls += 1;
            }
        }
    }
    assert_eq!(number(&world, "select count(*) from foldline.events where low").await, calls);
}
