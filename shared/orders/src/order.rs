//! The one fold of an order, behind every order projection and the decider.

use std::fmt;

use foldline_projection::lenient::Id;
use foldline_projection::{CompactString, Money, Timestamp};
use serde::{Deserialize, Serialize};

use crate::OrderEvent;
use crate::lines::Lines;

/// ISO 4217's code for no currency.
const NO_CURRENCY: CompactString = CompactString::const_new("XXX");

/// How far an order has come. It never moves back to an earlier variant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Not a sale yet.
    #[default]
    Draft,
    /// Sold, with its stock reserved.
    Confirmed,
    /// Sold, with its stock gone.
    Shipped,
    /// No sale, whatever came before or comes after.
    Cancelled,
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// What the first `OrderCreated` said.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Created {
    pub customer_id: Option<Id>,
    pub currency: CompactString,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Order {
    pub created: Option<Created>,
    pub status: Status,
    pub lines: Lines,
    pub total: Money,
    pub updated_at: Option<Timestamp>,
    confirmed_at: Option<Timestamp>,
    shipped_at: Option<Timestamp>,
}

impl Order {
    pub fn apply(&mut self, event: OrderEvent, at: Timestamp) {
        self.updated_at = self.updated_at.max(Some(at));
        match event {
            OrderEvent::OrderCreated { customer_id, currency } => {
                self.created.get_or_insert(Created { customer_id, currency: currency.unwrap_or(NO_CURRENCY), at });
            }
            OrderEvent::OrderItemAdded(item) => {
                self.total += item.unit_price * item.quantity;
                self.lines.add(item);
            }
            OrderEvent::OrderItemRemoved { product_id } => {
                if let Some(item) = self.lines.remove_latest(&product_id) {
                    self.total -= item.unit_price * item.quantity;
                }
            }
            OrderEvent::OrderConfirmed { confirmed_at } => {
                self.status = self.status.max(Status::Confirmed);
                self.confirmed_at.get_or_insert(confirmed_at.unwrap_or(at));
            }
            OrderEvent::OrderShipped => {
                self.status = self.status.max(Status::Shipped);
                self.shipped_at.get_or_insert(at);
            }
            OrderEvent::OrderCancelled => self.status = Status::Cancelled,
        }
    }

    /// Keeps the state small where no product name is ever shown.
    pub fn apply_without_names(&mut self, mut event: OrderEvent, at: Timestamp) {
        if let OrderEvent::OrderItemAdded(item) = &mut event {
            item.name = None;
        }
        self.apply(event, at);
    }

    /// When the order became a sale, if it still is one.
    pub fn sold_at(&self) -> Option<Timestamp> {
        self.confirmed_at.or(self.shipped_at).filter(|_| self.status != Status::Cancelled)
    }
}
