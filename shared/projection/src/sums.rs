use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;
use smallvec::{SmallVec, smallvec};

use crate::Money;

mod stored;

/// All that one stream adds to tables of sums. A sink stores what it serializes to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sums(Vec<Run>);

/// Consecutive rows of one table, laid end to end, since an order adds a row for each line.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Run {
    table: Cow<'static, str>,
    /// How many key columns and summed columns each row has.
    widths: (usize, usize),
    rows: usize,
    keys: Vec<CompactString>,
    amounts: Vec<i128>,
}

/// What a stream adds to one row: the table, the key columns as text, and the summed columns in ten-thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contribution<'a>(pub &'a str, pub &'a [CompactString], pub &'a [i128]);

impl Sums {
    /// Adds amounts to the row with this key. Both are in the order of the table's columns.
    pub fn add<const N: usize>(&mut self, table: &'static str, key: [&str; N], amounts: impl Amounts) {
        self.push(&table.into(), &key, &amounts.ten_thousandths());
    }

    #[expect(clippy::ptr_arg, reason = "a new run borrows the name if it can")]
    fn push(&mut self, table: &Cow<'static, str>, key: &[impl AsRef<str>], amounts: &[i128]) {
        let widths = (key.len(), amounts.len());
        if self.0.last().is_none_or(|run| run.table != *table || run.widths != widths) {
            self.0.push(Run { table: table.clone(), widths, rows: 0, keys: Vec::new(), amounts: Vec::new() });
        }
        let run = self.0.last_mut().expect("there is a run by now");
        run.keys.extend(key.iter().map(CompactString::new));
        run.amounts.extend(amounts);
        run.rows += 1;
    }

    /// Whether nothing was added.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order that they were added.
    pub fn contributions(&self) -> impl Iterator<Item = Contribution<'_>> {
        self.0.iter().flat_map(Run::contributions)
    }

    /// The column totals of what is added to one row. Empty if nothing is.
    pub fn row(&self, table: &str, key: &[&str]) -> Vec<Money> {
        let mut totals = Vec::new();
        for Contribution(_, _, amounts) in self.contributions().filter(|each| each.0 == table && each.1 == key) {
            totals.resize(amounts.len().max(totals.len()), Money::ZERO);
            totals.iter_mut().zip(amounts).for_each(|(total, amount)| *total += Money::from_ten_thousandths(*amount));
        }
        totals
    }
}

impl Run {
    fn contributions(&self) -> impl Iterator<Item = Contribution<'_>> {
        let (keys, amounts) = self.widths;
        (0..self.rows).map(move |row| {
            Contribution(&self.table, &self.keys[row * keys..][..keys], &self.amounts[row * amounts..][..amounts])
        })
    }
}

impl fmt::Display for Sums {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Contribution(table, key, amounts)) in self.contributions().enumerate() {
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
