//! Refuses what the store would refuse or change, so that the error can name a line.

use std::borrow::Cow;

use foldline_projection::limits::{EVENT_BYTES, NAME_BYTES, NESTING_LEVELS};

/// The range of Postgres's `numeric`, in which `jsonb` keeps numbers.
const WHOLE_DIGITS: i64 = 131_072;
const FRACTION_DIGITS: i64 = 16_383;

/// `data` and `metadata` must be valid JSON.
pub fn check_event(kind: &str, data: &str, metadata: Option<&str>) -> Result<(), String> {
    if kind.is_empty() || kind.contains('\0') {
        return Err("type: it must not be empty or hold U+0000".into());
    }
    check_length("the type", kind.len())?;
    let mut bytes = kind.len() + Walk::over(data, true).map_err(|cause| format!("data: {cause}"))?;
    if let Some(metadata) = metadata {
        bytes += Walk::over(metadata, false).map_err(|cause| format!("metadata: {cause}"))?;
    }
    if bytes > EVENT_BYTES {
        return Err(format!("the event is {bytes} bytes, and the limit is {EVENT_BYTES}"));
    }
    Ok(())
}

fn check_length(what: &str, bytes: usize) -> Result<(), String> {
    match bytes {
        ..=NAME_BYTES => Ok(()),
        _ => Err(format!("{} is {bytes} bytes, and the limit is {NAME_BYTES}", excerpt(what))),
    }
}

/// Enough of a user's text to find it by, on one line.
fn excerpt(text: &str) -> String {
    text.chars().take(60).flat_map(char::escape_debug).collect()
}

/// One pass over the text of a valid JSON value.
struct Walk<'a> {
    rest: &'a str,
    limits_ids: bool,
    /// The size so far as `jsonb` prints it, which is what the store measures.
    bytes: usize,
    /// The keys of all the objects that are open.
    keys: Vec<Cow<'a, str>>,
    /// For each open object or array, the number of keys and of bytes before it.
    open: Vec<(usize, usize)>,
    deepest: usize,
}

impl<'a> Walk<'a> {
    fn over(json: &'a str, limits_ids: bool) -> Result<usize, String> {
        if !json.starts_with('{') {
            return Err(format!("it must be a JSON object, and is {:.40}", json.lines().next().unwrap_or(json)));
        }
        let (keys, open) = (Vec::with_capacity(8), Vec::new());
        let mut walk = Self { rest: json, limits_ids, bytes: 0, keys, open, deepest: 0 };
        while let Some(first) = walk.rest.bytes().next() {
            match first {
                b'"' => walk.string()?,
                b'-' | b'0'..=b'9' => walk.number()?,
                _ => walk.mark(first)?,
            }
        }
        match walk.deepest {
            ..=NESTING_LEVELS => Ok(walk.bytes),
            levels => Err(format!("it is nested {levels} levels deep, and the limit is {NESTING_LEVELS}")),
        }
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    /// Punctuation, space, or a letter of `true`, `false` or `null`.
    fn mark(&mut self, byte: u8) -> Result<(), String> {
        self.take(1);
        self.bytes += match byte {
            b':' | b',' => 2,
            _ => usize::from(!byte.is_ascii_whitespace()),
        };
        if let b'{' | b'[' = byte {
            self.open.push((self.keys.len(), self.bytes - 1));
            self.deepest = self.deepest.max(self.open.len());
        } else if let b'}' | b']' = byte {
            let (first, bytes_before) = self.open.pop().unwrap_or_default();
            let keys = &mut self.keys[first..];
            keys.sort_unstable_by(|left, right| (left.len(), left).cmp(&(right.len(), right)));
            if let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(format!("the key \"{}\" is given twice", excerpt(&pair[0])));
            }
            self.keys.truncate(first);
            self.check_if_id(self.bytes - bytes_before)?;
        }
        Ok(())
    }

    fn string(&mut self) -> Result<(), String> {
        let (mut end, mut has_escapes) = (1, false);
        loop {
            match self.rest.as_bytes()[end] {
                b'"' => break,
                b'\\' => (end, has_escapes) = (end + 2, true),
                _ => end += 1,
            }
        }
        let quoted = self.take(end + 1);
        let text = if has_escapes {
            let text: String = serde_json::from_str(quoted).map_err(|_| "a string holds a lone surrogate")?;
            if text.contains('\0') {
                return Err("a string holds U+0000, which Postgres cannot store".into());
            }
            self.bytes += serde_json::Value::from(text.as_str()).to_string().len();
            Cow::Owned(text)
        } else {
            self.bytes += quoted.len();
            Cow::Borrowed(&quoted[1..end])
        };
        if self.rest.trim_ascii_start().starts_with(':') {
            self.keys.push(text);
            return Ok(());
        }
        self.check_if_id(text.len())
    }

    fn check_if_id(&self, value_bytes: usize) -> Result<(), String> {
        match self.keys.last().filter(|_| self.limits_ids && self.open.len() == 1) {
            Some(key) if key == "id" || key.ends_with("Id") || key.ends_with("_id") => check_length(key, value_bytes),
            _ => Ok(()),
        }
    }

    fn number(&mut self) -> Result<(), String> {
        let end = self.rest.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'));
        let number = self.take(end.count());
        let bytes = printed_bytes(number).ok_or_else(|| {
            format!(
                "the number {number:.40} has more than {WHOLE_DIGITS} digits before the point or {FRACTION_DIGITS} after"
            )
        })?;
        self.bytes += bytes;
        self.check_if_id(bytes)
    }
}

/// The length of a number written out with no exponent, or `None` if `numeric` cannot hold it.
fn printed_bytes(number: &str) -> Option<usize> {
    let unsigned = number.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent = exponent.parse::<i64>().ok().filter(|exponent| exponent.unsigned_abs() < 1 << 30)?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let leading_zeros = whole.bytes().chain(fraction.bytes()).position(|digit| digit != b'0');
    let before = leading_zeros.map_or(1, |zeros| (whole.len() as i64 - zeros as i64 + exponent).max(1));
    let after = (fraction.len() as i64 - exponent).max(0);
    let sign = i64::from(number.starts_with('-') && leading_zeros.is_some());
    (before <= WHOLE_DIGITS && after <= FRACTION_DIGITS).then_some((sign + before + after.min(1) + after) as usize)
}
