//! The order read models, folded as plainly as they can be.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bigdecimal::{BigDecimal, Zero};
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Event, Model, Row, Table, plain};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    #[default]
    Draft,
    Confirmed,
    Shipped,
    Cancelled,
}

struct Item {
    product: Option<String>,
    name: Option<String>,
    quantity: i64,
    price: BigDecimal,
}

#[derive(Default)]
struct Order {
    version: i64,
    status: Status,
    customer: Option<String>,
    currency: String,
    created_at: Option<i64>,
    updated_at: Option<i64>,
    confirmed_at: Option<i64>,
    shipped_at: Option<i64>,
    items: Vec<Item>,
}

/// A field's JSON text, which keeps every digit of a number. An absent field reads as null.
fn raw(event: &Event, name: &str) -> Option<String> {
    let fields: HashMap<String, &RawValue> = serde_json::from_str(&event.data).ok()?;
    Some(fields.get(name).map_or("null", |value| value.get()).to_owned())
}

fn field<T: DeserializeOwned>(event: &Event, name: &str) -> Option<T> {
    serde_json::from_str(&raw(event, name)?).ok()
}

fn money(event: &Event, name: &str) -> Option<BigDecimal> {
    let amount: BigDecimal = raw(event, name)?.trim_matches('"').parse().ok()?;
    (amount.normalized().fractional_digit_count() <= 4 && amount.abs() < 10_i64.pow(14)).then_some(amount)
}

impl Order {
    /// Gives `None`, and changes nothing, if the event cannot be read.
    fn apply(&mut self, event: &Event) -> Option<()> {
        let at = event.occurred_at;
        let mut reached = Status::Draft;
        match event.kind.as_str() {
            "OrderCreated" => {
                let (customer, currency) = (field(event, "customerId")?, field::<Option<String>>(event, "currency")?);
                if self.created_at.is_none() {
                    (self.created_at, self.customer) = (Some(at), customer);
                    self.currency = currency.unwrap_or_else(|| "XXX".into());
                }
            }
            "OrderItemAdded" => self.items.push(Item {
                product: field(event, "productId")?,
                name: field(event, "name")?,
                quantity: field::<i32>(event, "quantity")?.into(),
                price: money(event, "unitPrice")?,
            }),
            "OrderItemRemoved" => {
                let product = Some(field::<String>(event, "productId")?);
                if let Some(latest) = self.items.iter().rposition(|item| item.product == product) {
                    self.items.remove(latest);
                }
            }
            "OrderConfirmed" => {
                let stated: Option<Timestamp> = field(event, "confirmedAt")?;
                self.confirmed_at.get_or_insert(stated.map_or(at, Timestamp::as_microsecond));
                reached = Status::Confirmed;
            }
            "OrderShipped" => {
                self.shipped_at.get_or_insert(at);
                reached = Status::Shipped;
            }
            "OrderCancelled" => reached = Status::Cancelled,
            _ => {
                self.version = event.version;
                return Some(());
            }
        }
        self.version = event.version;
        self.status = self.status.max(reached);
        self.updated_at = self.updated_at.max(Some(at));
        Some(())
    }

    fn total(&self) -> BigDecimal {
        self.items.iter().map(|item| &item.price * item.quantity).sum()
    }

    fn day_sold(&self) -> Option<String> {
        let at = self.confirmed_at.or(self.shipped_at).filter(|_| self.status != Status::Cancelled)?;
        Some(Offset::UTC.to_datetime(Timestamp::from_microsecond(at).expect("a time in range")).date().to_string())
    }

    fn summary(&self) -> Row {
        vec![
            self.customer.clone(),
            Some(format!("{:?}", self.status).to_lowercase()),
            Some(self.items.len().to_string()),
            Some(plain(&self.total())),
            Some(self.currency.clone()),
            self.created_at.map(|at| at.to_string()),
            self.updated_at.map(|at| at.to_string()),
            Some(self.version.to_string()),
        ]
    }

