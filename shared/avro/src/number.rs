//! Which Avro number a JSON number is, however it is spelled.

use std::ops::RangeInclusive;

use apache_avro::schema::SchemaKind;
use serde::Serialize;

/// A longer number goes untyped. No double needs more to be told from its neighbours, or to be written out whole.
const SPELLING_BYTES: usize = 400;

const DAY_MILLIS: i64 = 86_400_000;
/// 0001-01-01 and 9999-12-31, in days from 1970. Python's dates end there, long before Java's.
const FIRST_DAY: i64 = -719_162;
const LAST_DAY: i64 = 2_932_896;

/// The values of an int, a long or a logical type that stock clients can read.
pub(crate) fn range(kind: SchemaKind) -> RangeInclusive<i64> {
    let days = |first: i64, last: i64, per_day: i64| first * per_day..=(last + 1) * per_day - 1;
    match kind {
        SchemaKind::Int => i32::MIN.into()..=i32::MAX.into(),
        SchemaKind::Date => FIRST_DAY..=LAST_DAY,
        SchemaKind::TimeMillis => days(0, 0, DAY_MILLIS),
        SchemaKind::TimeMicros => days(0, 0, DAY_MILLIS * 1000),
        SchemaKind::TimestampMillis | SchemaKind::LocalTimestampMillis => days(FIRST_DAY, LAST_DAY, DAY_MILLIS),
        SchemaKind::TimestampMicros | SchemaKind::LocalTimestampMicros => days(FIRST_DAY, LAST_DAY, DAY_MILLIS * 1000),
        // Any count of nanoseconds lies between the years 1677 and 2262.
        _ => i64::MIN..=i64::MAX,
    }
}

/// The whole number that this valid JSON is: `3`, `3.0` and `30e-1` are all 3.
pub(crate) fn whole(json: &str) -> Option<i64> {
    json.parse().ok().or_else(|| {
        let Decimal { digits, exponent } = Decimal::of(json)?;
        let size = digits.parse::<i128>().ok()?.checked_mul(10_i128.checked_pow(exponent.try_into().ok()?)?)?;
        (if json.starts_with('-') { -size } else { size }).try_into().ok()
    })
}

/// The double that this valid JSON is, unless it would lose one of the digits given.
pub(crate) fn double(json: &str) -> Option<f64> {
    let number = json.parse().ok().filter(|number: &f64| number.is_finite())?;
    let given = Decimal::of(json)?;
    // Languages print a double with the fewest digits that name it, or rounded to a number of their choice.
    let printed = [format!("{number:e}"), format!("{number:.*e}", given.digits.len() - 1)];
    printed.iter().any(|text| Decimal::of(text).as_ref() == Some(&given)).then_some(number)
}

/// Whether the decoder would spell the number just so. A fold can tell `2.50` from `2.5`, and `6` from `6.0`.
pub(crate) fn is_plain(number: impl Serialize, json: &str) -> bool {
    serde_json::to_string(&number).is_ok_and(|text| text == json)
}

/// A number's size, as `digits` times ten to the `exponent`. Equal sizes have equal fields.
#[derive(PartialEq)]
struct Decimal {
    digits: String,
    exponent: i64,
}

impl Decimal {
    fn of(json: &str) -> Option<Self> {
        let unsigned = json.strip_prefix('-').unwrap_or(json);
        if json.len() > SPELLING_BYTES || !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
            return None;
        }
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [before, after].concat();
        let kept = all.trim_end_matches('0');
        let exponent = i64::from(exponent.parse::<i32>().ok()?) + before.len() as i64 - kept.len() as i64;
        Some(match kept.trim_start_matches('0') {
            "" => Self { digits: "0".into(), exponent: 0 },
            digits => Self { digits: digits.into(), exponent },
        })
    }
}
