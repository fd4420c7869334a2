use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::Money;

/// All that one stream adds to tables of sums.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sums(pub Vec<Contribution>);

/// What a stream adds to one row: the table, the key columns as text, and the summed columns in ten-thousandths.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contribution(pub Cow<'static, str>, pub SmallVec<[CompactString; 2]>, pub SmallVec<[i128; 4]>);

impl Sums {
    /// Adds amounts to the row with this key. Both are in the order of the table's columns.
    pub fn add<const N: usize>(&mut self, table: &'static str, key: [&str; N], amounts: impl Amounts) {
        self.0.push(Contribution(table.into(), key.into_iter().map(Into::into).collect(), amounts.ten_thousandths()));
    }

    /// The column totals of what is added to one row. Empty if nothing is.
    pub fn row(&self, table: &str, key: &[&str]) -> Vec<Money> {
        let mut totals = Vec::new();
        for Contribution(_, _, amounts) in self.0.iter().filter(|each| each.0 == table && each.1[..] == *key) {
            totals.resize(amounts.len().max(totals.len()), Money::ZERO);
            totals.iter_mut().zip(amounts).for_each(|(total, amount)| *total += Money::from_ten_thousandths(*amount));
        }
        totals
    }
}

impl fmt::Display for Sums {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Contribution(table, key, amounts)) in self.0.iter().enumerate() {
            write!(out, "{}{table} {}:", if index == 0 { "" } else { "; " }, key.join(" "))?;
            amounts.iter().try_for_each(|amount| write!(out, " {}", Money::from_ten_thousandths(*amount)))?;
        }
        Ok(())
    }
}

/// A tuple of one to eight whole numbers or sums of [`Money`], one for each summed column.
pub trait Amounts {
    /// The amounts in the unit that keeps them all exact.
    fn ten_thousandths(self) -> SmallVec<[i128; 4]>;
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Into<Money>, $($rest: Into<Money>),*> Amounts for ($first, $($rest),*) {
            fn ten_thousandths(self) -> SmallVec<[i128; 4]> {
                let ($first, $($rest),*) = self;
                smallvec![$first.into().ten_thousandths(), $($rest.into().ten_thousandths()),*]
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H);
