//! Charges a confirmed order, and refunds a cancelled one. If the charge is declined, it cancels the order.

use foldline::postgres::sqlx;
use foldline::serde_json::json;
use foldline::{Append, Event, NewEvent, Outcome, Reaction, Store, Uuid};
use foldline_orders::{OrderEvent, OrderRow, Status};

use crate::order_at;

pub struct Billing(pub Store);

impl Reaction for Billing {
    type Event = OrderEvent;

    async fn handle(&self, event: OrderEvent, stored: &Event) -> Result<(), Outcome> {
        match event {
            OrderEvent::OrderConfirmed { .. } => {
                let order = order_at(&self.0, stored).await?.order;
                if order.status != Status::Cancelled && self.declines(&order, stored.id).await? {
                    self.cancel(stored).await?;
                }
            }
            OrderEvent::OrderCancelled => {
                let refund =
                    "update fulfilment.payments set status = 'refunded' where order_id = $1 and status = 'charged'";
                sqlx::query(refund).bind(stored.stream_id()).execute(self.0.pool()).await?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl Billing {
    /// Asks a payment provider that declines more than 1,000, and answers a repeated key as it did the first time.
    /// An order that is confirmed twice is charged for the first.
    async fn declines(&self, order: &OrderRow, key: Uuid) -> sqlx::Result<bool> {
        let charge = "
            insert into fulfilment.payments as p (idempotency_key, order_id, amount, currency, status)
            select $1, $2, $3::numeric, $4, case when $3::numeric > 1000 then 'declined' else 'charged' end
            where not exists (select from fulfilment.payments where order_id = $2 and idempotency_key <> $1)
            on conflict (idempotency_key) do update set requests = p.requests + 1
            returning status = 'declined'";
        let charge = sqlx::query_scalar(charge).bind(key).bind(order.id.as_str());
        let charge = charge.bind(order.total.to_string()).bind(order.currency.as_str());
        Ok(charge.fetch_optional(self.0.pool()).await?.unwrap_or_default())
    }

    /// The new event's id follows from its cause, so a second delivery appends nothing.
    async fn cancel(&self, cause: &Event) -> Result<(), Outcome> {
        let cancelled = NewEvent {
            id: Some(Uuid::new_v5(&cause.id, b"declined")),
            metadata: Some(json!({"causationId": cause.id, "traceparent": cause.traceparent()})),
            ..NewEvent::of(&OrderEvent::OrderCancelled)?
        };
        self.0.append(&Append::to(cause.stream.as_str(), [cancelled])).await?;
        Ok(())
    }
}
