//! One order, from any of its four sources.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::IntoResponse;
use foldline::Timestamp;
use foldline_orders::{OrderDocument, Rejection, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::State;
use crate::conditions::etag;
use crate::input::{After, InPath, InQuery, OrderPath};
use crate::problem::Problem;

/// Rounding to `min_scale` spells an amount as `Money` does, and loses nothing.
const ROW: &str = r#"
    select id, customer_id as "customerId", status, item_count as "itemCount", currency, version,
           round(total, greatest(2, min_scale(total)))::text as total, created_at as "createdAt", updated_at as "updatedAt"
    from {models}.orders_view where id = $1"#;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    id: String,
    /// Null for a guest.
    customer_id: Option<String>,
    #[schema(value_type = String, pattern = "^(draft|confirmed|shipped|cancelled)$", example = "draft")]
    status: Status,
    /// Lines, not units.
    item_count: u64,
    /// Exact.
    #[schema(example = "25.00")]
    total: String,
    currency: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    updated_at: Timestamp,
    version: u64,
    /// Left out by the sources `postgres` and `cache`.
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Line>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Line {
    product_id: Option<String>,
    name: Option<String>,
    quantity: i32,
    /// Exact.
    #[schema(example = "12.50")]
    unit_price: String,
}

impl Order {
    pub fn from_json(json: &str) -> Result<Self, Problem> {
        serde_json::from_str(json).map_err(Problem::damaged)
    }

    /// A hash holds its numbers as text.
    fn from_hash(fields: BTreeMap<String, String>) -> Result<Self, Problem> {
        let member = |(name, text): (String, String)| match text.parse::<u64>() {
            Ok(number) if name == "itemCount" || name == "version" => (name, json!(number)),
            _ => (name, json!(text)),
        };
        serde_json::from_value(Value::from_iter(fields.into_iter().map(member))).map_err(Problem::damaged)
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Source {
    #[default]
    Live,
    Postgres,
    Search,
    Cache,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OrderQuery {
    /// `live`, the default, folds the order's events. The others are read models.
    #[param(inline)]
    from: Option<Source>,
    /// A command's `writeToken`. The answer reflects that write, or is a 503.
    #[param(value_type = Option<String>)]
    after: Option<After>,
}

/// Read one order
#[utoipa::path(get, path = "/orders/{id}", tag = "Queries", params(OrderPath, OrderQuery),
    responses((status = 200, description = "The order", body = Order)))]
pub async fn get_order(
    app: State,
    InPath(OrderPath { id }): InPath<OrderPath>,
    InQuery(query): InQuery<OrderQuery>,
) -> Result<impl IntoResponse, Problem> {
    let after = query.after.as_deref();
    let order = match query.from.unwrap_or_default() {
        Source::Live => {
            let document = app.live.get::<OrderDocument>(&id, after).await?;
            document.map(|document| serde_json::from_value(json!(document)).map_err(Problem::damaged))
        }
        Source::Postgres => app.orders.select(ROW, &[&id], after).await?.pop().map(Ok),
        Source::Search => app.search()?.get(&id, after).await?.as_deref().map(Order::from_json),
        Source::Cache => app.cache()?.get(&id, after).await?.map(Order::from_hash),
    };
    let order: Order = order.ok_or(Rejection::NotFound)??;
    Ok((etag(order.version), Json(order)))
}
