//! Event files in and out of the store: `foldline import`, `export` and `generate`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use harness::{Launch, Output, Signal, World, until};
use serde_json::{Value, json};

async fn migrated() -> World {
    let mut world = World::new().await;
    world.settings.retain(|name, _| !["KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"].contains(&name.as_str()));
    world.foldline(&["migrate"]).await;
    world
}

/// A line of type `Noted`, with any further members.
fn line(stream: &str, mut members: Value) -> String {
    members["stream"] = stream.into();
    members.as_object_mut().unwrap().entry("type").or_insert("Noted".into());
    format!("{members}\n")
}

fn importing(world: &World, file: &str) -> Launch {
    world.launch("foldline").args(["import", "-", "--json"]).stdin(file)
}

/// How many events were stored, and how many were there already.
fn counts(output: Output) -> (u64, u64) {
    let report: Value = serde_json::from_str(&output.success()).unwrap();
    (report["stored"].as_u64().unwrap(), report["alreadyStored"].as_u64().unwrap())
}

async fn import(world: &World, file: &str) -> (u64, u64) {
    counts(importing(world, file).output().await)
}

/// Each event as `<stream>@<version>`, with a `~` after it in the low lane, in the order of their numbers.
async fn stored(world: &World) -> Vec<String> {
    let events = "select concat(stream, '@', version, case when low then '~' end) from foldline.events order by seq";
    sqlx::query_scalar(events).fetch_all(&world.db).await.unwrap()
}

async fn until_waiting_for_locks(world: &World, sessions: i64) {
    let waiting =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    until("imports to wait for an open append", async || {
        sqlx::query_scalar::<_, i64>(waiting).fetch_one(&world.db).await.unwrap() == sessions
    })
    .await;
}

async fn open_append(world: &World, stream: &str) -> sqlx::Transaction<'static, sqlx::Postgres> {
    let mut transaction = world.db.begin().await.unwrap();
    let append = sqlx::query(r#"select foldline.append($1, 0, '[{"type":"Noted","data":{}}]')"#).bind(stream);
    append.execute(&mut *transaction).await.unwrap();
    transaction
}

#[tokio::test]
async fn importing_again_stores_only_what_is_missing() {
    let world = migrated().await;
    let file = world.foldline(&["generate", "--orders", "300", "--seed", "5"]).await;
    let lines: Vec<_> = file.split_inclusive('\n').collect();
    let total = lines.len() as u64;
    assert_eq!(import(&world, &lines[..1000].concat()).await, (1000, 0));
    assert_eq!(import(&world, &lines[900..2000].concat()).await, (1000, 100));
    assert_eq!(import(&world, &file).await, (total - 2000, 2000));
    assert_eq!(import(&world, &file).await, (0, total));
    assert_eq!(import(&world, "").await, (0, 0));

    let exported = world.foldline(&["export"]).await;
    assert_eq!(exported.lines().count(), lines.len());
    for (given, exported) in lines.iter().zip(exported.lines()) {
        let mut exported: Value = serde_json::from_str(exported).unwrap();
        exported.as_object_mut().unwrap().retain(|member, _| member != "id" && member != "priority");
        assert_eq!(exported, serde_json::from_str::<Value>(given).unwrap());
    }
}

#[tokio::test]
async fn events_keep_the_files_order_and_their_streams_order_and_lane() {
    let world = migrated().await;
    world.append("a-old", json!([{"type": "Noted", "data": {}}])).await;
    let file = [
        line("a-shuffled", json!({"version": 2})),
        line("a-ranked", json!({"priority": "low"})),
        line("a-shuffled", json!({"version": "1"})),
        line("a-old", json!({"version": 2, "priority": "low"})),
        line("a-ranked", json!({"priority": "high"})),
    ];
    import(&world, &file.concat()).await;
    let more = [line("a-old", json!({"version": 3})), line("a-new", json!({}))];
    importing(&world, &more.concat()).args(["--priority", "low"]).output().await.success();
    let order = "a-old@1 a-ranked@1~ a-shuffled@1 a-shuffled@2 a-old@2 a-ranked@2~ a-old@3 a-new@1~";
    assert_eq!(stored(&world).await.join(" "), order);
}

