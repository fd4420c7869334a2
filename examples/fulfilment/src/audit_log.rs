//! Keeps a line for every order event.

use foldline::postgres::sqlx;
use foldline::{Event, Outcome, Reaction, Store};
use foldline_orders::OrderEvent;

pub struct AuditLog(pub Store);

impl Reaction for AuditLog {
    type Event = OrderEvent;

    async fn handle(&self, _: OrderEvent, stored: &Event) -> Result<(), Outcome> {
        sqlx::query("insert into fulfilment.audit_log values ($1, $2, $3, $4::timestamptz) on conflict do nothing")
            .bind(stored.stream.as_str())
            .bind(i64::try_from(stored.version)?)
            .bind(stored.kind.as_str())
            .bind(stored.occurred_at.to_string())
            .execute(self.0.pool())
            .await?;
        Ok(())
    }
}
