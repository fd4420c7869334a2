//! The Python example, and the stock Python libraries, against the real pipeline.

use std::path::Path;

use harness::{Launch, Model, Process, World, checkout_file};
use serde_json::{Value, json};

use super::schemas::{add_gift_note, propose};
use super::{follows_topics, metric, unmigrated_world, world};

/// Prepares a script of the repository, with the example's requirements and modules.
fn python(world: &World, script: &str) -> Launch {
    let requirements = checkout_file("examples/python/requirements.txt");
    let environment = foldline_servers::virtualenv("python-example", &Vec::from_iter(requirements.lines())).unwrap();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let launch = world.launch(environment.join("bin/python").to_str().unwrap());
    launch.env("PYTHONPATH", root.join("examples/python")).args([root.join(script)])
}

async fn start_console(world: &mut World) -> Process {
    world.set("FOLDLINE_SCHEMA_TOKEN", "test-token-for-schemas-0123456789");
    let mut console = world.spawn("console");
    world.set("FOLDLINE_CONSOLE_ADDR", console.addr("console").await.to_string());
    console
}

async fn totals(world: &World) -> Value {
    let totals = sqlx::query_scalar("select jsonb_object_agg(stream, total::text) from shop.totals");
    totals.fetch_one(&world.db).await.unwrap()
}

#[tokio::test]
async fn the_example_consumes_both_priorities_and_counts_each_event_once() {
    let mut world = world().await;
    let _services = (start_console(&mut world).await, world.spawn("outbox-relay"), world.spawn("stats-projector"));
    let printed = python(&world, "examples/python/demo.py").args(["--orders", "20"]).output().await.success();
    assert_eq!(printed, "40 orders placed, 40 consumed, 40 with the right total\n");
    world.converges(Model::POSTGRES).await;
    let agreed =
        "select count(*), count(*) filter (where low) from shop.totals t join foldline.events using (stream, version)
                  join orders_view o on 'order-' || o.id = t.stream and o.total = t.total";
    assert_eq!(sqlx::query_as::<_, (i64, i64)>(agreed).fetch_one(&world.db).await.unwrap(), (40, 20));

    let once = totals(&world).await;
    sqlx::query("delete from shop.totals where stream < 'order-8'").execute(&world.db).await.unwrap();
    python(&world, "tests/python/redeliver.py").output().await.success();
    assert_eq!(totals(&world).await, once);
}

#[tokio::test]
async fn python_decodes_every_kind_of_event_to_what_was_stored() {
    let mut world = world().await;
    let (_console, mut relay) = (start_console(&mut world).await, world.spawn("outbox-relay"));
    // As text, since serde_json would round the long numbers.
    let order = r#"[
        {"type": "OrderCreated", "data": {"customerId": null}, "occurredAt": "1969-12-31T23:59:59.999999Z",
         "metadata": {"correlationId": "c", "tries": [1, 2.50]}},
        {"type": "OrderItemAdded", "data": {"productId": "p", "name": "Ünï 🦀 \"x\"", "quantity": -2147483648,
                                            "unitPrice": "-99999999999999.9999"}},
        {"type": "OrderItemRemoved", "data": {"orderId": "1", "productId": "p"}},
        {"type": "OrderConfirmed", "data": {"confirmedAt": "2010-12-01T08:26:00+01:00"}},
        {"type": "OrderShipped", "data": {}},
        {"type": "OrderCancelled", "data": {}},
        {"type": "OrderItemAdded", "data": {"quantity": 1, "unitPrice": -99999999999999.9999}},
        {"type": "OrderShipped", "data": {"carrier": "post"}},
        {"type": "Gift wrapped!", "data": {"paper": {"sizes": [1, null, 123456789012345678901234567890.5]}}}
    ]"#;
    let stock = r#"[{"type": "StockAdjusted", "data": {"quantity": -5}}]"#;
    for (stream, events, priority) in [("order-1", order, "high"), ("product-é", stock, "low")] {
        let append = sqlx::query("select foldline.append($1, 0, $2::jsonb, $3)").bind(stream).bind(events);
        append.bind(priority).execute(&world.db).await.unwrap();
    }
    assert_eq!(python(&world, "tests/python/decode.py").output().await.success(), "10 events decoded\n");
    assert_eq!(metric(&mut relay, "foldline_relay_untyped_total").await, 3, "each stock type went typed");
}

