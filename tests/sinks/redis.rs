//! The Redis sink against a real server.

use std::collections::BTreeMap;

use foldline_engine::{Change, Class, Report, Sink};
use foldline_redis::{CacheSink, Hashes, Settings};
use foldline_testkit::conformance;
use foldline_testkit::counter::Counter;
use harness::{Proxy, World, until};
use redis::FromRedisValue;

use super::counters::{change, differences, first_mark, generation, red_counters};

fn sink_at(url: &str, world: &World) -> CacheSink {
    let client = Settings { redis_url: Some(url.into()), ..Settings::default() }.client().unwrap().unwrap();
    CacheSink::new(client, Some(&world.namespace), Hashes::new("counter:{id}").set("label:{label}:counters")).unwrap()
}

fn sink(world: &World) -> CacheSink {
    sink_at(&world.settings["REDIS_URL"], world)
}

/// Runs a command whose words are split at spaces. `@` stands for the namespace's prefix.
async fn run<T: FromRedisValue>(world: &World, line: &str) -> T {
    let line = line.replace('@', &format!("{}:", world.namespace));
    let words: Vec<_> = line.split(' ').collect();
    redis::cmd(words[0]).arg(&words[1..]).query_async(&mut world.redis().await.unwrap()).await.unwrap()
}

#[tokio::test]
async fn the_sink_conforms() {
    let world = World::new().await;
    let (connection, namespace) = (world.redis().await.unwrap(), world.namespace.clone());
    let reader: conformance::Reader = Box::new(move |id| {
        let (mut connection, key) = (connection.clone(), format!("{namespace}:counter:{id}"));
        Box::pin(async move { redis::Cmd::hget(key, "count").query_async(&mut connection).await.unwrap() })
    });
    conformance::check(sink(&world), conformance::Options { reader: Some(reader), ..<_>::default() }).await;
}