#[tokio::test]
async fn a_file_with_a_bad_line_stores_nothing_and_names_the_line() {
    let world = migrated().await;
    let id = "00000000-0000-4000-8000-000000000001";
    let event = json!({"type": "Noted", "id": id, "occurredAt": "2025-01-01T00:00:00Z", "data": {"n": 1, "m": 2}});
    world.append("a-1", json!([event])).await;
    let good = line("b-1", json!({"id": id}));
    let item = json!({"type": "OrderItemAdded", "data": {"quantity": 1, "unitPrice": "2,55"}});
    for (bad, cause) in [
        ("{oops}".into(), "key must be a string"),
        (line("a-1", json!({"version": 3})), "version 2 is in neither the file nor the store"),
        (line("b-1", json!({"version": 3})), "version 2 is in neither the file nor the store"),
        (line("b-1", json!({"version": 1})), "is also on line 1"),
        (line("a-1", json!({"data": {"n": 1}})), "already stored, and its data differs"),
        (line("a-1", json!({"type": "Other"})), "its type differs"),
        (line("a-1", json!({"id": id.replace('1', "2")})), "its id differs"),
        (line("a-1", json!({"occurredAt": "2025-01-01T00:00:00+01:00"})), "its occurredAt differs"),
        (line("a-1", json!({"data": event["data"], "metadata": {"by": "me"}})), "its metadata differs"),
        (line("a-1", json!({"version": 2, "id": id})), "belongs to version 1 of 'a-1'"),
        (line("b-1", json!({"id": id})), "belongs to version 1 of 'b-1'"),
        (line("order-1", item), "unitPrice: a comma in an amount is ambiguous"),
        (line("order-1", json!({"type": " order_created"})), r#"would be passed over: write "OrderCreated""#),
    ] {
        let Output { status, stderr, .. } = importing(&world, &format!("{good}\n{bad}")).output().await;
        assert!(!status.success() && stderr.contains("line 3: ") && stderr.contains(cause), "{bad}{stderr}");
        assert_eq!(stored(&world).await, ["a-1@1"]);
    }
    let respelled = r#"{"stream":"a-1","type":"Noted","data":{ "m":2.0, "n":1 }}"#;
    assert_eq!(import(&world, respelled).await, (0, 1));
}

#[tokio::test]
async fn a_near_miss_of_a_stock_events_field_is_refused_by_name() {
    let world = migrated().await;
    let created = |data: Value| line("order-1", json!({"type": "OrderCreated", "data": data}));
    let adjusted = line("product-1", json!({"type": "StockAdjusted", "data": {"Quantity": 1}}));
    for (file, given, known) in [
        (created(json!({"CustomerId": "c9", "Currency": "EUR"})), "CustomerId", "customerId"),
        (created(json!({"customer_id": "c9"})), "customer_id", "customerId"),
        (adjusted.clone(), "Quantity", "quantity"),
    ] {
        let refusal = importing(&world, &file).output().await.stderr;
        let cause = format!("line 1: the field {given:?} would be passed over: write {known:?}");
        assert!(refusal.contains(&cause), "{refusal}");
    }
    assert_eq!(counts(importing(&world, &adjusted).args(["--allow-unreadable"]).output().await), (1, 0));
    assert_eq!(import(&world, &created(json!({"customerId": "c9", "customer_id": 9, "coupon": "x"}))).await, (1, 0));
}

#[tokio::test]
async fn a_value_that_would_split_a_sum_or_fit_no_row_is_refused() {
    let world = migrated().await;
    for (kind, data, field) in [
        ("OrderCreated", json!({"customerId": ""}), "customerId"),
        ("OrderCreated", json!({"currency": "eur"}), "currency"),
        ("OrderCreated", json!({"currency": "EUR "}), "currency"),
        ("OrderItemAdded", json!({"productId": "", "quantity": 1, "unitPrice": 1}), "productId"),
        ("OrderConfirmed", json!({"confirmedAt": "0000-12-31T00:00:00Z"}), "confirmedAt"),
    ] {
        let event = json!({"type": kind, "data": data, "id": uuid::Uuid::nil(), "priority": "low"});
        let refusal = importing(&world, &line("order-1", event)).output().await.stderr;
        assert!(refusal.contains(&format!("line 1: {field}")), "{refusal}");
    }
}

#[tokio::test]
async fn an_export_imports_even_if_a_writer_reused_an_id_that_the_store_made() {
    let (world, copy) = (migrated().await, migrated().await);
    world.append("a-1", json!([{"type": "First"}])).await;
    let id: uuid::Uuid = sqlx::query_scalar("select id from foldline.events").fetch_one(&world.db).await.unwrap();
    let again = json!([{"type": "Second", "id": id}]);
    world.append("a-1", again.clone()).await;

    let file = world.foldline(&["export"]).await;
    assert_eq!([import(&copy, &file).await, import(&copy, &file).await], [(2, 0), (0, 2)]);
    assert_eq!((copy.foldline(&["export"]).await, copy.append("a-1", again).await), (file, 2));
}

#[tokio::test]
async fn lines_matched_by_rank_alone_are_reported_and_append_adds_them() {
    let world = migrated().await;
    let appending = async |file: &str| counts(importing(&world, file).args(["--append"]).output().await);
    let deposit = line("a-1", json!({"type": "Deposited"}));
    let by_rank = async |file: &str| {
        serde_json::from_str::<Value>(&importing(&world, file).output().await.success()).unwrap()["matchedByRank"]
            .take()
    };
    assert_eq!(by_rank(&deposit).await, 0);
    assert_eq!(by_rank(&deposit).await, 1);
    assert_eq!(by_rank(&line("a-1", json!({"type": "Deposited", "version": 1}))).await, 0);
    let report = world.launch("foldline").args(["import", "-"]).stdin(&deposit).output().await.success();
    assert!(report.contains("matched by rank alone") && report.contains("--append"), "{report}");
    assert!(importing(&world, &line("a-1", json!({}))).output().await.stderr.contains("pass --append"));

    assert_eq!(appending(&deposit).await, (1, 0));
    let keyed = |kind: &str| line("a-1", json!({"type": kind, "id": "00000000-0000-4000-8000-000000000001"}));
    let mixed = [keyed("Keyed"), line("a-1", json!({"version": 3})), line("b-1", json!({}))].concat();
    assert_eq!(appending(&mixed).await, (3, 0));
    assert_eq!(appending(&(deposit + &keyed("Keyed"))).await, (1, 1));
    let reused = importing(&world, &keyed("Other")).args(["--append"]).output().await.stderr;
    assert!(reused.contains("version 4 of 'a-1' is already stored, and its type differs"), "{reused}");
    assert_eq!(stored(&world).await.join(" "), "a-1@1 a-1@2 a-1@3 a-1@4 b-1@1 a-1@5");
}

#[tokio::test]
async fn an_appending_import_that_races_a_like_event_goes_after_it() {
    let world = migrated().await;
    let append = open_append(&world, "a-1").await;
    let import = importing(&world, &line("a-1", json!({}))).args(["--append"]).spawn();
    until_waiting_for_locks(&world, 1).await;
    append.commit().await.unwrap();
    assert_eq!(counts(import.output().await), (1, 0));
    assert_eq!(stored(&world).await, ["a-1@1", "a-1@2"]);
}

#[tokio::test]
async fn the_limit_on_categories_counts_those_in_the_store() {
    let world = migrated().await;
    let file = |range: std::ops::Range<u32>| range.map(|n| line(&format!("c{n}-1"), json!({}))).collect::<String>();
    import(&world, &file(0..150)).await;
    let refused = importing(&world, &file(100..300)).output().await.stderr;
    assert!(refused.contains("line 101: 'c200' would be category 201, and the limit is 200"), "{refused}");
    assert_eq!(import(&world, &file(100..200)).await, (50, 50));
}

#[tokio::test]
async fn an_export_imported_elsewhere_is_the_same_store() {
    let (original, copy) = tokio::join!(migrated(), migrated());
    let awkward = r#"select foldline.append('a-"é\ ', 0, jsonb_build_array(
        '{"type":"T","occurredAt":"0001-01-01T00:00:00.000001Z","data":{"n":[1e400,0.10],"s":"\n😀"},"metadata":{}}'::jsonb,
        jsonb_build_object('type', 'T', 'data', jsonb_build_object('s', repeat('x', 524288 - 10)))), 'low')"#;
    let slow = open_append(&original, "a-slow").await;
    sqlx::query(awkward).execute(&original.db).await.unwrap();
    original.append("order-1", json!([{"type": "OrderItemAdded", "data": {"quantity": "many"}}])).await;
    assert_eq!(original.foldline(&["export"]).await.lines().count(), 3);
    slow.commit().await.unwrap();

    let exported = original.foldline(&["export"]).await;
    assert_eq!(import(&copy, &exported).await, (4, 0));
    assert_eq!(stored(&copy).await, [r#"a-"é\ @1~"#, r#"a-"é\ @2~"#, "order-1@1", "a-slow@1"]);
    assert!(copy.foldline(&["export"]).await == exported);
    assert_eq!(import(&original, &exported).await, (0, 4));
}

#[tokio::test]
async fn an_import_that_races_an_append_compares_with_what_the_append_stored() {
    let world = migrated().await;
    let append = open_append(&world, "a-1").await;
    let agreeing = importing(&world, &line("a-1", json!({"priority": "low"})).repeat(2)).spawn();
    let contradicting = importing(&world, &line("a-1", json!({"type": "Other"}))).spawn();
    until_waiting_for_locks(&world, 2).await;
    append.commit().await.unwrap();
    assert_eq!(counts(agreeing.output().await), (1, 1));
    assert!(contradicting.output().await.stderr.contains("line 1: version 1 of 'a-1' is already stored"));
    assert_eq!(stored(&world).await, ["a-1@1", "a-1@2"]);
}

#[tokio::test]
async fn imports_that_deadlock_both_finish_and_store_each_event_once() {
    let world = migrated().await;
    let append = open_append(&world, "a-gate").await;
    let file = |streams: [&str; 3]| streams.map(|stream| line(stream, json!({}))).concat();
    let forwards = importing(&world, &file(["a-1", "a-gate", "a-2"])).spawn();
    let backwards = importing(&world, &file(["a-2", "a-gate", "a-1"])).spawn();
    until_waiting_for_locks(&world, 2).await;
    append.rollback().await.unwrap();
    let mut reports = [counts(forwards.output().await), counts(backwards.output().await)];
    reports.sort();
    assert_eq!((reports, stored(&world).await.len()), ([(0, 3), (3, 0)], 3));
}

#[tokio::test]
async fn a_killed_import_stores_nothing_and_lets_go_of_its_streams() {
    let world = migrated().await;
    let append = open_append(&world, "a-gate").await;
    let file = line("a-1", json!({})) + &line("a-gate", json!({}));
    let mut killed = importing(&world, &file).spawn();
    until_waiting_for_locks(&world, 1).await;
    killed.signal(Signal::KILL);
    until_waiting_for_locks(&world, 0).await;
    append.rollback().await.unwrap();
    assert_eq!(import(&world, &file).await, (2, 0));
}

#[tokio::test]
async fn a_closed_pipe_ends_export_and_generate_quietly() {
    let world = migrated().await;
    import(&world, &world.foldline(&["generate", "--orders", "300"]).await).await;
    for command in ["export", "generate"] {
        let mut foldline = Command::new(Launch::path_of("foldline"));
        foldline.arg(command).env_clear().envs(&world.settings).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = foldline.spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let ended = child.wait_with_output().unwrap();
        assert!(first.contains("OrderCreated") && ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
    }
}

#[tokio::test]
async fn live_traffic_has_current_times_and_fresh_orders_on_every_run() {
    let world = migrated().await;
    for _ in 0..2 {
        world.foldline(&["generate", "--live", "5000", "--orders", "10"]).await;
    }
    let summary = "select count(distinct stream) filter (where stream like 'order-%'), \
        bool_and(stored_at - occurred_at between '0 s' and '5 min') from foldline.events";
    assert_eq!(sqlx::query_as::<_, (i64, bool)>(summary).fetch_one(&world.db).await.unwrap(), (20, true));
}
