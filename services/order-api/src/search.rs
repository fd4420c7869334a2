//! Searching orders. What a client gives only ever becomes a value in the query, never its syntax.

use axum::Json;
use foldline::{Money, Timestamp};
use foldline_orders::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::State;
use crate::cursor::Cursor;
use crate::input::{After, Id, InQuery, Parsed};
use crate::order::Order;
use crate::problem::Problem;

const DEFAULT_PAGE: usize = 20;
const LARGEST_PAGE: usize = 500;
/// Each word is a clause, and Elasticsearch may refuse more than 1,024.
const TEXT_CHARACTERS: usize = 200;

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Words that must all be among the names of the order's items.
    #[param(max_length = 200)]
    q: Option<String>,
    /// `draft`, `confirmed`, `shipped` or `cancelled`.
    #[param(value_type = Option<String>, pattern = "^(draft|confirmed|shipped|cancelled)$")]
    status: Option<Status>,
    #[param(value_type = Option<String>, min_length = 1, max_length = 200)]
    customer_id: Option<Id>,
    /// Orders that have a line of this product.
    #[param(value_type = Option<String>, min_length = 1, max_length = 200)]
    product_id: Option<Id>,
    #[param(value_type = Option<String>, min_length = 1, max_length = 200)]
    currency: Option<Id>,
    /// Created at this time or later, to the millisecond.
    #[param(value_type = Option<String>, format = DateTime)]
    created_from: Option<Parsed<Timestamp>>,
    /// Created before this time, to the millisecond.
    #[param(value_type = Option<String>, format = DateTime)]
    created_before: Option<Parsed<Timestamp>>,
    /// A total of at least this much.
    #[param(value_type = Option<String>, pattern = r"^-?[0-9]{1,14}(\.[0-9]{1,4})?$")]
    min_total: Option<Parsed<Money>>,
    /// A total of at most this much.
    #[param(value_type = Option<String>, pattern = r"^-?[0-9]{1,14}(\.[0-9]{1,4})?$")]
    max_total: Option<Parsed<Money>>,
    /// A minus sign puts the highest first. The default is `-createdAt`.
    #[param(inline)]
    sort: Option<Sort>,
    /// Orders on a page.
    #[param(minimum = 1, maximum = 500, default = 20)]
    limit: Option<usize>,
    /// The `nextCursor` of the page before. Keep the other parameters the same.
    #[param(value_type = Option<String>)]
    cursor: Option<Parsed<Cursor>>,
    /// A command's `writeToken`. The answer reflects that write, or is a 503.
    #[param(value_type = Option<String>)]
    after: Option<After>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
enum Sort {
    #[serde(rename = "createdAt")]
    Oldest,
    #[default]
    #[serde(rename = "-createdAt")]
    Newest,
    #[serde(rename = "updatedAt")]
    Stalest,
    #[serde(rename = "-updatedAt")]
    Freshest,
    #[serde(rename = "total")]
    Cheapest,
    #[serde(rename = "-total")]
    Dearest,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    orders: Vec<Order>,
    /// Null on the last page.
    next_cursor: Option<String>,
}

/// Search orders
#[utoipa::path(get, path = "/orders", tag = "Queries", params(Search),
    responses((status = 200, description = "One page of the orders that match", body = Page)))]
pub async fn search_orders(app: State, InQuery(search): InQuery<Search>) -> Result<Json<Page>, Problem> {
    let (limit, sort) = (search.limit()?, search.sort());
    let (field, direction) = sort.strip_prefix('-').map_or((&*sort, "asc"), |field| (field, "desc"));
    let mut body = json!({
        "query": { "bool": { "filter": search.filters()? } },
        "sort": [{ field: direction }, { "id": direction }],
        // One more shows whether there is another page.
        "size": limit + 1,
        "track_total_hits": false,
    });
    if let Some(Parsed(cursor)) = &search.cursor {
        if cursor.sort != sort {
            return Err(Problem::invalid("cursor", "belongs to another sort"));
        }
        body["search_after"] = json!([cursor.key, cursor.id]);
    }

    let hits = app.search()?.search(&body, search.after.as_deref()).await?.hits;
    let next_cursor = (hits.len() > limit).then(|| {
        let last = &hits[limit - 1];
        let key =
            last.sort.first().and_then(Value::as_number).ok_or_else(|| Problem::damaged("it cannot be sorted"))?;
        Ok::<_, Problem>(Cursor { sort, key: key.clone(), id: last.id.clone() }.to_string())
    });
    let orders = hits.iter().take(limit).map(|hit| Order::from_json(hit.source.as_ref().map_or("", |json| json.get())));
    Ok(Json(Page { orders: orders.collect::<Result<_, _>>()?, next_cursor: next_cursor.transpose()? }))
}

impl Search {
    fn limit(&self) -> Result<usize, Problem> {
        match self.limit.unwrap_or(DEFAULT_PAGE) {
            limit @ 1..=LARGEST_PAGE => Ok(limit),
            limit => Err(Problem::invalid("limit", format!("is {limit}, and must be from 1 to {LARGEST_PAGE}"))),
        }
    }

    /// As the client spells it.
    fn sort(&self) -> String {
        json!(self.sort.unwrap_or_default()).as_str().unwrap_or_default().into()
    }

    fn filters(&self) -> Result<Vec<Value>, Problem> {
        let text = self.q.as_deref().filter(|text| !text.trim().is_empty());
        if let Some(length) = text.map(|text| text.chars().count()).filter(|&length| length > TEXT_CHARACTERS) {
            return Err(Problem::invalid("q", format!("is {length} characters, and the limit is {TEXT_CHARACTERS}")));
        }
        let term = |field: &str, id: &Option<Id>| id.as_ref().map(|id| json!({ "term": { field: id } }));
        let created = |bound: &str, time: &Option<Parsed<Timestamp>>| {
            let milliseconds = time.as_ref()?.0.as_millisecond();
            Some(json!({ "range": { "createdAt": { bound: milliseconds, "format": "epoch_millis" } } }))
        };
        let total = |bound: &str, amount: &Option<Parsed<Money>>| {
            amount.as_ref().map(|Parsed(amount)| json!({ "range": { "total": { bound: amount } } }))
        };
        let filters = [
            text.map(|text| json!({ "match": { "items.name": { "query": text, "operator": "and" } } })),
            self.status.map(|status| json!({ "term": { "status": status } })),
            term("customerId", &self.customer_id),
            term("items.productId", &self.product_id),
            term("currency", &self.currency),
            created("gte", &self.created_from),
            created("lt", &self.created_before),
            total("gte", &self.min_total),
            total("lte", &self.max_total),
        ];
        Ok(filters.into_iter().flatten().collect())
    }
}
