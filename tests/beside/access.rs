//! Nobody gains access to a read model by a migration, a rebuild or a rollback.

use anyhow::Result;
use foldline::Service;
use foldline::testkit::counter::{Counter, CounterEvent};
use foldline_servers::{Kind, Server};
use harness::{Model, TOKEN, World, checkout_file, until};
use serde_json::json;

use super::*;
use crate::toolkit::support::{Running, append, counter_tables, servers};

/// A world on a server of its own, since roles belong to a whole server.
async fn with_roles(roles: &[&str]) -> Result<(World, Server)> {
    let cluster = Server::started(Kind::Postgres, &[])?;
    let world = postgres_only(World::with(cluster.settings()).await);
    for role in roles {
        execute(&world, &format!("create user {role}")).await;
    }
    Ok((world, cluster))
}

/// How many rows the role sees or changes, or the error.
async fn rows_as(world: &World, role: &str, sql: &str) -> Result<u64, String> {
    let mut transaction = hold(world, &format!("set local role {role}")).await;
    let done = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await;
    transaction.commit().await.expect("the transaction ends");
    done.map(|done| done.rows_affected()).map_err(|error| error.to_string())
}

async fn is_denied(world: &World, role: &str, sql: &str) {
    assert_names(&rows_as(world, role, sql).await.expect_err(sql), &["permission denied"]);
}

#[tokio::test]
async fn policies_view_options_and_grants_follow_a_rebuild_and_a_rollback() -> Result<()> {
    let (world, _cluster) = with_roles(&["tenant", "leaver"]).await?;
    let _run = shop(&world).await;
    let secure = "alter table foldline_stats_g1.orders_view enable row level security;
        create policy own on foldline_stats_g1.orders_view to tenant using (id in ('a1', 'a2'));
        grant select on orders_view, foldline_stats_g1.orders_view to tenant;
        alter view orders_view set (security_invoker, security_barrier)";
    execute(&world, secure).await;
    execute(
        &world,
        "grant usage on schema foldline_stats_g1 to leaver; grant select on foldline_stats_g1.inventory to leaver",
    )
    .await;

    world.foldline(&["rebuild", "stats"]).await;
    assert_eq!(rows_as(&world, "tenant", "select from orders_view").await, Ok(2));
    let schema = serving_schema(&world, "stats").await;
    let tighten = format!(
        "create policy narrower on {schema}.orders_view as restrictive using (id <> 'a2');
         revoke select on {schema}.inventory from leaver"
    );
    execute(&world, &tighten).await;

    world.foldline(&["rollback", "stats"]).await;
    assert_eq!(rows_as(&world, "tenant", "select from orders_view").await, Ok(1));
    is_denied(&world, "leaver", "select from foldline_stats_g1.inventory").await;
    let options = "select count(*) from pg_class, unnest(reloptions) where oid = 'orders_view'::regclass";
    assert_eq!(number(&world, options).await, 2);

    execute(&world, "drop table foldline_stats_g1._marks").await;
    until("the tables are made again", async || {
        number(&world, "select count(to_regclass('foldline_stats_g1._marks'))").await == 1
    })
    .await;
    world.converges(Model::POSTGRES).await;
    assert_eq!(rows_as(&world, "tenant", "select from orders_view").await, Ok(1));
    Ok(())
}

#[tokio::test]
async fn a_version_with_other_columns_keeps_the_access_or_is_held() -> Result<()> {
    let (mut world, _cluster) = with_roles(&["tenant", "anon"]).await?;
    world.settings.extend(["ELASTICSEARCH_URL", "REDIS_URL"].map(|name| (name.into(), std::env::var(name).unwrap())));
    world.foldline(&["migrate", "--store-only"]).await;
    let _first = world.spawn("tally");
    for id in ["a", "b"] {
        world.append(&format!("counter-{id}"), json!([{"type": "Added", "data": {"amount": 3}}])).await;
    }
    until("it serves", async || rows_as(&world, "postgres", "select from tallies").await == Ok(2)).await;
    let table = serving_schema(&world, "tables").await + ".tallies";
    let secure = format!(
        "alter table {table} enable row level security; create policy own on {table} using (id = 'a' and only_v1);
         grant select on tallies, {table} to tenant; alter view tallies set (security_invoker);
         comment on column tallies.total is '@omit'; alter default privileges grant all on tables to anon"
    );
    execute(&world, &secure).await;

    let _second = world.launch("tally").env("TALLY_VERSION", "2").spawn();
    trouble_is_named(&world, "tables", "only_v1").await;
    execute(&world, &format!("alter policy own on {table} using (id = 'a')")).await;
    until("version 2 serves", async || rows_as(&world, "tenant", "select only_v2 from tallies").await.is_ok()).await;
    assert_eq!(rows_as(&world, "tenant", "select from tallies").await, Ok(1));
    is_denied(&world, "anon", "select from tallies").await;
    assert_eq!(number(&world, "select count(*) where col_description('tallies'::regclass, 3) = '@omit'").await, 1);
    Ok(())
}

