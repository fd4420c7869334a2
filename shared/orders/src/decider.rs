use foldline_projection::lenient::Id;
use foldline_projection::{CompactString, Decider, Timestamp};

use crate::order::Order;
use crate::{Item, OrderEvent, Status};

/// What a client may ask of one order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderCommand {
    /// Starts a draft.
    Create {
        /// `None` for a guest.
        customer_id: Option<Id>,
        /// Three capital letters. `None` means `XXX`.
        currency: Option<CompactString>,
    },
    /// Adds a line to a draft.
    AddItem(Item),
    /// Removes a product's latest line from a draft.
    RemoveItem(Id),
    /// Makes a sale of a draft that has lines.
    Confirm,
    /// Sends a confirmed order.
    Ship,
    /// Calls off a draft or a confirmed order.
    Cancel,
}

/// Why an [`OrderCommand`] is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// No order would take this command.
    #[error("{field} {problem}")]
    Invalid {
        /// As JSON spells it, such as `quantity`.
        field: &'static str,
        /// The rest of a sentence that starts with the field.
        problem: &'static str,
    },
    /// The stream has no `OrderCreated`.
    #[error("there is no such order")]
    NotFound,
    /// The stream has an `OrderCreated`.
    #[error("the order exists already")]
    AlreadyExists,
    /// There is nothing to remove.
    #[error("the order has no line of that product")]
    NoSuchItem,
    /// There is nothing to sell.
    #[error("an order with no items cannot be confirmed")]
    Empty,
    /// The order has not come far enough, or has come too far.
    #[error("a {status} order cannot be {action}")]
    WrongStatus {
        /// Where the order is now.
        status: Status,
        /// `changed`, `confirmed`, `shipped` or `cancelled`.
        action: &'static str,
    },
}

/// The rules for commands. They bind clients only: a projection takes any history.
#[derive(Clone, Debug, Default)]
pub struct OrderDecider(Order);

impl Decider for OrderDecider {
    type Event = OrderEvent;
    type Command = OrderCommand;
    type Rejection = Rejection;

    fn decide(&self, command: &OrderCommand) -> Result<Vec<OrderEvent>, Rejection> {
        command.validate()?;
        let Self(order) = self;
        let event = match command.clone() {
            OrderCommand::Create { .. } if order.created.is_some() => return Err(Rejection::AlreadyExists),
            OrderCommand::Create { customer_id, currency } => OrderEvent::OrderCreated { customer_id, currency },
            OrderCommand::AddItem(item) => {
                self.require(&[Status::Draft], "changed")?;
                OrderEvent::OrderItemAdded(item)
            }
            OrderCommand::RemoveItem(product_id) => {
                self.require(&[Status::Draft], "changed")?;
                if !order.lines.iter().any(|item| item.product_id.as_ref() == Some(&product_id)) {
                    return Err(Rejection::NoSuchItem);
                }
                OrderEvent::OrderItemRemoved { product_id }
            }
            OrderCommand::Confirm => {
                self.require(&[Status::Draft], "confirmed")?;
                if order.lines.count() == 0 {
                    return Err(Rejection::Empty);
                }
                OrderEvent::OrderConfirmed { confirmed_at: None }
            }
            OrderCommand::Ship => {
                self.require(&[Status::Confirmed], "shipped")?;
                OrderEvent::OrderShipped
            }
            OrderCommand::Cancel => {
                self.require(&[Status::Draft, Status::Confirmed], "cancelled")?;
                OrderEvent::OrderCancelled
            }
        };
        Ok(vec![event])
    }

    fn evolve(&mut self, event: OrderEvent) {
        // No rule looks at a time.
        self.0.apply_without_names(event, Timestamp::UNIX_EPOCH);
    }
}

impl OrderDecider {
    fn require(&self, allowed: &[Status], action: &'static str) -> Result<(), Rejection> {
        match self.0.status {
            _ if self.0.created.is_none() => Err(Rejection::NotFound),
            status if !allowed.contains(&status) => Err(Rejection::WrongStatus { status, action }),
            _ => Ok(()),
        }
    }
}

impl OrderCommand {
    fn validate(&self) -> Result<(), Rejection> {
        let is_currency = |code: &str| code.len() == 3 && code.bytes().all(|letter| letter.is_ascii_uppercase());
        let (field, problem) = match self {
            Self::Create { customer_id: Some(id), .. } if id.is_empty() => ("customerId", "must not be empty"),
            Self::Create { currency: Some(code), .. } if !is_currency(code) => {
                ("currency", "must be three capital letters, such as EUR")
            }
            Self::AddItem(Item { product_id: Some(id), .. }) if id.is_empty() => ("productId", "must not be empty"),
            Self::AddItem(Item { quantity: ..=0, .. }) => ("quantity", "must be above zero"),
            _ => return Ok(()),
        };
        Err(Rejection::Invalid { field, problem })
    }
}

#[cfg(test)]
mod tests {
    use foldline_projection::given;

    use super::OrderCommand::*;
    use super::*;

    const CREATE: OrderCommand = Create { customer_id: None, currency: None };

    fn add(quantity: i32) -> OrderCommand {
        AddItem(Item { product_id: Some("mug".into()), name: None, quantity, unit_price: 3.into() })
    }

    fn run(commands: &[OrderCommand]) -> Result<Vec<OrderEvent>, Rejection> {
        commands.iter().try_fold(Vec::new(), |history, command| {
            let decided = given(history.clone()).when::<OrderDecider>(command.clone())?;
            Ok([history, decided].concat())
        })
    }

    #[test]
    fn an_order_goes_from_draft_to_shipped_or_cancelled() {
        let shipped = run(&[CREATE, add(1), add(2), RemoveItem("mug".into()), Confirm, Ship]).unwrap();
        assert_eq!((shipped.len(), shipped.last()), (6, Some(&OrderEvent::OrderShipped)));
        assert_eq!(run(&[CREATE, add(1), Confirm, Cancel]).unwrap().last(), Some(&OrderEvent::OrderCancelled));
    }

    #[test]
    fn each_rule_refuses_with_its_reason() {
        let remove = || RemoveItem("mug".into());
        let lowercase = Create { customer_id: None, currency: Some("eur".into()) };
        for (commands, reason) in [
            (vec![add(1)], "there is no such order"),
            (vec![CREATE, CREATE], "the order exists already"),
            (vec![lowercase], "currency must be three capital letters, such as EUR"),
            (vec![CREATE, add(0)], "quantity must be above zero"),
            (vec![CREATE, remove()], "the order has no line of that product"),
            (vec![CREATE, add(1), remove(), Confirm], "an order with no items cannot be confirmed"),
            (vec![CREATE, add(1), Confirm, add(1)], "a confirmed order cannot be changed"),
            (vec![CREATE, add(1), Confirm, remove()], "a confirmed order cannot be changed"),
            (vec![CREATE, add(1), Ship], "a draft order cannot be shipped"),
            (vec![CREATE, add(1), Confirm, Ship, Cancel], "a shipped order cannot be cancelled"),
            (vec![CREATE, add(1), Cancel, Confirm], "a cancelled order cannot be confirmed"),
        ] {
            assert_eq!(run(&commands).unwrap_err().to_string(), reason);
        }
    }
}
