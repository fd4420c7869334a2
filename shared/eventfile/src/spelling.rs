//! Times and ids, in the spellings that `foldline.read_time` and `foldline.read_id` take.

use std::ops::RangeInclusive;

use foldline_projection::{Timestamp, Uuid};
use jiff::civil::Date;

/// From 0001-01-01 to the last whole day that a [`Timestamp`] holds.
const TIMES_MICROS: RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_128_000_000_000;
const SECOND_MICROS: i64 = 1_000_000;
const DAY_MICROS: i64 = 86_400 * SECOND_MICROS;

/// 32 hexadecimal digits, with a hyphen after any group of four or none, and perhaps in braces or as a URN.
pub fn id(text: &str) -> Result<Uuid, String> {
    let bare = text.strip_prefix("urn:uuid:").unwrap_or(text);
    let bare = bare.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(bare);
    let is_grouped = bare.split('-').all(|group| !group.is_empty() && group.len() % 4 == 0);
    let digits = bare.replace('-', "");
    let id = Uuid::try_parse(&digits).ok().filter(|_| is_grouped && digits.len() == 32);
    id.ok_or_else(|| format!("id: it must be a UUID, and is {:?}", format!("{text:.60}")))
}

/// An ISO 8601 date and time with an offset, cut to the microsecond.
///
/// jiff's own parser differs from the store at the edges, such as 24:00 and long fractions.
pub fn time(text: &str) -> Result<Timestamp, String> {
    let refuse = |cause: &str| format!("occurredAt: {} {cause}", format!("{text:.60}").escape_debug());
    let parts = Parts::of(text).ok_or_else(|| refuse("is not RFC 3339 with a zone, like 2010-12-01T08:26:00Z"))?;
    let date = Date::new(parts.year as i16, parts.month as i8, parts.day as i8).ok();
    let date = date.filter(|_| parts.clock_micros <= DAY_MICROS).ok_or_else(|| refuse("is no such time"))?;
    let midnight_micros = date.duration_since(Date::constant(1970, 1, 1)).as_secs() * SECOND_MICROS;
    let micros = midnight_micros + parts.clock_micros - parts.offset_seconds * SECOND_MICROS;
    let time = Timestamp::from_microsecond(micros).ok().filter(|_| parts.year > 0 && TIMES_MICROS.contains(&micros));
    time.ok_or_else(|| refuse("is not between 0001-01-01 and 9999-12-30"))
}

struct Parts {
    year: i64,
    month: i64,
    day: i64,
    clock_micros: i64,
    offset_seconds: i64,
}

impl Parts {
    fn of(text: &str) -> Option<Self> {
        let mut rest = Rest(text.strip_prefix("+00").unwrap_or(text));
        let (year, month, day) = (rest.number("", 4, 9999)?, rest.number("-", 2, 99)?, rest.number("-", 2, 99)?);
        rest.mark(&['T', 't', ' '])?;
        let (hour, minute) = (rest.number("", 2, 99)?, rest.number(":", 2, 59));
        let second = minute.and_then(|_| rest.number(":", 2, 60));
        let fraction_micros = second.and_then(|_| rest.mark(&['.', ','])).map_or(Some(0), |_| rest.micros())?;
        // A leap second counts as the second before it, and so stays in its day.
        let clock_micros = seconds(hour, minute, second.map(|second| second.min(59))) * SECOND_MICROS + fraction_micros;
        let offset_seconds = match rest.mark(&['Z', 'z', '+', '-'])? {
            'Z' | 'z' => 0,
            sign => {
                let (hour, minute) = (rest.number("", 2, 25)?, rest.number(":", 2, 59));
                let east = seconds(hour, minute, minute.and_then(|_| rest.number(":", 2, 59)));
                if sign == '-' { -east } else { east }
            }
        };
        // Java names the zone in brackets, after an offset that already says it all.
        while rest.mark(&['[']).is_some() {
            rest.0 = rest.0.split_once(']').filter(|(name, _)| !name.is_empty() && !name.contains('\0'))?.1;
        }
        rest.0.is_empty().then_some(Self { year, month, day, clock_micros, offset_seconds })
    }
}

fn seconds(hour: i64, minute: Option<i64>, second: Option<i64>) -> i64 {
    hour * 3600 + minute.unwrap_or(0) * 60 + second.unwrap_or(0)
}

/// The text that is still to be read. A method that finds nothing takes nothing.
struct Rest<'a>(&'a str);

impl Rest<'_> {
    fn mark(&mut self, marks: &[char]) -> Option<char> {
        let first = self.0.chars().next();
        self.0 = self.0.strip_prefix(marks)?;
        first
    }

    /// The separator before it may be left out.
    fn number(&mut self, separator: &str, width: usize, most: i64) -> Option<i64> {
        let (digits, rest) = self.0.strip_prefix(separator).unwrap_or(self.0).split_at_checked(width)?;
        let number =
            digits.parse().ok().filter(|&number| number <= most && digits.bytes().all(|b| b.is_ascii_digit()))?;
        self.0 = rest;
        Some(number)
    }

    fn micros(&mut self) -> Option<i64> {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        let kept = &digits[..digits.len().min(6)];
        let micros = kept.parse::<i64>().ok()? * 10_i64.pow(6 - kept.len() as u32);
        self.0 = rest;
        Some(micros)
    }
}