#[tokio::test]
async fn a_policy_never_reads_a_generation_that_has_stopped_serving() -> Result<()> {
    let (world, _cluster) = with_roles(&["tenant"]).await?;
    let _run = shop(&world).await;
    let secure = "alter table foldline_stats_g1.orders_view enable row level security;
        create policy few on foldline_stats_g1.orders_view using ((select sum(reserved) from foldline_stats_g1.inventory) < 11);
        grant select on orders_view, foldline_stats_g1.orders_view, foldline_stats_g1.inventory to tenant;
        alter view orders_view set (security_invoker);
        create table own (); create policy own on own using (exists (select from foldline_stats_g1.inventory))";
    execute(&world, secure).await;
    assert_names(&refusal(&world, &["rebuild", "stats"]).await, &["the policy own on public.own"]);

    execute(&world, "drop table own").await;
    world.foldline(&["rebuild", "stats"]).await;
    assert_eq!(rows_as(&world, "tenant", "select from orders_view").await, Ok(5));
    sell(&world, "b", 1).await;
    world.foldline(&["wait"]).await;
    assert_eq!(rows_as(&world, "tenant", "select from orders_view").await, Ok(0));
    Ok(())
}

#[tokio::test]
async fn a_rebuild_under_another_role_locks_no_reader_out_and_waits_for_what_that_role_lacks() -> Result<()> {
    let (mut world, cluster) = with_roles(&["own", "rotated in role own", "reader", "reporting"]).await?;
    execute(&world, &format!("alter database {} owner to own", world.namespace)).await;
    let [own, rotated] =
        ["own", "rotated"].map(|role| format!("postgres://{role}@{}/{}", cluster.addr(), world.namespace));
    world.set("DATABASE_URL", own);
    world.foldline(&["migrate"]).await;
    let _run = world.launch("stats-projector").env("DATABASE_URL", rotated).spawn();
    sell(&world, "a", 5).await;
    let hinder = "grant select on orders_view to reader; alter view customer_stats owner to reporting;
        create schema auth; create function auth.ok() returns boolean return true;
        create policy closed on foldline_stats_g1.daily_sales_report using (auth.ok())";
    execute(&world, hinder).await;

    assert_names(&refusal(&world, &["rebuild", "stats"]).await, &["schema auth"]);
    execute(&world, "grant usage on schema auth to own").await;
    trouble_is_named(&world, "stats", "belongs to reporting").await;
    execute(&world, "alter view customer_stats owner to own").await;
    world.foldline(&["rebuild", "stats"]).await;
    assert_eq!(rows_as(&world, "reader", "select from orders_view").await, Ok(5));
    world.foldline(&["migrate"]).await;
    Ok(())
}

#[tokio::test]
async fn default_privileges_open_nothing_and_nobody_writes_through_a_view() -> Result<()> {
    let (world, _cluster) = with_roles(&["anon", "reader"]).await?;
    let open = "alter default privileges in schema public grant all on tables to anon;
                alter default privileges grant all on tables to anon; alter default privileges grant all on schemas to anon";
    execute(&world, open).await;
    let _run = shop(&world).await;
    execute(&world, "grant all on orders_view to reader").await;
    for _ in 0..2 {
        let table = serving_schema(&world, "stats").await + ".orders_view";
        for private in ["orders_view", "inventory", "foldline.events", &table] {
            is_denied(&world, "anon", &format!("select from {private}")).await;
        }
        assert_eq!(rows_as(&world, "reader", "select from orders_view").await, Ok(5));
        for write in
            ["delete from orders_view", "update orders_view set total = 0", "insert into orders_view (id) values ('x')"]
        {
            assert_names(&rows_as(&world, "reader", write).await.expect_err(write), &["read model"]);
        }
        world.foldline(&["rebuild", "stats"]).await;
    }
    Ok(())
}

