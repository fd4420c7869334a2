//! Keeps orders, customer statistics, daily sales and inventory in Postgres.

use foldline::{Service, Tables};
use foldline_orders::{OrderStats, Stock};

/// The name of the projection of orders, which writes `orders_view` and feeds all three tables of sums.
pub const STATS: &str = "stats";
/// The name of the projection of products, which feeds `inventory`.
pub const STOCK: &str = "stock";

/// Both projections.
pub fn service() -> Service {
    Service::new("stats-projector").project::<OrderStats>(STATS, order_tables()).project::<Stock>(STOCK, inventory())
}

/// The tables of [`STATS`].
pub fn order_tables() -> Tables {
    let order = [
        "id text primary key",
        "customer_id text",
        "status text not null",
        "item_count bigint not null",
        "total numeric not null",
        "currency text not null",
        "created_at timestamptz not null",
        "updated_at timestamptz not null",
        "version bigint not null",
    ];
    let customer = ["order_count bigint", "cancelled_count bigint", "total_spent numeric"];
    let day = ["order_count bigint", "units bigint", "revenue numeric"];
    inventory()
        .rows("orders_view", &order)
        .index("orders_view", "customer_id")
        .sums("customer_stats", &["customer_id text", "currency text"], &customer)
        .sums("daily_sales_report", &["day date", "currency text"], &day)
}

fn inventory() -> Tables {
    let units = ["stocked bigint", "reserved bigint", "shipped bigint", "available bigint"];
    Tables::new().sums("inventory", &["product_id text"], &units)
}
