use std::time::Duration;

use harness::{Model, Output, World, until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::{follows_topics, json_of, metric, world};

/// Runs `foldline schema add` or `check` on the stock schema of an item, with its fields changed.
pub async fn propose(world: &World, verb: &str, change: impl FnOnce(&mut Vec<Value>)) -> Output {
    let (.., stock) = foldline_orders::SCHEMAS.iter().find(|(_, kind, _)| *kind == "OrderItemAdded").unwrap();
    let (mut schema, file) = (serde_json::from_str::<Value>(stock).unwrap(), world.folder().join("item.avsc"));
    change(schema["fields"].as_array_mut().unwrap());
    std::fs::write(&file, schema.to_string()).unwrap();
    world.launch("foldline").args(["schema", verb, "order", "OrderItemAdded"]).args([file]).output().await
}

pub fn add_gift_note(fields: &mut Vec<Value>) {
    fields.insert(0, json!({"name": "giftNote", "type": ["null", "string"], "default": null}));
}

async fn item_schema_ids(world: &World) -> Vec<u64> {
    let all = json_of(world, &["schema", "list"]).await;
    let items = all.as_array().unwrap().iter().filter(|schema| schema["type"] == "OrderItemAdded");
    items.map(|schema| schema["id"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn a_change_that_would_break_a_reader_is_refused_by_field() {
    let world = world().await;
    type Change = fn(&mut Vec<Value>);
    let breaking: [(&str, Change); 3] = [
        ("data.colour", |fields| fields.push(json!({"name": "colour", "type": "string"}))),
        ("data.unitPrice", |fields| fields.retain(|field| field["name"] != "unitPrice")),
        ("data.quantity", |fields| fields[3]["type"] = "long".into()),
    ];
    for (field, change) in breaking {
        for verb in ["check", "add"] {
            let refused = propose(&world, verb, change).await;
            assert!(refused.status.code() == Some(1) && refused.stderr.contains(field), "{refused:?}");
        }
    }
    propose(&world, "check", add_gift_note).await.success();
    assert_eq!(item_schema_ids(&world).await.len(), 1);

    // The last is compatible with the one before it, and not with the one before that.
    propose(&world, "add", add_gift_note).await.success();
    propose(&world, "add", |fields| fields.retain(|field| field["name"] != "name")).await.success();
    let reused = |fields: &mut Vec<Value>| fields.push(json!({"name": "giftNote", "type": "int", "default": 0}));
    let refused = propose(&world, "add", reused).await;
    assert!(refused.stderr.contains("version 2") && refused.stderr.contains("data.giftNote"), "{refused:?}");
    assert_eq!(item_schema_ids(&world).await.len(), 3);
}

#[tokio::test]
async fn old_and_new_schemas_mix_under_a_running_relay_and_projector() {
    let mut world = world().await;
    world.set("KAFKA_PARTITIONS", "1");
    let (_relay, mut projector) = (world.spawn("outbox-relay"), world.spawn("stats-projector"));
    follows_topics(&mut projector, "stats", &["high"]).await;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &world.settings["KAFKA_BROKERS"]).set("group.id", &world.namespace);
    let (reader, mut partition) = (config.create::<BaseConsumer>().unwrap(), TopicPartitionList::new());
    partition.add_partition_offset(&format!("{}.foldline.order.high", world.namespace), 0, Offset::Beginning).unwrap();
    reader.assign(&partition).unwrap();
    let published_under = async |kind: &str, data: &Value| {
        world.append("order-1", json!([{"type": kind, "data": data}])).await;
        let record = until("the event is published", async || Some(reader.poll(Duration::ZERO)?.ok()?.detach())).await;
        u64::from(u32::from_be_bytes(record.payload().unwrap()[1..5].try_into().unwrap()))
    };

    let old = json!({"productId": "p1", "quantity": 1, "unitPrice": "2"});
    let new = json!({"productId": "p2", "quantity": 3, "unitPrice": "4", "giftNote": "Enjoy"});
    published_under("OrderCreated", &json!({"customerId": "c1"})).await;
    let first = published_under("OrderItemAdded", &old).await;
    let early = published_under("OrderItemAdded", &new).await;
    propose(&world, "add", add_gift_note).await.success();
    let ids = item_schema_ids(&world).await;
    assert!(first == ids[0] && !ids.contains(&early), "a writer that is ahead of the schema goes untyped");
    until("the relay uses the new schema", async || published_under("OrderItemAdded", &new).await == ids[1]).await;
    assert_eq!(published_under("OrderItemAdded", &old).await, ids[1]);
    published_under("OrderConfirmed", &json!({})).await;

    world.converges(Model::POSTGRES).await;
    assert_eq!(metric(&mut projector, "foldline_store_reads_total").await, 0, "all came from the records");
}
