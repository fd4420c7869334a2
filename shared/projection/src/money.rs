use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

const PLACES: i64 = 4;
const WHOLE_DIGITS: i64 = 14;
const ONE: i128 = 10_000;

/// An exact amount with four decimal places.
///
/// It is read from a JSON string or number with at most 14 digits before the point, and written as a string.
/// Totals may grow to 34 digits. Reading sees the JSON text itself, so it does not work under `#[serde(flatten)]`
/// or `#[serde(untagged)]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Money(i128);

impl Money {
    /// Nothing, in any currency.
    pub const ZERO: Self = Self(0);

    /// 25,500 is 2.55.
    pub const fn from_ten_thousandths(units: i128) -> Self {
        Self(units)
    }

    /// 2.55 is 25,500.
    pub const fn ten_thousandths(self) -> i128 {
        self.0
    }
}

/// Why a text is not [`Money`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidMoney {
    /// It could mean a decimal point or a thousands separator.
    #[error("a comma in an amount is ambiguous; write it like 1234.50")]
    Comma,
    /// It has something other than a sign, digits, a point and an exponent.
    #[error("an amount must be a decimal number like 1234.50")]
    NotANumber,
    /// It would have to be rounded.
    #[error("an amount may have at most {PLACES} digits after the point")]
    TooPrecise,
    /// It is 10^14 or more.
    #[error("an amount may have at most {WHOLE_DIGITS} digits before the point")]
    TooLarge,
}

impl FromStr for Money {
    type Err = InvalidMoney;

    fn from_str(text: &str) -> Result<Self, InvalidMoney> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().map_err(|_| InvalidMoney::NotANumber)?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
            return Err(if text.contains(',') { InvalidMoney::Comma } else { InvalidMoney::NotANumber });
        }
        let mut units = 0;
        let mut power = whole.len() as i64 + i64::from(exponent);
        for digit in digits() {
            power -= 1;
            match digit - b'0' {
                0 => {}
                _ if power >= WHOLE_DIGITS => return Err(InvalidMoney::TooLarge),
                _ if power < -PLACES => return Err(InvalidMoney::TooPrecise),
                digit => units += i64::from(digit) * 10_i64.pow((power + PLACES) as u32),
            }
        }
        Ok(Self(if text.starts_with('-') { -units } else { units }.into()))
    }
}

/// Shows two decimal places, or more where they are not zero.
impl fmt::Display for Money {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let (whole, fraction) = ((self.0 / ONE).unsigned_abs(), (self.0 % ONE).unsigned_abs() as u16);
        match fraction {
            _ if fraction % 100 == 0 => write!(out, "{sign}{whole}.{:02}", fraction / 100),
            _ if fraction % 10 == 0 => write!(out, "{sign}{whole}.{:03}", fraction / 10),
            _ => write!(out, "{sign}{whole}.{fraction:04}"),
        }
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A number read as f64 would lose digits.
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let parsed = match json.get() {
            escaped if escaped.contains('\\') => serde_json::from_str::<String>(escaped).unwrap_or_default().parse(),
            plain => plain.trim_matches('"').parse(),
        };
        parsed.map_err(de::Error::custom)
    }
}

macro_rules! from_whole_numbers {
    ($($whole:ty)*) => {$(
        impl From<$whole> for Money {
            fn from(whole: $whole) -> Self {
                Self(whole as i128 * ONE)
            }
        }
    )*};
}
from_whole_numbers!(i32 i64 u32 u64 usize);

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.strict_add(other.0))
    }
}

impl Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.strict_sub(other.0))
    }
}

impl Mul<i32> for Money {
    type Output = Self;

    fn mul(self, quantity: i32) -> Self {
        Self(self.0.strict_mul(quantity.into()))
    }
}

impl Neg for Money {
    type Output = Self;

    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Money {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_numbers_are_read_exactly() {
        for (json, shown) in [
            (r#""2.55""#, "2.55"),
            (r#""\u0032.5""#, "2.50"),
            ("-0.001", "-0.001"),
            ("99999999999999.9999", "99999999999999.9999"),
            ("1.250000e2", "125.00"),
            ("7", "7.00"),
        ] {
            assert_eq!(serde_json::from_str::<Money>(json).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn nothing_is_rounded_or_guessed() {
        use InvalidMoney::*;
        for (text, error) in
            [("0.00001", TooPrecise), ("1e14", TooLarge), ("2,55", Comma), ("", NotANumber), ("--1", NotANumber)]
        {
            assert_eq!(text.parse::<Money>(), Err(error), "{text}");
        }
    }

    #[test]
    fn totals_stay_exact_past_96_bits() {
        let line = "99999999999999.9999".parse::<Money>().unwrap() * i32::MAX;
        assert_eq!((0..1000).map(|_| line).sum::<Money>().to_string(), "214748364699999999785251635.30");
    }
}
