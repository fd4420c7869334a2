//! The queries on sums. Rounding to `min_scale` spells an amount as `Money` does, and loses nothing.

use axum::Json;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::State;
use crate::input::{After, Id, InPath, InQuery, Parsed};
use crate::problem::Problem;

const MOST_DAYS: usize = 10_000;

const CUSTOMER: &str = r#"
    select currency, order_count as "orderCount", cancelled_count as "cancelledCount",
           round(total_spent, greatest(2, min_scale(total_spent)))::text as "totalSpent"
    from {models}.customer_stats where customer_id = $1 order by currency"#;
const DAYS: &str = r#"
    select day, currency, order_count as "orderCount", units,
           round(revenue, greatest(2, min_scale(revenue)))::text as revenue
    from {models}.daily_sales_report where day between $1::date and $2::date and $3 in ('', currency)
    order by day, currency limit $4::int"#;
const STOCK: &str = "select stocked, reserved, shipped, available from {models}.inventory where product_id = $1";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Freshness {
    /// A command's `writeToken`. The answer reflects that write, or is a 503.
    #[param(value_type = Option<String>)]
    after: Option<After>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct CustomerPath {
    /// The customer's id.
    #[param(value_type = String, min_length = 1, max_length = 200)]
    id: Id,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomerStats {
    customer_id: String,
    /// Empty if the customer has no sold or cancelled order.
    currencies: Vec<Spending>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Spending {
    currency: String,
    /// Confirmed or shipped.
    order_count: i64,
    cancelled_count: i64,
    /// Exact.
    #[schema(example = "25.00")]
    total_spent: String,
}

/// Sum up a customer's orders, by currency
#[utoipa::path(get, path = "/customers/{id}/stats", tag = "Queries", params(CustomerPath, Freshness),
    responses((status = 200, description = "The customer's sums", body = CustomerStats)))]
pub async fn customer_stats(
    app: State,
    InPath(CustomerPath { id }): InPath<CustomerPath>,
    InQuery(Freshness { after }): InQuery<Freshness>,
) -> Result<Json<CustomerStats>, Problem> {
    let currencies = app.sales.select(CUSTOMER, &[&id], after.as_deref()).await?;
    Ok(Json(CustomerStats { customer_id: id.to_string(), currencies }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Period {
    /// The first day, in UTC.
    #[param(value_type = Option<String>, format = Date)]
    from: Option<Parsed<Date>>,
    /// The last day, in UTC.
    #[param(value_type = Option<String>, format = Date)]
    to: Option<Parsed<Date>>,
    #[param(value_type = Option<String>, min_length = 1, max_length = 200)]
    currency: Option<Id>,
    /// A command's `writeToken`. The answer reflects that write, or is a 503.
    #[param(value_type = Option<String>)]
    after: Option<After>,
}

#[derive(Serialize, ToSchema)]
pub struct DailySales {
    /// One for each day and currency that has sales, in that order.
    days: Vec<Day>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Day {
    #[schema(format = Date)]
    day: String,
    currency: String,
    order_count: i64,
    units: i64,
    /// Exact.
    #[schema(example = "25.00")]
    revenue: String,
}

/// Sum up sales, by day and currency
#[utoipa::path(get, path = "/reports/daily-sales", tag = "Queries", params(Period),
    responses((status = 200, description = "The sales of the period", body = DailySales)))]
pub async fn daily_sales(app: State, InQuery(period): InQuery<Period>) -> Result<Json<DailySales>, Problem> {
    let bound = |field, day: Option<Parsed<Date>>, open: &str| match day {
        Some(Parsed(day)) if day.year() < 1 => Err(Problem::invalid(field, "must be in the year 1 or later")),
        day => Ok(day.map_or(open.into(), |Parsed(day)| day.to_string())),
    };
    let (from, to) = (bound("from", period.from, "-infinity")?, bound("to", period.to, "infinity")?);
    let parameters = [&from, &to, period.currency.as_deref().unwrap_or_default(), &(MOST_DAYS + 1).to_string()];
    let days = app.sales.select(DAYS, &parameters, period.after.as_deref()).await?;
    if days.len() > MOST_DAYS {
        return Err(Problem::invalid(
            "to",
            format!("the period has more than {MOST_DAYS} rows; ask for a shorter one"),
        ));
    }
    Ok(Json(DailySales { days }))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Path)]
pub struct ProductPath {
    #[param(value_type = String, min_length = 1, max_length = 200)]
    product_id: Id,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    #[serde(default)]
    #[schema(required)]
    product_id: String,
    stocked: i64,
    /// Units on confirmed orders.
    reserved: i64,
    shipped: i64,
    /// Stocked, less reserved and shipped.
    available: i64,
}

/// Count a product's units
#[utoipa::path(get, path = "/inventory/{productId}", tag = "Queries", params(ProductPath, Freshness),
    responses((status = 200, description = "All zeros for a product that was never stocked or sold", body = Inventory)))]
pub async fn inventory(
    app: State,
    InPath(ProductPath { product_id }): InPath<ProductPath>,
    InQuery(Freshness { after }): InQuery<Freshness>,
) -> Result<Json<Inventory>, Problem> {
    let units = app.inventory.select(STOCK, &[&product_id], after.as_deref()).await?.pop().unwrap_or_default();
    Ok(Json(Inventory { product_id: product_id.to_string(), ..units }))
}
