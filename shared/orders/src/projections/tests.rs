use foldline_projection::given;
use serde_json::{json, to_value};

use super::*;
use crate::OrderEvent::*;

const CONFIRMED: OrderEvent = OrderConfirmed { confirmed_at: None };

fn created(customer: &str) -> OrderEvent {
    OrderCreated { customer_id: Some(customer.into()), currency: Some("GBP".into()) }
}

fn added(product: &str, quantity: i32, price: &str) -> OrderEvent {
    let (product_id, name) = (Some(product.into()), Some(product.to_uppercase().into()));
    OrderItemAdded(Item { product_id, name, quantity, unit_price: price.parse().unwrap() })
}

fn removed(product: &str) -> OrderEvent {
    OrderItemRemoved { product_id: product.into() }
}

fn day(of_march: u8) -> Timestamp {
    format!("2025-03-{of_march:02}T23:30:00Z").parse().unwrap()
}

#[test]
fn the_three_views_spell_one_order_as_their_stores_expect() {
    let history = given([]).at(day(2), [created("ann")]).at(day(1), [added("mug", 2, "2.555")]);
    let mut expected = json!({
        "id": "1", "customerId": "ann", "status": "draft", "itemCount": 1, "total": "5.11", "currency": "GBP",
        "createdAt": day(2), "updatedAt": day(2), "version": 2,
    });
    assert_eq!(to_value(history.clone().fold::<OrderSummary>().view()).unwrap(), expected);
    expected["items"] = json!([{"productId": "mug", "name": "MUG", "quantity": 2, "unitPrice": "2.555"}]);
    assert_eq!(to_value(history.clone().fold::<OrderDocument>().view()).unwrap(), expected);
    let row = json!({
        "id": "1", "customer_id": "ann", "status": "draft", "item_count": 1, "total": "5.11", "currency": "GBP",
        "created_at": day(2), "updated_at": day(2), "version": 2,
    });
    assert_eq!(to_value(history.fold::<OrderStats>().view()).unwrap(), row);
}

#[test]
fn an_order_shows_nowhere_until_it_is_created_and_only_the_first_creation_counts() {
    let early = given([added("mug", 1, "3"), CONFIRMED]);
    let hidden = early.clone().fold::<OrderStats>();
    assert_eq!((hidden.view(), hidden.sums()), (None, Sums::default()));
    let guest = OrderCreated { customer_id: None, currency: None };
    let shown = early.at(day(1), [guest]).at(day(2), [created("ann")]).fold::<OrderStats>();
    let row = shown.view().unwrap();
    assert_eq!((row.customer_id, row.created_at, row.status), (None, day(1), Status::Confirmed));
    let sums = "daily_sales_report 1970-01-01 XXX: 1.00 1.00 3.00; inventory mug: 0.00 1.00 0.00 -1.00";
    assert_eq!(shown.sums().to_string(), sums);
}

#[test]
fn a_removal_takes_the_latest_line_of_its_product() {
    let first = [created("ann"), added("mug", 1, "1"), added("mug", 2, "1"), added("jug", 4, "1"), removed("mug")];
    let then = [removed("cup"), added("mug", 8, "1"), added("jug", 16, "1"), removed("mug")];
    let view = given(first).at(day(1), then).fold::<OrderDocument>().view().unwrap();
    assert_eq!(view.items.iter().map(|item| item.quantity).collect::<Vec<_>>(), [1, 4, 16]);
    assert_eq!((view.order.item_count, view.order.total), (3, 21.into()));
}

#[test]
fn a_sale_falls_on_the_day_of_its_first_confirmation_or_else_of_its_first_shipping() {
    let shipped = given([created("ann"), added("mug", 2, "3")]).at(day(5), [OrderShipped]).at(day(6), [OrderShipped]);
    let sale = [1, 2, 6].map(Money::from);
    assert_eq!(shipped.clone().fold::<OrderStats>().sums().row("daily_sales_report", &["2025-03-05", "GBP"]), sale);
    let sums =
        shipped.at(day(7), [OrderConfirmed { confirmed_at: Some(day(3)) }, CONFIRMED]).fold::<OrderStats>().sums();
    assert_eq!(sums.row("daily_sales_report", &["2025-03-03", "GBP"]), sale);
    assert_eq!(sums.row("inventory", &["mug"]), [0, 0, 2, -2].map(Money::from));
    assert_eq!(sums.row("customer_stats", &["ann", "GBP"]), [1, 0, 6].map(Money::from));
}

#[test]
fn a_cancelled_order_counts_only_as_cancelled_whatever_follows() {
    let order = given([created("ann"), added("mug", 2, "3"), CONFIRMED, OrderCancelled, OrderShipped]);
    assert_eq!(order.fold::<OrderStats>().sums().to_string(), "customer_stats ann GBP: 0.00 1.00 0.00");
}

#[test]
fn adjustments_add_to_what_is_stocked_and_available() {
    let stock = given([10, -3].map(|quantity| StockEvent::StockAdjusted { quantity })).fold::<Stock>();
    assert_eq!(stock.sums().row("inventory", &["1"]), [7, 0, 0, 7].map(Money::from));
}
