//! The calls that write.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use foldline::{AppendError, Command, DecideError, Money, Uuid};
use foldline_orders::{Item, OrderCommand, OrderDecider};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::conditions::{Conditions, etag};
use crate::input::{Id, InBody, InPath, OrderId, OrderPath, Text};
use crate::problem::Problem;
use crate::{App, State};

const COMMAND_TIME: Duration = Duration::from_secs(10);
/// The member of an event's metadata that tells a retry from another request with the same key.
const DIGEST: &str = "requestDigest";

type Answer = Result<Written, Problem>;

/// What every command answers.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    order_id: String,
    /// The order's version after the command.
    version: u64,
    /// Pass it as `after` to any query, to read this write.
    write_token: String,
}

impl IntoResponse for Written {
    fn into_response(self) -> Response {
        (etag(self.version), Json(self)).into_response()
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewOrder {
    /// Made up if it is left out.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 194, example = "42")]
    order_id: Option<OrderId>,
    /// Left out for a guest.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 200, example = "ada")]
    customer_id: Option<Id>,
    /// `XXX` if it is left out.
    #[schema(pattern = "^[A-Z]{3}$", example = "EUR")]
    currency: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewItem {
    #[schema(value_type = String, min_length = 1, max_length = 200, example = "teapot")]
    product_id: Id,
    /// What text search finds.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 1000, example = "Blue teapot")]
    name: Option<Text<1000>>,
    #[schema(minimum = 1, example = 2)]
    quantity: i32,
    /// Exact. A JSON number is taken too.
    #[schema(value_type = String, pattern = r"^-?[0-9]{1,14}(\.[0-9]{1,4})?$", example = "12.50")]
    unit_price: Money,
}

/// The body of a command that takes nothing. A field in it would be lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Empty {}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Path)]
pub struct ItemPath {
    /// The order's id.
    #[param(value_type = String, min_length = 1, max_length = 194, example = "42")]
    id: OrderId,
    #[param(value_type = String, min_length = 1, max_length = 200)]
    product_id: Id,
}

/// Start a draft order
#[utoipa::path(post, path = "/orders", tag = "Commands", params(Conditions), request_body = NewOrder,
    responses((status = 201, description = "Stored", body = Written)))]
pub async fn create_order(
    app: State,
    conditions: Conditions,
    InBody(order): InBody<NewOrder>,
) -> Result<(StatusCode, Written), Problem> {
    let id = match (&order.order_id, &conditions.key) {
        (Some(id), _) => id.to_string(),
        // A retry must find the stream that the first attempt wrote.
        (None, Some(key)) => Uuid::new_v5(&Uuid::NAMESPACE_OID, key.as_bytes()).to_string(),
        (None, None) => Uuid::new_v4().to_string(),
    };
    let customer_id = order.customer_id.as_deref().map(Into::into);
    let command = OrderCommand::Create { customer_id, currency: order.currency.map(Into::into) };
    Ok((StatusCode::CREATED, run(&app, &id, command, conditions).await?))
}

/// Add a line to a draft
#[utoipa::path(post, path = "/orders/{id}/items", tag = "Commands", params(OrderPath, Conditions),
    request_body = NewItem, responses((status = 200, description = "Stored", body = Written)))]
pub async fn add_item(
    app: State,
    InPath(path): InPath<OrderPath>,
    conditions: Conditions,
    InBody(NewItem { product_id, name, quantity, unit_price }): InBody<NewItem>,
) -> Answer {
    let (product_id, name) = (Some((*product_id).into()), name.as_deref().map(Into::into));
    run(&app, &path.id, OrderCommand::AddItem(Item { product_id, name, quantity, unit_price }), conditions).await
}

/// Remove a product's latest line from a draft
#[utoipa::path(delete, path = "/orders/{id}/items/{productId}", tag = "Commands", params(ItemPath, Conditions),
    responses((status = 200, description = "Stored", body = Written)))]
