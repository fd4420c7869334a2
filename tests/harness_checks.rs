//! The other tests are worth only as much as the harness, so its own parts are shown to notice what they must.

use std::time::Duration;

use harness::{Model, Proxy, World};
use reqwest::Method;
use serde_json::json;
use sqlx::{Connection, PgConnection};

/// A store and its read models, all written out. Order 2 is parked at its second event, and order 3 does not show.
const EXACT_TABLES: &str = r#"
    create schema foldline;
    create table foldline.events (stream text, version int, type text, occurred_at timestamptz, data json);
    insert into foldline.events values
        ('order-1', 1, 'OrderCreated', '2024-01-01Z', '{"customerId": "c", "currency": "EUR"}'),
        ('order-1', 2, 'OrderItemAdded', '2024-01-01Z', '{"productId": "p", "quantity": 4, "unitPrice": 2.50}'),
        ('order-1', 3, 'OrderItemAdded', '2024-01-03Z', '{"productId": "p", "quantity": 1, "unitPrice": "9"}'),
        ('order-1', 4, 'OrderItemRemoved', '2024-01-01Z', '{"productId": "p"}'),
        ('order-1', 5, 'OrderConfirmed', '2024-01-02Z', '{}'),
        ('order-1', 6, 'Unknown', '2024-01-09Z', '{}'),
        ('order-2', 1, 'OrderCreated', '2024-01-01Z', '{}'),
        ('order-2', 2, 'OrderItemAdded', '2024-01-01Z', '{"quantity": "many", "unitPrice": "1"}'),
        ('order-2', 3, 'OrderShipped', '2024-01-01Z', '{}'),
        ('order-3', 1, 'OrderShipped', '2024-01-01Z', '{}'),
        ('product-p', 1, 'StockAdjusted', '2024-01-01Z', '{"quantity": 7}');
    create table orders_view (id, customer_id, status, item_count, total, currency, created_at, updated_at, version)
        as values ('1', 'c', 'confirmed', 1, 10.0, 'EUR', timestamptz '2024-01-01Z', timestamptz '2024-01-03Z', 6),
                  ('2', null, 'draft', 0, 0, 'XXX', '2024-01-01Z', '2024-01-01Z', 1);
    create table customer_stats (customer_id, currency, order_count, cancelled_count, total_spent)
        as values ('c', 'EUR', 1, 0, 10.00);
    create table daily_sales_report (day, currency, order_count, units, revenue)
        as values (date '2024-01-02', 'EUR', 1, 4, 10.0);
    create table inventory (product_id, stocked, reserved, shipped, available) as values ('p', 7, 4, 0, 3);
"#;

async fn write_exact_models(world: &World) -> anyhow::Result<()> {
    sqlx::raw_sql(EXACT_TABLES).execute(&world.db).await?;
    let (first_day, third_day) = ("2024-01-01T00:00:00Z", "2024-01-03T00:00:00Z");
    let orders = [
        json!({"id": "1", "customerId": "c", "status": "confirmed", "itemCount": 1, "total": "10.00", "currency": "EUR",
               "createdAt": first_day, "updatedAt": third_day, "version": 6,
               "items": [{"productId": "p", "quantity": 4, "unitPrice": "2.5"}]}),
        json!({"id": "2", "status": "draft", "itemCount": 0, "total": "0", "currency": "XXX",
               "createdAt": first_day, "updatedAt": first_day, "version": 1, "items": []}),
    ];
    let namespace = &world.namespace;
    let mut commands = redis::pipe();
    commands.sadd(format!("{namespace}:customer:c:orders"), "1");
    for (id, order) in (1..).zip(orders) {
        let request = world.elasticsearch(Method::PUT, &format!("/{namespace}-orders/_doc/{id}"));
        request.json(&order).send().await?.error_for_status()?;
        for (name, value) in order.as_object().into_iter().flatten().filter(|(name, _)| *name != "items") {
            commands.hset(format!("{namespace}:order:{id}"), name, value.to_string().trim_matches('"'));
        }
    }
    Ok(commands.exec_async(&mut world.redis().await?).await?)
}

#[tokio::test]
async fn the_oracle_names_exactly_the_rows_that_are_wrong_missing_or_extra() -> anyhow::Result<()> {
    let world = World::new().await;
    write_exact_models(&world).await?;
    assert_eq!(world.differences(Model::ALL).await?, [""; 0]);

    let damage = "update orders_view set total = 10.0001 where id = '1'; delete from customer_stats;
                  update daily_sales_report set units = 5; insert into inventory values ('q', 0, 0, 0, 0)";
    sqlx::raw_sql(damage).execute(&world.db).await?;
    let namespace = &world.namespace;
    world.elasticsearch(Method::DELETE, &format!("/{namespace}-orders/_doc/2")).send().await?.error_for_status()?;
    redis::cmd("SADD")
        .arg(format!("{namespace}:customer:c:orders"))
        .arg("2")
        .exec_async(&mut world.redis().await?)
        .await?;

    let differences = world.differences(Model::ALL).await?;
    let named: Vec<_> = differences.iter().filter_map(|line| line.split(':').next()).collect();
    let damaged = [
        r#"OrdersView ["1"]"#,
        r#"CustomerStats ["c", "EUR"]"#,
        r#"DailySales ["2024-01-02", "EUR"]"#,
        r#"Inventory ["q"]"#,
        r#"Search ["2"]"#,
        r#"Cache ["c", "2"]"#,
    ];
    assert_eq!(named, damaged);
    Ok(())
}

#[tokio::test]
async fn a_dropped_world_leaves_nothing_on_the_shared_servers() -> anyhow::Result<()> {
    let (world, witness) = (World::new().await, World::new().await);
    write_exact_models(&world).await?;
    let namespace = world.namespace.clone();
    drop(world);

    let databases = sqlx::query("select from pg_database where datname = $1").bind(&namespace);
    assert!(databases.fetch_optional(&witness.db).await?.is_none());
    assert_eq!(witness.elasticsearch(Method::HEAD, &format!("/{namespace}-orders")).send().await?.status(), 404);
    let keys: Vec<String> =
        redis::cmd("KEYS").arg(format!("{namespace}*")).query_async(&mut witness.redis().await?).await?;
    assert_eq!(keys, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn the_proxy_withholds_cuts_and_restores() -> anyhow::Result<()> {
    let world = World::new().await;
    let proxy = Proxy::to(&world.settings["DATABASE_URL"]).await;
    let mut connection = PgConnection::connect(proxy.url()).await?;

    proxy.black_hole();
    let mut ping = Box::pin(connection.ping());
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut ping).await.is_err());
    proxy.restore();
    ping.await?;

    proxy.cut();
    assert!(connection.ping().await.is_err());
    assert!(PgConnection::connect(proxy.url()).await.is_err());
    proxy.restore();
    Ok(PgConnection::connect(proxy.url()).await?.ping().await?)
}