    fn document(&self) -> Row {
        let cells = |item: &Item| {
            [item.product.clone(), item.name.clone(), Some(item.quantity.to_string()), Some(plain(&item.price))]
        };
        self.summary().into_iter().chain(self.items.iter().flat_map(cells)).collect()
    }
}

#[derive(Default)]
struct Sums(BTreeMap<Vec<String>, Vec<BigDecimal>>);

impl Sums {
    fn add<const N: usize>(&mut self, key: &[&str], amounts: [BigDecimal; N]) {
        let key = key.iter().map(|part| part.to_string()).collect();
        for (sum, amount) in self.0.entry(key).or_insert_with(|| vec![0.into(); N]).iter_mut().zip(amounts) {
            *sum += amount;
        }
    }

    fn add_stock(&mut self, product: &str, stocked: i64, reserved: i64, shipped: i64) {
        self.add(&[product], [stocked, reserved, shipped, stocked - reserved - shipped].map(BigDecimal::from));
    }

    fn table(&self) -> Table {
        let shown = self.0.iter().filter(|(_, sums)| !sums.iter().all(Zero::is_zero));
        shown.map(|(key, sums)| (key.clone(), sums.iter().map(|sum| Some(plain(sum))).collect())).collect()
    }
}

#[derive(Default)]
pub(super) struct Folded {
    orders: BTreeMap<String, Order>,
    customers: Sums,
    days: Sums,
    inventory: Sums,
}

impl Folded {
    pub fn of(events: &[Event]) -> Self {
        let mut folded = Self::default();
        let mut orders = BTreeMap::<String, Order>::new();
        let mut parked = BTreeSet::new();
        for event in events {
            let read = match event.stream.split_once('-') {
                _ if parked.contains(&event.stream) => continue,
                Some(("order", id)) => orders.entry(id.into()).or_default().apply(event),
                Some(("product", id)) if event.kind == "StockAdjusted" => {
                    field(event, "quantity").map(|quantity| folded.inventory.add_stock(id, quantity, 0, 0))
                }
                _ => Some(()),
            };
            if read.is_none() {
                parked.insert(&event.stream);
            }
        }
        orders.retain(|_, order| order.created_at.is_some());
        orders.values().for_each(|order| folded.count(order));
        Self { orders, ..folded }
    }

    fn count(&mut self, order: &Order) {
        if let (Status::Cancelled, Some(customer)) = (order.status, &order.customer) {
            self.customers.add(&[customer, &order.currency], [0, 1, 0].map(BigDecimal::from));
        }
        let Some(day) = order.day_sold() else { return };
        if let Some(customer) = &order.customer {
            self.customers.add(&[customer, &order.currency], [1.into(), 0.into(), order.total()]);
        }
        let units: i64 = order.items.iter().map(|item| item.quantity).sum();
        self.days.add(&[&day, &order.currency], [1.into(), units.into(), order.total()]);
        for item in &order.items {
            match (&item.product, order.status) {
                (Some(product), Status::Shipped) => self.inventory.add_stock(product, 0, 0, item.quantity),
                (Some(product), _) => self.inventory.add_stock(product, 0, item.quantity, 0),
                (None, _) => {}
            }
        }
    }

    pub fn table(&self, model: Model) -> Table {
        let by_order =
            |row: fn(&Order) -> Row| self.orders.iter().map(move |(id, order)| (vec![id.clone()], row(order)));
        match model {
            Model::OrdersView => by_order(Order::summary).collect(),
            Model::CustomerStats => self.customers.table(),
            Model::DailySales => self.days.table(),
            Model::Inventory => self.inventory.table(),
            Model::Search => by_order(Order::document).collect(),
            Model::Cache => {
                let owned =
                    self.orders.iter().filter_map(|(id, order)| Some(vec![order.customer.clone()?, id.clone()]));
                by_order(Order::summary).chain(owned.map(|membership| (membership, Row::new()))).collect()
            }
        }
    }
}