#[tokio::test]
async fn python_reads_any_spelling_of_a_number_and_is_never_given_a_time_that_it_cannot_hold() {
    let mut world = world().await;
    let (mut fields, mut events) = (Vec::new(), Vec::new());
    for (kind, base, first, last) in [
        ("date", "int", -719_162, 2_932_896),
        ("time-millis", "int", 0, 86_399_999),
        ("time-micros", "long", 0, 86_399_999_999_i64),
        ("timestamp-millis", "long", -62_135_596_800_000, 253_402_300_799_999),
        ("timestamp-micros", "long", -62_135_596_800_000_000, 253_402_300_799_999_999),
        ("local-timestamp-millis", "long", -62_135_596_800_000, 253_402_300_799_999),
        ("local-timestamp-micros", "long", -62_135_596_800_000_000, 253_402_300_799_999_999),
    ] {
        let name = kind.replace('-', "_");
        fields.push(json!({"name": name, "type": ["null", {"type": base, "logicalType": kind}]}));
        for (value, typed) in [(first - 1, false), (first, true), (last, true), (last + 1, false)] {
            events.push(json!({"type": "Measured", "data": {&name: value}, "metadata": {"typed": typed}}));
        }
    }
    for (name, value) in [("double", json!(3)), ("float", json!(3)), ("int", json!(3.0))] {
        fields.push(json!({"name": name, "type": ["null", name]}));
        events.push(json!({"type": "Measured", "data": {name: value}, "metadata": {"typed": true, "equals": 3}}));
    }
    let file = world.folder().join("measured.avsc");
    std::fs::write(&file, json!({"type": "record", "name": "Measured", "fields": fields}).to_string()).unwrap();
    world.foldline(&["schema", "add", "meter", "Measured", file.to_str().unwrap()]).await;
    let count = world.append("meter-1", events.into()).await;

    let _services = (start_console(&mut world).await, world.spawn("outbox-relay"));
    python(&world, "tests/python/measures.py").args([count.to_string()]).output().await.success();
}

#[tokio::test]
async fn records_from_fastavro_under_an_older_and_a_newer_schema_are_projected_rightly() {
    let mut world = unmigrated_world().await;
    world.foldline(&["migrate", "--store-only"]).await;
    propose(&world, "add", |fields| fields.retain(|field| field["name"] != "name")).await.success();
    world.foldline(&["migrate", "--store-only=false"]).await;
    propose(&world, "add", add_gift_note).await.success();
    let _console = start_console(&mut world).await;
    let (mut relay, mut projector) = (world.spawn("outbox-relay"), world.spawn("stats-projector"));
    follows_topics(&mut projector, "stats", &["high"]).await;
    assert!(relay.terminate().await.success());

    let item = |data| json!({"type": "OrderItemAdded", "data": data});
    let events = json!([
        {"type": "OrderCreated", "data": {"customerId": "c1", "currency": "GBP"}},
        item(json!({"productId": "older", "quantity": 2, "unitPrice": "-1.2345"})),
        item(json!({"productId": "newer", "name": "Lamp", "quantity": 3, "unitPrice": "10", "giftNote": "Enjoy"})),
        {"type": "OrderConfirmed", "data": {}},
    ]);
    world.append("order-1", events).await;
    python(&world, "tests/python/publish.py").args(["1", "1", "3", "1"]).output().await.success();
    world.converges(Model::POSTGRES).await;
    assert_eq!(metric(&mut projector, "foldline_store_reads_total").await, 0, "all came from the records");
}
