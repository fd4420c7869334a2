//! The invented shop's products.

use foldline_projection::lenient::Id;
use foldline_projection::{Money, format_compact};

use crate::Item;

const COLOURS: [&str; 10] = ["Red", "Blue", "Green", "White", "Black", "Ivory", "Amber", "Pink", "Grey", "Teal"];
const MATERIALS: [&str; 10] =
    ["Ceramic", "Glass", "Wooden", "Copper", "Enamel", "Bamboo", "Vintage", "Striped", "Painted", "Recycled"];
const THINGS: [&str; 20] = [
    "Mug",
    "Lantern",
    "Teapot",
    "Candle Holder",
    "Photo Frame",
    "Vase",
    "Bowl",
    "Clock",
    "Tray",
    "Jug",
    "Planter",
    "Coaster",
    "Cake Stand",
    "Lunch Box",
    "Mirror",
    "Bird Feeder",
    "Coat Hook",
    "Storage Jar",
    "Lamp",
    "Egg Cup",
];

pub const PRODUCTS: usize = COLOURS.len() * MATERIALS.len() * THINGS.len();

pub fn product_id(product: usize) -> Id {
    format_compact!("P{product:04}").as_str().into()
}

/// A product has the same name and price in every history.
pub fn item(product: usize, quantity: i32) -> Item {
    // A prime stride gives the best sellers, which have the lowest numbers, names that differ in every word.
    let mixed = product * 827 % PRODUCTS;
    let (thing, rest) = (THINGS[mixed % THINGS.len()], mixed / THINGS.len());
    let (material, colour) = (MATERIALS[rest % MATERIALS.len()], COLOURS[rest / MATERIALS.len()]);
    let cents = 95 + 50 * (mixed % 47) as i128;
    Item {
        product_id: Some(product_id(product)),
        name: Some(format_compact!("{colour} {material} {thing}")),
        quantity,
        unit_price: Money::from_ten_thousandths(cents * 100),
    }
}
