use foldline_projection::lenient::{self, Id};
use foldline_projection::{CompactString, Events, Money, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, de};

macro_rules! schemas {
    ($($category:literal $kind:literal),*) => {
        &[$(($category, $kind, include_str!(concat!("../schemas/", $kind, ".avsc")))),*]
    };
}

/// The Avro schema of each event's data, as category, type and the text of the schema.
pub const SCHEMAS: &[(&str, &str, &str)] = schemas![
    "order" "OrderCreated",
    "order" "OrderItemAdded",
    "order" "OrderItemRemoved",
    "order" "OrderConfirmed",
    "order" "OrderShipped",
    "order" "OrderCancelled",
    "product" "StockAdjusted"
];

/// What happens on a stream `order-<id>`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum OrderEvent {
    /// Makes the order show in read models. Only the first counts.
    OrderCreated {
        /// `None` for a guest.
        customer_id: Option<Id>,
        /// `None` means `XXX`, the code for no currency.
        #[serde(skip_serializing_if = "Option::is_none")]
        currency: Option<CompactString>,
    },
    /// Adds a line, at any status.
    OrderItemAdded(Item),
    /// Removes the latest line of a product, if there is one.
    OrderItemRemoved {
        /// As the line spelled it.
        product_id: Id,
    },
    /// Makes the order a sale, and reserves its stock.
    OrderConfirmed {
        /// Decides the day of the sale. `None` means when the event occurred.
        #[serde(default, deserialize_with = "optional_time", skip_serializing_if = "Option::is_none")]
        confirmed_at: Option<Timestamp>,
    },
    /// Moves the order's stock from reserved to shipped. An unconfirmed order becomes a sale.
    OrderShipped,
    /// Takes the order out of sales and stock for good.
    OrderCancelled,
}

impl Events for OrderEvent {
    const CATEGORY: &str = "order";
}

/// One line of an order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    /// `None` for a line that is not stock, such as postage.
    pub product_id: Option<Id>,
    /// What text search finds.
    pub name: Option<CompactString>,
    /// Negative for a return.
    #[serde(deserialize_with = "lenient::whole")]
    pub quantity: i32,
    /// In the order's currency.
    pub unit_price: Money,
}

/// What happens on a stream `product-<id>`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StockEvent {
    /// A delivery or a stock count changed what the shop holds.
    StockAdjusted {
        /// Negative for a write-off.
        #[serde(deserialize_with = "lenient::whole")]
        quantity: i32,
    },
}

impl Events for StockEvent {
    const CATEGORY: &str = "product";
}

/// An empty text is no time. Digits past the microsecond are cut, as they are from `occurredAt`.
fn optional_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let Some(text) = Option::<CompactString>::deserialize(deserializer)?.filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let time: Timestamp = text.parse().map_err(de::Error::custom)?;
    Timestamp::from_microsecond(time.as_nanosecond().div_euclid(1000) as i64).map(Some).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use foldline_projection::{NewEvent, Unreadable};
    use serde_json::{Value, json};

    use super::*;

    fn decode(kind: &str, data: Value) -> Result<OrderEvent, Unreadable> {
        NewEvent::new(kind, &data).unwrap().stored_at("order-1", 1).decode().map(Option::unwrap)
    }

    #[test]
    fn null_and_absent_fields_mean_the_same() {
        for (kind, absent, null) in [
            ("OrderCreated", json!({}), json!({"customerId": null, "currency": null})),
            ("OrderConfirmed", json!({}), json!({"confirmedAt": null})),
            ("OrderConfirmed", json!({}), json!({"confirmedAt": ""})),
            (
                "OrderItemAdded",
                json!({"quantity": 1, "unitPrice": "2"}),
                json!({"quantity": 1, "unitPrice": "2", "productId": null, "name": null}),
            ),
        ] {
            assert_eq!(decode(kind, absent).unwrap(), decode(kind, null).unwrap());
        }
    }

    #[test]
    fn numbers_and_strings_stand_for_each_other() {
        assert_eq!(
            decode("OrderItemAdded", json!({"productId": 71053, "quantity": "6", "unitPrice": 2.55})).unwrap(),
            decode("OrderItemAdded", json!({"productId": "71053", "quantity": 6, "unitPrice": "2.55"})).unwrap()
        );
    }

    #[test]
    fn a_confirmation_time_needs_a_zone_and_is_cut_to_the_microsecond() {
        let confirmed = |time| decode("OrderConfirmed", json!({"confirmedAt": time}));
        let confirmed_at = Some("1969-12-31T23:59:59.999999Z".parse().unwrap());
        assert_eq!(confirmed("1970-01-01 01:59:59.9999999+02:00"), Ok(OrderEvent::OrderConfirmed { confirmed_at }));
        assert!(confirmed("2025-01-01T00:00:00").unwrap_err().0.starts_with("OrderConfirmed.confirmedAt"));
    }
}