#[tokio::test]
async fn a_hash_holds_the_view_and_nothing_else_and_its_sets_follow_it() {
    let world = World::new().await;
    let sink = sink(&world);
    sink.create(&generation()).await.unwrap();
    let write = async |change| sink.write(&generation(), &[change], &first_mark()).await;
    let sets = async || run::<Vec<String>>(&world, "KEYS @label:*").await.concat().replace(&world.namespace, "");

    write(change("a", 1, r#"{"label":"r\u00e9d","sum":100000000000000.0001,"list":[1,"x"],"no":null}"#)).await.unwrap();
    let fields = [("label", "réd"), ("sum", "100000000000000.0001"), ("list", r#"[1,"x"]"#)];
    let fields = BTreeMap::from(fields.map(|(name, value)| (name.to_owned(), value.to_owned())));
    assert_eq!(run::<BTreeMap<String, String>>(&world, "HGETALL @counter:a").await, fields);
    assert_eq!(sink.get("a").await.unwrap(), foldline_redis::Cached { version: 1, fields });
    assert_eq!(run::<Vec<String>>(&world, "SMEMBERS @label:réd:counters").await, ["a"]);

    write(change("a", 2, r#"{"label":7}"#)).await.unwrap();
    assert_eq!((run(&world, "HLEN @counter:a").await, sets().await), (1, ":label:7:counters".into()));
    write(change("a", 3, r#"{"label":null,"count":1}"#)).await.unwrap();
    assert_eq!(sets().await, "");

    let wide: serde_json::Map<_, _> = (0..20_000).map(|n| (n.to_string(), n.into())).collect();
    write(change("a", 4, &serde_json::to_string(&wide).unwrap())).await.unwrap();
    assert_eq!(run::<u64>(&world, "HLEN @counter:a").await, 20_000);
    assert_eq!(write(change("a", 5, "[1]")).await.unwrap_err().class, Class::Poison);
    write(Change { view: None, ..change("a", 6, "") }).await.unwrap();
    assert!(!run::<bool>(&world, "EXISTS @counter:a").await);
    assert_eq!(sink.versions(&["b".into(), "a".into()]).await.unwrap(), [0, 6]);
}

#[tokio::test]
async fn a_stream_that_needs_a_key_of_someone_elses_is_refused_and_the_key_is_left() {
    let world = World::new().await;
    let sink = sink(&world);
    sink.create(&generation()).await.unwrap();
    let write = async |change| sink.write(&generation(), &[change], &first_mark()).await;
    let labelled = |id, version, label: &str| change(id, version, &format!(r#"{{"label":"{label}"}}"#));
    write(labelled("replaced", 1, "red")).await.unwrap();
    write(Change { view: None, ..change("hidden", 1, "") }).await.unwrap();
    for line in [
        "MSET @counter:text x @counter:replaced x @label:text:counters x",
        "HSET @counter:hash own x",
        "HSET @counter:hidden own x",
        "SADD @label:set:counters b own",
    ] {
        run::<()>(&world, line).await;
    }

    for (id, label, key) in [
        ("text", "red", "counter:text"),
        ("replaced", "red", "counter:replaced"),
        ("hash", "red", "counter:hash"),
        ("hidden", "red", "counter:hidden"),
        ("a", "text", "label:text:counters"),
        ("b", "set", "label:set:counters"),
    ] {
        let dump = async || run::<Vec<u8>>(&world, &format!("DUMP @{key}")).await;
        let before = dump().await;
        let refusal = write(labelled(id, 2, label)).await.unwrap_err();
        assert!(refusal.class == Class::Poison && refusal.message.contains(key), "{refusal:?}");
        write(Change { view: None, ..change(id, 3, "") }).await.unwrap();
        assert_eq!(dump().await, before, "{key}");
    }
    assert_eq!(run::<u64>(&world, "EXISTS @counter:a @counter:b @label:red:counters").await, 0);
}

#[tokio::test]
async fn verify_names_and_repairs_what_was_done_by_hand_to_the_models_own_keys() {
    let world = World::new().await;
    let log = red_counters(["edited", "deleted", "left", "*", "{a}:[b]"]);
    let rig = log.project::<Counter>(sink(&world)).await.unwrap();
    for line in [
        "HSET @counter:edited count 7",
        "DEL @counter:deleted",
        "HSET @counter:in?ented:* count 7",
        "SREM @label:red:counters left deleted",
        "SADD @label:red:counters stranger",
        "SADD @label:blue:counters *",
        "SET @label:green:counters x",
    ] {
        run::<()>(&world, line).await;
    }
    let expected = [
        "Extra @label:red:counters member stranger",
        "Missing counter-deleted",
        "Missing @label:red:counters member deleted",
        "Missing @label:red:counters member left",
        "Wrong counter-edited",
    ];
    let expected = expected.map(|row| row.replace('@', &format!("{}:", world.namespace)));
    assert_eq!(differences(&rig, false).await, expected);
    assert_eq!(differences(&rig, true).await, expected);
    assert_eq!(differences(&rig, false).await, [""; 0]);
    assert_eq!(run::<u64>(&world, "SCARD @label:red:counters").await, 5);
    assert_eq!(run::<u64>(&world, "EXISTS @label:green:counters @label:blue:counters @counter:in?ented:*").await, 3);
}

#[tokio::test]
async fn streams_that_move_between_sets_raise_no_false_alarm() {
    let world = World::new().await;
    let (writer, auditor) = (sink(&world), sink(&world));
    writer.create(&generation()).await.unwrap();
    let writes = async {
        for version in 1..=10 {
            let view = format!(r#"{{"label":{}}}"#, version % 2);
            let changes: Vec<_> = (0..1500).map(|id| change(&id.to_string(), version, &view)).collect();
            writer.write(&generation(), &changes, &first_mark()).await.unwrap();
        }
    };
    let audits = async {
        let mut report = Report::default();
        while auditor.get("1499").await.unwrap().version < 10 {
            auditor.audit(&generation(), true, &mut report).await.unwrap();
        }
        report
    };
    assert_eq!(tokio::join!(writes, audits).1, Report::default());
    assert_eq!(run::<u64>(&world, "SCARD @label:0:counters").await, 1500);
}

#[tokio::test]
async fn losing_either_bookkeeping_hash_is_noticed() {
    let world = World::new().await;
    let rig = red_counters(["a"]).project::<Counter>(sink(&world)).await.unwrap();
    for kind in ["streams", "marks"] {
        assert_eq!(run::<u64>(&world, &format!("DEL @foldline:{kind}:counter:{{id}}")).await, 1);
        let (ledger, sink) = (&*rig.wiring.ledger, &*rig.wiring.sink);
        assert!(foldline_engine::notice_loss(&generation(), ledger, sink).await.unwrap(), "{kind}");
        rig.catch_up().await.unwrap();
        assert_eq!(differences(&rig, false).await, [""; 0]);
    }
}

#[tokio::test]
async fn the_sink_connects_late_and_again_after_an_outage() {
    let world = World::new().await;
    let proxy = Proxy::to(&world.settings["REDIS_URL"]).await;
    let sink = sink_at(proxy.url(), &world);
    for _ in 0..2 {
        proxy.cut();
        let outage = until("the cut shows", async || sink.create(&generation()).await.err()).await;
        assert!(outage.class == Class::Transient && outage.message.contains(&proxy.addr().to_string()), "{outage:?}");
        proxy.restore();
        until("the sink is back", async || sink.create(&generation()).await).await;
    }
}