#[tokio::test]
async fn the_apis_role_gets_its_models_through_rebuilds_and_no_other_table() -> Result<()> {
    let roles = ["foldline_owner", "foldline_service", "foldline_api", "foldline_writer"];
    let (mut world, cluster) = with_roles(&roles).await?;
    execute(&world, &format!("alter database {} owner to foldline_owner", world.namespace)).await;
    let url = |role: &str| format!("postgres://{role}@{}/{}", cluster.addr(), world.namespace);
    let [owner, api, writer] = ["foldline_owner", "foldline_api", "foldline_writer"].map(url);
    world.set("DATABASE_URL", owner);
    let _run = shop(&world).await;
    rows_as(&world, "foldline_owner", &checkout_file("deploy/roles.sql")).await.unwrap();
    rows_as(&world, "foldline_owner", "create table salaries ()").await.unwrap();
    is_denied(&world, "foldline_api", "select from salaries").await;
    let import = world.launch("foldline").args(["import", "-"]).env("DATABASE_URL", writer);
    import.stdin(r#"{"stream": "note-1", "type": "Noted"}"#).output().await.success();

    world.foldline(&["rebuild", "stats"]).await;
    let table = serving_schema(&world, "stats").await + ".orders_view";
    execute(&world, &format!("alter table {table} enable row level security")).await;
    let doctor = async || world.launch("foldline").args(["doctor"]).env("DATABASE_URL", &api).output().await.stdout;
    assert_names(&doctor().await, &[&format!("hides rows of {table}"), "security_invoker"]);
    execute(&world, &format!("create policy api on {table} to foldline_api using (true)")).await;
    assert!(!doctor().await.contains("hides rows"));

    let mut api = world.launch("order-api").env("DATABASE_URL", &api).spawn();
    let (client, api) = (reqwest::Client::builder().no_proxy().build()?, api.url("api").await);
    let create = client.post(format!("{api}/orders")).json(&json!({"orderId": "new"}));
    for request in
        [create, client.get(format!("{api}/orders/new?from=postgres")), client.get(format!("{api}/inventory/p1"))]
    {
        request.bearer_auth(TOKEN).send().await?.error_for_status()?;
    }
    Ok(())
}

#[tokio::test]
async fn a_declared_policy_binds_from_the_start_and_outlives_its_declaration() -> Result<()> {
    let (world, _cluster) = with_roles(&["tenant", "other"]).await?;
    let servers = servers(&world).await;
    let deploy = |tables| Running::start(Service::new("test").project::<Counter>("counters", tables), &servers);
    let labelled = |label| counter_tables().policy("counters", "tenant", &format!("label = '{label}'"));
    let sees = async |rows| {
        until("the tenant sees its rows", async || rows_as(&world, "tenant", "select from counters").await == Ok(rows))
            .await
    };
    for (id, label) in [("a", "red"), ("b", "red"), ("c", "blue")] {
        append(&servers.store, &format!("counter-{id}"), [CounterEvent::Shown { label: label.into() }]).await;
    }

    let running = deploy(labelled("red"));
    until("it serves", async || rows_as(&world, "postgres", "select from counters").await == Ok(3)).await;
    is_denied(&world, "tenant", "select from counters").await;
    execute(&world, "grant select on counters to tenant, other").await;
    world.foldline(&["rebuild", "counters"]).await;
    assert_eq!(rows_as(&world, "tenant", "select from counters").await, Ok(2));
    is_denied(&world, "other", "select from counters").await;
    running.stop().await;

    let running = deploy(labelled("blue"));
    sees(1).await;
    running.stop().await;

    let _running = deploy(counter_tables());
    for command in ["rollback", "rebuild"] {
        world.foldline(&[command, "counters"]).await;
        assert_eq!(rows_as(&world, "tenant", "select from counters").await, Ok(1), "after a {command}");
    }
    Ok(())
}
