//! Rebuilds and rollbacks, while the models are read and written.

use harness::{Model, World};

use super::support::{ORDERS, execute, selling, serving_generations, shop, status, value};
use crate::rig::serving_schema;

#[tokio::test]
async fn readers_notice_neither_a_rebuild_nor_a_rollback() {
    let world = World::new().await;
    let _run = shop(&world).await;
    let operate = async {
        let first = serving_generations(&world).await;
        tokio::join!(world.foldline(&["rebuild", "--all"]), world.foldline(&["rebuild", "--all"]));
        let second = serving_generations(&world).await;
        assert!(first.iter().all(|(name, number)| second[name] > *number), "{first:?} became {second:?}");

        world.foldline(&["rebuild", "--all"]).await;
        world.foldline(&["rollback", "--all"]).await;
        let mut back = serving_generations(&world).await;
        // Redis is rebuilt in place, and so has nothing to go back to.
        assert!(back.insert("cache".into(), second["cache"]) > Some(second["cache"]));
        assert_eq!(back, second);
        world.foldline(&["wait"]).await;
    };
    ORDERS.watched(&world, selling(&world, operate)).await;
    world.converges(Model::ALL).await;
}

#[tokio::test]
async fn a_held_rebuild_reports_and_switches_only_when_it_is_promoted() {
    let world = World::new().await;
    let _run = shop(&world).await;
    crate::rig::spoil(&world, "stats", "orders_view set total = 99 where id in ('a', 'b')").await;
    let total = async |id| value(&world, &format!("select trim_scale(total) from orders_view where id = '{id}'")).await;
    let first = serving_generations(&world).await;

    let mended = world.foldline(&["rebuild", "stats", "--stream", "order-b"]).await;
    assert!(mended.starts_with("stats: order-b is mended"), "{mended}");
    assert_eq!([total("a").await, total("b").await], ["99", "2.5"]);

    let operate = async {
        let report = world.foldline(&["rebuild", "stats", "--hold"]).await;
        assert!(
            report.contains("1 rows differ") && report.contains("wrong order-a\n    total: expected 2.5"),
            "{report}"
        );
        world.foldline(&["rebuild", "stats", "--cancel"]).await;
        assert!(status(&world, "stats").await["rebuild"].is_null());
        assert!(!world.launch("foldline").args(["promote", "stats"]).output().await.status.success());

        world.foldline(&["rebuild", "--all", "--hold"]).await;
        world.foldline(&["wait"]).await;
        assert_eq!((serving_generations(&world).await, total("a").await), (first, "99".into()));
        world.foldline(&["promote", "--all"]).await;
        assert_eq!(total("a").await, "2.5");
    };
    ORDERS.watched(&world, selling(&world, operate)).await;
    world.converges(Model::ALL).await;
}

#[tokio::test]
async fn grants_indexes_and_users_views_survive_a_switch_that_waits_for_a_slow_reader() {
    let world = World::new().await;
    let _run = shop(&world).await;
    let own = "create view sold as select id from orders_view, inventory; grant select on orders_view, inventory to pg_monitor";
    execute(&world, own).await;
    let old_schema = serving_schema(&world, "stats").await;

    let mut slow = world.db.begin().await.unwrap();
    sqlx::query("select from sold").execute(&mut *slow).await.unwrap();
    let let_go = async {
        let gave_way = async || status(&world, "stats").await["troubles"].to_string().contains("lock timeout");
        harness::until("the switch has given way", gave_way).await;
        super::support::sell(&world, "late").await;
        world.converges(Model::POSTGRES).await;
        slow.commit().await.unwrap();
    };
    tokio::join!(world.foldline(&["rebuild", "stats"]), let_go);

    let schema = serving_schema(&world, "stats").await;
    assert_ne!(schema, old_schema);
    execute(&world, &format!("delete from {old_schema}.orders_view")).await;
    assert_eq!(value(&world, "select count(*) from sold").await, "9");
    let granted = "has_table_privilege('pg_monitor', 'orders_view', 'select') and has_table_privilege('pg_monitor', 'inventory', 'select')";
    assert_eq!(value(&world, granted).await, "true");
    let indexes = "select count(*) from pg_indexes where tablename = 'orders_view' and indexdef like '%(customer_id)'";
    assert_eq!(value(&world, &format!("{indexes} and schemaname = '{schema}'")).await, "1");
}
