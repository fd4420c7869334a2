use foldline_projection::lenient::Id;
use foldline_projection::{CompactString, Head, Money, Projection, Sums, Timestamp, format_compact};
use jiff::tz::Offset;
use serde::Serialize;

use crate::order::Order;
use crate::{Item, OrderEvent, Status, StockEvent};

/// An order without its lines, as a row of `orders_view`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OrderRow {
    /// The stream name after `order-`.
    pub id: CompactString,
    /// `None` for a guest.
    pub customer_id: Option<Id>,
    /// The furthest that the order has come.
    pub status: Status,
    /// Lines, not units.
    pub item_count: usize,
    /// Quantity times unit price, over all lines.
    pub total: Money,
    /// `XXX` if the order named none.
    pub currency: CompactString,
    /// When the first `OrderCreated` occurred.
    pub created_at: Timestamp,
    /// The latest time among the order's events, which need not be the last event's.
    pub updated_at: Timestamp,
    /// The stream's, counting events of unknown types.
    pub version: u64,
}

impl OrderRow {
    fn of(order: &Order, stream: Head<'_>) -> Option<Self> {
        let created = order.created.as_ref()?;
        Some(Self {
            id: stream.id.into(),
            customer_id: created.customer_id.clone(),
            status: order.status,
            item_count: order.lines.count(),
            total: order.total,
            currency: created.currency.clone(),
            created_at: created.at,
            updated_at: order.updated_at?,
            version: stream.version,
        })
    }
}

/// The same fields as an [`OrderRow`], serialized in camel case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary(#[serde(with = "CamelCase")] pub OrderRow);

#[derive(Serialize)]
#[serde(remote = "OrderRow", rename_all = "camelCase")]
struct CamelCase {
    id: CompactString,
    customer_id: Option<Id>,
    status: Status,
    item_count: usize,
    total: Money,
    currency: CompactString,
    created_at: Timestamp,
    updated_at: Timestamp,
    version: u64,
}

/// A whole order, as search returns it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Document {
    /// Its fields are at the top level of the JSON, in camel case.
    #[serde(flatten, with = "CamelCase")]
    pub order: OrderRow,
    /// In the order that they were added.
    pub items: Vec<Item>,
}

/// Folds an order into its [`Document`], for search.
#[derive(Clone, Debug, Default, Serialize)]
pub struct OrderDocument(Order);

impl Projection for OrderDocument {
    type Event = OrderEvent;
    type View = Document;

    fn apply(&mut self, event: OrderEvent, at: Timestamp) {
        self.0.apply(event, at);
    }

    fn view(&self, stream: Head<'_>) -> Option<Document> {
        Some(Document { order: OrderRow::of(&self.0, stream)?, items: self.0.lines.iter().cloned().collect() })
    }
}

/// Folds an order into its [`Summary`], for the cache.
#[derive(Clone, Debug, Default, Serialize)]
pub struct OrderSummary(Order);

impl Projection for OrderSummary {
    type Event = OrderEvent;
    type View = Summary;

    fn apply(&mut self, event: OrderEvent, at: Timestamp) {
        self.0.apply_without_names(event, at);
    }

    fn view(&self, stream: Head<'_>) -> Option<Summary> {
        OrderRow::of(&self.0, stream).map(Summary)
    }
}

/// Folds an order into its [`OrderRow`], and into three tables of sums.
///
/// | Table | Key | Sums |
/// | --- | --- | --- |
/// | `customer_stats` | `customer_id, currency` | `order_count, cancelled_count, total_spent` |
/// | `daily_sales_report` | `day, currency` | `order_count, units, revenue` |
/// | `inventory` | `product_id` | `stocked, reserved, shipped, available` |
#[derive(Clone, Debug, Default, Serialize)]
pub struct OrderStats(Order);

impl Projection for OrderStats {
    type Event = OrderEvent;
    type View = OrderRow;

    fn apply(&mut self, event: OrderEvent, at: Timestamp) {
        self.0.apply_without_names(event, at);
    }

    fn view(&self, stream: Head<'_>) -> Option<OrderRow> {
        OrderRow::of(&self.0, stream)
    }

    fn sums(&self, _: Head<'_>, sums: &mut Sums) {
        let Self(order) = self;
        let Some(created) = &order.created else { return };
        if let Some(customer) = &created.customer_id {
            let key = [&**customer, &created.currency];
            match order.status {
                Status::Draft => {}
                Status::Confirmed | Status::Shipped => sums.add("customer_stats", key, (1, 0, order.total)),
                Status::Cancelled => sums.add("customer_stats", key, (0, 1, 0)),
            }
        }
        let Some(sold_at) = order.sold_at() else { return };
        let day = format_compact!("{}", Offset::UTC.to_datetime(sold_at).date());
        let units: i64 = order.lines.iter().map(|item| i64::from(item.quantity)).sum();
        sums.add("daily_sales_report", [&day, &created.currency], (1, units, order.total));
        for item in order.lines.iter() {
            let Some(product) = &item.product_id else { continue };
            let units = i64::from(item.quantity);
            let (reserved, shipped) = if order.status == Status::Shipped { (0, units) } else { (units, 0) };
            sums.add("inventory", [product], (0, reserved, shipped, -units));
        }
    }
}

/// Folds a product's adjustments into `stocked` and `available` of `inventory`. It has no view.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Stock {
    stocked: i64,
}

impl Projection for Stock {
    type Event = StockEvent;
    type View = ();

    fn apply(&mut self, StockEvent::StockAdjusted { quantity }: StockEvent, _: Timestamp) {
        self.stocked += i64::from(quantity);
    }

    fn view(&self, _: Head<'_>) -> Option<()> {
        None
    }

    fn sums(&self, product: Head<'_>, sums: &mut Sums) {
        sums.add("inventory", [product.id], (self.stocked, 0, 0, self.stocked));
    }
}

#[cfg(test)]
mod tests;
