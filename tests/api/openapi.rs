use harness::TOKEN;
use tokio::process::Command;

use super::{Api, projectors, world_without};

const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
    response_headers_conformance,response_schema_conformance";

#[tokio::test]
async fn schemathesis_finds_no_server_error_and_no_reply_outside_the_document() {
    let tools = foldline_servers::virtualenv("schemathesis", &["schemathesis==4.32.5"]).unwrap();
    let world = world_without(&["KAFKA_BROKERS"]).await;
    let (api, _projectors) = (Api::start(&world).await, projectors(&world));
    // The document's examples name this order, so that full answers are checked too.
    api.sell("42").await;
    world.foldline(&["wait", "--timeout", "150"]).await;

    let output = Command::new(tools.join("bin/schemathesis"))
        .args(["run", &format!("{}/openapi.json", api.url), "--header", &format!("Authorization: Bearer {TOKEN}")])
        .args(["--checks", CHECKS, "--phases", "examples,coverage,fuzzing", "--max-examples", "25", "--seed", "1"])
        .args(["--suppress-health-check", "all", "--request-timeout", "60", "--no-color"])
        .env_clear()
        .current_dir(world.folder())
        .kill_on_drop(true)
        .output();
    let output = output.await.unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    eprintln!("{report}");
    assert!(output.status.success() && report.contains("Tested: 11"));
}
