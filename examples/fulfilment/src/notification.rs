//! Tells the customer when an order is confirmed, shipped or cancelled.

use foldline::postgres::sqlx;
use foldline::{Event, Outcome, Reaction, Store};
use foldline_orders::OrderEvent::{self, OrderCancelled, OrderConfirmed, OrderShipped};

use crate::order_at;

pub struct Notification(pub Store);

impl Reaction for Notification {
    type Event = OrderEvent;

    async fn handle(&self, event: OrderEvent, stored: &Event) -> Result<(), Outcome> {
        let (OrderConfirmed { .. } | OrderShipped | OrderCancelled) = event else { return Ok(()) };
        let order = order_at(&self.0, stored).await?.order;
        let Some(customer) = order.customer_id else { return Ok(()) };
        let send = sqlx::query("insert into fulfilment.messages values ($1, $2, $3) on conflict do nothing");
        let body = format!("Your order {} is {}.", order.id, order.status);
        send.bind(stored.id).bind(customer.to_string()).bind(body).execute(self.0.pool()).await?;
        Ok(())
    }
}
