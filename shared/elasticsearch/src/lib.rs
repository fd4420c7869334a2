//! Keeps a projection's views as documents in Elasticsearch or OpenSearch.
//!
//! Describe the [`Index`], and give it to a [`SearchSink`]. For an index called `orders`, the server holds:
//!
//! | Name | What |
//! | --- | --- |
//! | `orders` | The alias that readers search. It shows the views of the serving generation and nothing else. |
//! | `orders-unfiltered` | An alias of the same generation that also shows tombstones, for read-your-writes. |
//! | `orders-g1`, `orders-g2`… | One index for each generation. |
//! | `orders-g1-write`… | The alias that writers use, so that a write can never create an index. |
//! | `orders-owner`, `orders-owner-write` | One document, which says whose all these are. |
//!
//! The sink needs no scripts, `_reindex` or `_delete_by_query`.

mod bulk;
mod claims;
mod client;
mod documents;
mod error;
mod generations;
mod index;
mod marks;
mod search;
mod settings;
mod sink;
mod write;

pub use client::Client;
pub use index::Index;
pub use search::{Found, Hit};
pub use settings::Settings;
pub use sink::SearchSink;
