//! Invents the text of an event, near the edge of one rule or another.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Each list has good spellings and bad ones. Which is which is for the code under test to agree on.
const TYPES: &[&str] =
    &[r#""""#, r#"" ""#, r#""é😀""#, r#""\u0000""#, r#""\ud800""#, r#""a\"b""#, "7", "null", r#"["T"]"#];
const NOT_OBJECTS: &[&str] = &["null", "null", "[]", "[{}]", r#""{}""#, "1", "true", "{", r#"{"a":1,}"#, "{'a':1}"];
const KEYS: &[&str] = &["a", "b", "$type", "Id", "id", "user_id", "", r"\u0061", "k:", r"\u003a", "é", "data"];
const SCALARS: &[&str] = &[
    "null",
    "true",
    "0",
    "-0",
    "1.10",
    "1E+2",
    "1e199",
    "1e200",
    "-1e-198",
    "12345678901234567890.0001",
    "0e999999",
    r#""""#,
    r#""a:b""#,
    r#""\u003A""#,
    r#""[[""#,
    r#""\"\\\/\n""#,
    r#""\\u0000""#,
    r#""\ud83d\ude00""#,
    r#""\u0001""#,
];
const EDGY_SCALARS: &[&str] = &[
    "1e131071",
    "1e131072",
    "1e-16383",
    "1e-16384",
    "1e99999999999",
    "01",
    "1.",
    "+1",
    "NaN",
    r#""\u0000""#,
    r#""\ud800""#,
    r#""\udc00a""#,
    r#""\x""#,
    "\"\t\"",
];
const SPACES: &[&str] = &["", "", "", " ", "\n  ", "\r\n\t"];
const IDS: &[&str] =
    &["null", "7", "12345678123456781234567812345678", "[]", r#""""#, r#""01ARZ3NDEKTSV4RRFFQ69G5FAV""#];
const UUID: &str = "0a1b2c3d-4E5F-4a6b-8c7d-9e0f1a2b3c4d";
/// A time is one choice from each row, most often the first.
const TIME: &[&[&str]] = &[
    &["2024", "2023", "2100", "1969", "0001", "0000", "9999", "+002024", "24"],
    &["-03-01", "-02-29", "-02-30", "-04-31", "-12-30", "-12-31", "-01-01", "-13-01", "-00-10", "0301", "-3-1"],
    &["T", "t", " ", "", "_"],
    &[
        "08:26:07", "23:59:59", "23:59:60", "24:00:00", "24:00:01", "00:00:00", "08:60:00", "08:26", "08", "082607",
        "8:26:07",
    ],
    &["", ".5", ".120", ",25", ".000001", ".9999999", ".0000009", ".1234567890123", "."],
    &[
        "Z",
        "+01:00",
        "z",
        "-00:00",
        "+0000",
        "-0330",
        "+05",
        "+15:59",
        "-23:59",
        "+26:00",
        "+01:60",
        "+01:02:03",
        "",
        " UTC",
    ],
    &["", "", "[Europe/Paris]", "[]", "[a", " ", r"\n"],
];

/// An event's members as text, which need not be JSON.
pub struct Spelled {
    pub members: Vec<(&'static str, String)>,
    /// Whether some object in it has a key twice.
    pub repeats_a_key: bool,
    random: StdRng,
}

impl Spelled {
    pub fn from_seed(seed: u64) -> Self {
        let mut event = Self { members: Vec::new(), repeats_a_key: false, random: StdRng::seed_from_u64(seed) };
        event.add("type", 0.98, Self::kind);
        event.add("data", 0.8, Self::payload);
        event.add("metadata", 0.15, Self::payload);
        event.add("id", 0.2, Self::id);
        event.add("occurredAt", 0.5, Self::time);
        let stray = event.pick(&["payload", "Type", "occurred_at", "type"]);
        event.add(stray, 0.03, Self::kind);
        event.repeats_a_key |= event.members.iter().filter(|(name, _)| *name == "type").count() > 1;
        event
    }

    /// The object, starting with these further members.
    pub fn text(&self, first: &str) -> String {
        let members = Vec::from_iter(self.members.iter().map(|(name, value)| format!(r#""{name}":{value}"#)));
        format!("{{{first}{}}}", members.join(","))
    }

    fn add(&mut self, name: &'static str, chance: f64, value: fn(&mut Self) -> String) {
        if self.random.random_bool(chance) {
            let value = value(self);
            self.members.push((name, value));
        }
    }

    fn pick(&mut self, among: &[&'static str]) -> &'static str {
        among[self.random.random_range(..among.len())]
    }

    /// A string within a byte or two of this length.
    fn long(&mut self, bytes: usize) -> String {
        format!(r#""é{}""#, "x".repeat(self.random.random_range(bytes - 3..bytes)))
    }

    fn kind(&mut self) -> String {
        match self.random.random_range(0..20) {
            0 => self.pick(TYPES).into(),
            1 => self.long(200),
            _ => r#""T""#.into(),
        }
    }

    fn payload(&mut self) -> String {
        match self.random.random_range(0..100) {
            0..8 => self.pick(NOT_OBJECTS).into(),
            8..12 => {
                let (open, close) = [("[", "]"), ("[ ", "]"), (r#"{"":"#, "}")][self.random.random_range(..3_usize)];
                let levels = self.random.random_range(62..66);
                format!(r#"{{"a":{}0{}}}"#, open.repeat(levels), close.repeat(levels))
            }
            12 => format!(r#"{{"a":{}}}"#, self.long(foldline::limits::EVENT_BYTES - r#"T{"a": ""}"#.len())),
            _ => self.object(2),
        }
    }

    fn object(&mut self, levels: u8) -> String {
        let (mut keys, mut members) = (Vec::new(), Vec::new());
        for _ in 0..self.random.random_range(0..4) {
            let (key, space) = (self.pick(KEYS), self.pick(SPACES));
            let read = key.replace(r"\u0061", "a");
            self.repeats_a_key |= keys.contains(&read);
            keys.push(read);
            members.push(format!(r#"{space}"{key}"{space}:{}"#, self.value(levels)));
        }
        format!("{{{}}}", members.join(","))
    }

    fn value(&mut self, levels: u8) -> String {
        match self.random.random_range(0..25) {
            0 => self.pick(EDGY_SCALARS).into(),
            1 => self.long(200),
            2..5 if levels > 0 => self.object(levels - 1),
            5..7 if levels > 0 => format!("[{},{}]", self.value(levels - 1), self.value(levels - 1)),
            _ => self.pick(SCALARS).into(),
        }
    }

    fn id(&mut self) -> String {
        if self.random.random_bool(0.2) {
            return self.pick(IDS).into();
        }
        let mut digits = UUID.replace('-', self.pick(&["-", "-", "-", "", "", "--"]));
        if self.random.random_bool(0.3) {
            digits.insert(self.random.random_range(..=digits.len()), '-');
        }
        let around = self.pick(&["#", "#", "#", "{#}", "urn:uuid:#", "urn:uuid:{#}", "{#", " #", "#0"]);
        format!(r#""{}""#, around.replace('#', &digits))
    }

    fn time(&mut self) -> String {
        if self.random.random_bool(0.05) {
            return self.pick(&["null", "1740817560", r#""now""#, r#""infinity""#, r#""""#, "{}"]).into();
        }
        let parts = TIME.iter().map(|row| if self.random.random_bool(0.3) { self.pick(row) } else { row[0] });
        format!(r#""{}""#, String::from_iter(parts))
    }
}
