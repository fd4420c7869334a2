use std::collections::BTreeMap;

use foldline_projection::lenient::Id;
use serde::Serialize;

use crate::Item;

/// An order's lines in the order that they were added. Neither adding nor removing one walks the others.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Lines {
    /// A removal leaves a hole, so that the other lines keep their places.
    slots: Vec<Option<Item>>,
    /// Where each product's lines are, among the first `indexed` slots. Most orders never remove, and never build it.
    places: BTreeMap<Id, Vec<usize>>,
    indexed: usize,
    count: usize,
}

impl Lines {
    pub fn add(&mut self, item: Item) {
        self.slots.push(Some(item));
        self.count += 1;
    }

    pub fn remove_latest(&mut self, product: &Id) -> Option<Item> {
        for (place, slot) in self.slots.iter().enumerate().skip(self.indexed) {
            if let Some(Item { product_id: Some(id), .. }) = slot {
                self.places.entry(id.clone()).or_default().push(place);
            }
        }
        self.indexed = self.slots.len();
        let place = self.places.get_mut(product)?.pop()?;
        self.count -= 1;
        self.slots[place].take()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = &Item> {
        self.slots.iter().flatten()
    }
}
