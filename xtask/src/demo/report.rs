//! What the demo shows of the read models.

use std::process::Command;

use anyhow::Result;
use foldline_servers::{run, server_program};
use serde_json::Value;

use super::pipeline::Pipeline;

const TABLES: [(&str, &str); 4] = [
    ("Orders", "select status, count(*) as orders from orders_view group by status order by orders desc"),
    (
        "Sales",
        "select currency, count(*) as days, sum(order_count) as orders, sum(units) as units, sum(revenue) as revenue
         from daily_sales_report group by currency order by revenue desc limit 10",
    ),
    (
        "The latest days",
        "select day, currency, order_count, units, revenue from daily_sales_report order by day desc, currency limit 5",
    ),
    (
        "Best customers",
        "select customer_id, currency, order_count, cancelled_count, total_spent from customer_stats
         order by total_spent desc limit 5",
    ),
];
/// A word that the search is sure to find, whatever the file sells.
const A_PRODUCT_WORD: &str = "
    select lower(word)
    from (select data from foldline.events where type = 'OrderItemAdded' limit 1000) items,
        regexp_split_to_table(data ->> 'name', '\\s+') word
    where word ~ '^[A-Za-z]{4,}$' group by 1 order by count(*) desc, 1 limit 1";

pub fn results(pipeline: &Pipeline, api: &str) -> Result<()> {
    for (title, query) in TABLES {
        println!("\n{title}\n{}", psql(pipeline, "--pset=footer=off", query)?.trim_end());
    }
    match psql(pipeline, "--tuples-only", A_PRODUCT_WORD)?.trim() {
        "" => Ok(()),
        word => search(pipeline, api, word),
    }
}

fn psql(pipeline: &Pipeline, option: &str, query: &str) -> Result<String> {
    let database = pipeline.setting("DATABASE_URL");
    run(Command::new(server_program("psql")?).args(["--no-psqlrc", option, "--command", query, database]))
}

fn search(pipeline: &Pipeline, api: &str, word: &str) -> Result<()> {
    let mut curl = Command::new(server_program("curl")?);
    curl.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*"]);
    curl.args(["--oauth2-bearer", pipeline.setting("FOLDLINE_TOKEN"), &format!("{api}/orders?q={word}&limit=5")]);
    let answer: Value = serde_json::from_str(&run(&mut curl)?)?;
    println!("\nA search for \"{word}\"");
    for order in answer["orders"].as_array().into_iter().flatten() {
        let text = |field| order[field].as_str().unwrap_or_default().escape_debug().to_string();
        let (id, status, total, currency) = (text("id"), text("status"), text("total"), text("currency"));
        println!(" order {id:<16} {status:<10} {:>4} items {total:>12} {currency}", order["itemCount"].to_string());
    }
    Ok(())
}

pub fn ways_to_look_further(pipeline: &Pipeline) {
    let foldline = pipeline.binaries.join("foldline");
    println!("\nTo look further (the services' logs are in {}):", pipeline.folder.display());
    println!("  eval \"$(cargo xtask up)\"");
    println!("  {} status", foldline.display());
    println!("  psql \"$DATABASE_URL\" -c 'select * from inventory order by shipped desc limit 5'");
    println!("  curl \"$ELASTICSEARCH_URL/orders/_search?size=1&pretty\"");
    println!("The servers stay up until `cargo xtask down`. With --wipe, it deletes their data too.");
}
