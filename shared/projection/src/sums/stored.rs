//! The form in which sinks keep [`Sums`]: a table's name before each run of its rows, and each row's key before its
//! amounts. In JSON, `[["stock",[[["red"],[6,"25500e-4"]],[["blue"],[1,0]]]]]`.

use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::{Contribution, Run, Sums};
use crate::Money;

const ONE: i64 = 10_000;
/// Ends an amount that is spelled as text, so that Postgres reads its value and this reader needs no decimal point.
const TEN_THOUSANDTHS: &str = "e-4";

impl Serialize for Sums {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|run| (&run.table, Rows(run))))
    }
}

struct Rows<'a>(&'a Run);

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.contributions().map(|Contribution(_, key, amounts)| (key, Columns(amounts))))
    }
}

struct Columns<'a>(&'a [i128]);

impl Serialize for Columns<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().copied().map(Amount))
    }
}

impl<'de> Deserialize<'de> for Sums {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        type Row = (SmallVec<[CompactString; 2]>, SmallVec<[Amount; 4]>);
        let mut sums = Self::default();
        for (table, rows) in Vec::<(Cow<'static, str>, Vec<Row>)>::deserialize(deserializer)? {
            for (key, amounts) in rows {
                let amounts = SmallVec::<[_; 4]>::from_iter(amounts.iter().map(|Amount(units)| *units));
                sums.push(&table, &key, &amounts);
            }
        }
        Ok(sums)
    }
}

/// Ten-thousandths. Most amounts are small and whole, and are spelled as numbers.
struct Amount(i128);

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match i64::try_from(self.0) {
            Ok(units) if units % ONE == 0 => serializer.serialize_i64(units / ONE),
            _ => serializer.collect_str(&format_args!("{}{TEN_THOUSANDTHS}", self.0)),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor).map(Self)
    }
}

struct AmountVisitor;

impl Visitor<'_> for AmountVisitor {
    type Value = i128;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an amount")
    }

    fn visit_i64<E>(self, whole: i64) -> Result<i128, E> {
        Ok(Money::from(whole).ten_thousandths())
    }

    fn visit_u64<E>(self, whole: u64) -> Result<i128, E> {
        Ok(Money::from(whole).ten_thousandths())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<i128, E> {
        text.strip_suffix(TEN_THOUSANDTHS).unwrap_or_default().parse().map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_named_once_for_each_run() {
        let mut sums = Sums::default();
        sums.add("stock", ["red"], (6, Money::from_ten_thousandths(25_500)));
        sums.add("stock", ["blue"], (-1, 0));
        sums.add("all", [], (1,));
        let json = r#"[["stock",[[["red"],[6,"25500e-4"]],[["blue"],[-1,0]]]],["all",[[[],[1]]]]]"#;
        assert_eq!(serde_json::to_string(&sums).unwrap(), json);
    }

    #[test]
    fn any_key_and_amount_come_back() {
        let mut sums = Sums::default();
        for key in ["", "7", "e-4", "\"]]],\\\n", "é"] {
            for units in [i128::MIN, -1, 0, i128::from(i64::MAX) * 10_000, i128::MAX] {
                sums.add("t", [key, key], (Money::from_ten_thousandths(units),));
            }
            sums.add("t", [key], (i64::from(i32::MIN), 7));
        }
        assert_eq!(sums.contributions().count(), 30);
        assert_eq!(serde_json::from_str::<Sums>(&serde_json::to_string(&sums).unwrap()).unwrap(), sums);
    }
}
