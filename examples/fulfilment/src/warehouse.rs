//! Makes a pick list for a confirmed order, and withdraws it if the order is cancelled.

use foldline::postgres::sqlx::{self, types::Json};
use foldline::{Event, Outcome, Reaction, Store};
use foldline_orders::{OrderEvent, Status};

use crate::order_at;

pub struct Warehouse(pub Store);

impl Reaction for Warehouse {
    type Event = OrderEvent;

    async fn handle(&self, event: OrderEvent, stored: &Event) -> Result<(), Outcome> {
        match event {
            OrderEvent::OrderConfirmed { .. } => {
                let document = order_at(&self.0, stored).await?;
                let pick = sqlx::query("insert into fulfilment.pick_lists values ($1, $2, $3) on conflict do nothing");
                let pick = pick.bind(stored.stream_id()).bind(Json(document.items));
                pick.bind(document.order.status == Status::Cancelled).execute(self.0.pool()).await?;
            }
            OrderEvent::OrderCancelled => {
                let withdraw = sqlx::query("update fulfilment.pick_lists set withdrawn = true where order_id = $1");
                withdraw.bind(stored.stream_id()).execute(self.0.pool()).await?;
            }
            _ => {}
        }
        Ok(())
    }
}