pub async fn remove_item(
    app: State,
    InPath(path): InPath<ItemPath>,
    conditions: Conditions,
    _: InBody<Empty>,
) -> Answer {
    run(&app, &path.id, OrderCommand::RemoveItem((*path.product_id).into()), conditions).await
}

/// Confirm a draft that has lines
#[utoipa::path(post, path = "/orders/{id}/confirm", tag = "Commands", params(OrderPath, Conditions),
    responses((status = 200, description = "Stored", body = Written)))]
pub async fn confirm_order(
    app: State,
    InPath(path): InPath<OrderPath>,
    conditions: Conditions,
    _: InBody<Empty>,
) -> Answer {
    run(&app, &path.id, OrderCommand::Confirm, conditions).await
}

/// Ship a confirmed order
#[utoipa::path(post, path = "/orders/{id}/ship", tag = "Commands", params(OrderPath, Conditions),
    responses((status = 200, description = "Stored", body = Written)))]
pub async fn ship_order(
    app: State,
    InPath(path): InPath<OrderPath>,
    conditions: Conditions,
    _: InBody<Empty>,
) -> Answer {
    run(&app, &path.id, OrderCommand::Ship, conditions).await
}

/// Cancel a draft or a confirmed order
#[utoipa::path(post, path = "/orders/{id}/cancel", tag = "Commands", params(OrderPath, Conditions),
    responses((status = 200, description = "Stored", body = Written)))]
pub async fn cancel_order(
    app: State,
    InPath(path): InPath<OrderPath>,
    conditions: Conditions,
    _: InBody<Empty>,
) -> Answer {
    run(&app, &path.id, OrderCommand::Cancel, conditions).await
}

async fn run(app: &App, id: &str, command: OrderCommand, conditions: Conditions) -> Answer {
    let Conditions { expected, key, traceparent } = conditions;
    let digest = key.is_some().then(|| digest(&command));
    let members = [(DIGEST, digest.clone()), ("traceparent", traceparent)];
    let members = Vec::from_iter(members.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let metadata = (!members.is_empty()).then(|| Value::from_iter(members));
    let idempotency_key = key.as_deref().map(Into::into);
    let command = Command { expected, idempotency_key, metadata, ..Command::new(id, command) };

    let silent = |_| Problem::unavailable("Postgres does not answer, and may or may not have stored the command");
    let reused =
        || Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "was used for another request").at("Idempotency-Key");
    let decided = tokio::time::timeout(COMMAND_TIME, app.store.decide::<OrderDecider>(&command)).await;
    let decided = decided.map_err(silent)?.map_err(|error| match error {
        DecideError::Append(AppendError::WrongVersion { actual }) if expected.is_some() => {
            Problem::new(StatusCode::PRECONDITION_FAILED, format!("the order is at version {actual}")).at("If-Match")
        }
        other if other.is_reused_key() => reused(),
        other => other.into(),
    })?;
    if decided.repeated.is_some_and(|first| first[DIGEST].as_str() != digest.as_deref()) {
        return Err(reused());
    }
    Ok(Written { order_id: id.into(), version: decided.token.version, write_token: decided.token.to_string() })
}

/// Of what is asked rather than how it was spelt. Stored events hold it, so it must stay the same across releases.
fn digest(command: &OrderCommand) -> String {
    let request = match command {
        OrderCommand::Create { customer_id, currency } => json!(["create", customer_id, currency]),
        OrderCommand::AddItem(item) => json!(["add", item.product_id, item.name, item.quantity, item.unit_price]),
        OrderCommand::RemoveItem(product_id) => json!(["remove", product_id]),
        OrderCommand::Confirm => json!(["confirm"]),
        OrderCommand::Ship => json!(["ship"]),
        OrderCommand::Cancel => json!(["cancel"]),
    };
    Uuid::new_v5(&Uuid::NAMESPACE_OID, request.to_string().as_bytes()).to_string()
}
