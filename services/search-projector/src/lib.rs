//! Keeps a searchable document for each order in Elasticsearch.

use foldline::{Index, Service};
use foldline_orders::OrderDocument;
use serde_json::json;

/// The projection `search`.
pub fn service() -> Service {
    Service::new("search-projector").project::<OrderDocument>("search", index())
}

/// The index behind the alias `orders`. Money stays exact in `_source`, and is compared as a double.
pub fn index() -> Index {
    let [keyword, long, double, date] = ["keyword", "long", "double", "date"].map(|kind| json!({ "type": kind }));
    // Norms would only rank an order lower for having many lines.
    let text = json!({ "type": "text", "norms": false });
    // These still filter, sort and aggregate, from doc values. A tree over every line's numbers is slow to build.
    let [count, price] = ["long", "double"].map(|kind| json!({ "type": kind, "index": false }));
    Index::new(
        "orders",
        json!({
            "id": keyword, "customerId": keyword, "status": keyword, "currency": keyword,
            "itemCount": long, "version": long, "total": double, "createdAt": date, "updatedAt": date,
            "items": { "properties": { "productId": keyword, "name": text, "quantity": count, "unitPrice": price } },
        }),
    )
    .ignoring_accents()
}
