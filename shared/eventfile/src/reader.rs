use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use foldline_projection::limits::EVENT_BYTES;

use crate::record::Members;
use crate::{BadLine, Place, Record};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The text that is in memory ahead of each event. Escapes and indentation make an event longer than its stored size.
const AHEAD_BYTES: usize = 8 * EVENT_BYTES;

/// The events of a file, each with its place. It ends after the first error.
///
/// The file is JSON objects, one after another or in an array, laid out in any way. It may be gzipped, and is UTF-8,
/// or UTF-16 with a byte-order mark.
pub struct Reader {
    input: Box<dyn Read + Send>,
    /// Set once the input has no more to give. A failure waits here until the events before it have been read.
    ended: Option<io::Result<()>>,
    text: Vec<u8>,
    consumed: usize,
    next: Place,
    within: Within,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    File,
    ArrayBeforeEvent,
    ArrayAfterEvent,
    Done,
}

impl Reader {
    /// Reads the first two bytes, to tell whether the input is gzipped. The input needs no buffer of its own.
    pub fn new(mut input: impl Read + Send + 'static) -> io::Result<Self> {
        let mut magic = Vec::new();
        input.by_ref().take(2).read_to_end(&mut magic)?;
        let is_gzip = magic == GZIP_MAGIC;
        let whole = Cursor::new(magic).chain(input);
        let bytes: Box<dyn Read + Send> = if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
        // Passing UTF-8 through leaves a bad byte for the parser to refuse, where decoding would replace it.
        let input = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        let next = Place { line: 1, event: 1 };
        Ok(Self { input, ended: None, text: Vec::new(), consumed: 0, next, within: Within::File })
    }

    fn ahead(&self) -> &[u8] {
        &self.text[self.consumed..]
    }

    fn refill(&mut self) {
        if self.ended.is_none() && self.ahead().len() < AHEAD_BYTES {
            self.text.drain(..self.consumed);
            self.consumed = 0;
            match self.input.by_ref().take(AHEAD_BYTES as u64).read_to_end(&mut self.text) {
                Ok(AHEAD_BYTES) => {}
                end => self.ended = Some(end.map(drop)),
            }
        }
    }

    fn consume(&mut self, bytes: usize) {
        self.next.line += self.ahead()[..bytes].iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.consumed += bytes;
    }

    /// Passes what stands between events. `false` means that the file has ended, and is whole.
    fn find_event(&mut self) -> Result<bool, String> {
        use Within::*;
        loop {
            self.refill();
            let (bytes, within) = match (self.ahead(), self.within) {
                ([b' ' | b'\t' | b'\r' | b'\n', ..], within) => (1, within),
                ([b'{', ..], File | ArrayBeforeEvent) => return Ok(true),
                // Joining files leaves their byte-order marks inside.
                ([0xef, 0xbb, 0xbf, ..], File) => (3, File),
                ([b'[', ..], File) | ([b',', ..], ArrayAfterEvent) => (1, ArrayBeforeEvent),
                ([b']', ..], ArrayBeforeEvent | ArrayAfterEvent) => (1, File),
                ([], File) if matches!(self.ended, Some(Ok(()))) => return Ok(false),
                ([], _) => return Err(self.ran_out("the array")),
                (other, within) => {
                    let expected = if within == ArrayAfterEvent { "`,` or `]`" } else { "a JSON object" };
                    let found = String::from_utf8_lossy(&other[..other.len().min(20)]);
                    return Err(format!("expected {expected}, found {:?}", found.lines().next().unwrap_or_default()));
                }
            };
            self.consume(bytes);
            self.within = within;
        }
    }

    fn read_event(&mut self) -> Result<Option<(Place, Record)>, String> {
        if !self.find_event()? {
            return Ok(None);
        }
        let mut events = serde_json::Deserializer::from_slice(self.ahead()).into_iter::<Members<'_>>();
        let Some(Ok(members)) = events.next() else { return Err(self.explain_failure()) };
        let (place, record, bytes) = (self.next, members.checked()?, events.byte_offset());
        self.consume(bytes);
        self.next.event += 1;
        if self.within == Within::ArrayBeforeEvent {
            self.within = Within::ArrayAfterEvent;
        }
        Ok(Some((place, record)))
    }

    /// Parses the event again, tracking the path this time, which is slow.
    fn explain_failure(&self) -> String {
        let mut json = serde_json::Deserializer::from_slice(self.ahead());
        let tracked = serde_path_to_error::deserialize::<_, Members<'_>>(&mut json).err();
        let tracked = tracked.expect("the same text fails again");
        let (path, error) = (tracked.path().to_string(), tracked.into_inner());
        if error.is_eof() {
            return self.ran_out("this event");
        }
        // The parser counts lines from the start of the event.
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let cause = cause.replace("invalid unicode code point", "the text is not valid UTF-8");
        let member = if matches!(&*path, "." | "?") { String::new() } else { format!("{path:.60}: ") };
        let explanation = format!("{member}{cause:.300}").replace(char::is_control, " ");
        match error.line() as u64 {
            ..=1 => explanation,
            line => format!("{explanation} (seen on line {})", self.next.line + line - 1),
        }
    }

    fn ran_out(&self, inside: &str) -> String {
        match &self.ended {
            Some(Ok(())) => format!("the file ends inside {inside}"),
            Some(Err(error)) => format!("the file cannot be read any further: {error}"),
            None => format!("the event is more than {} bytes, and the limit is {EVENT_BYTES}", self.ahead().len()),
        }
    }
}

impl Iterator for Reader {
    type Item = Result<(Place, Record), BadLine>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.within == Within::Done {
            return None;
        }
        let next = self.read_event().map_err(|cause| BadLine { place: self.next, cause }).transpose();
        if !matches!(next, Some(Ok(_))) {
            self.within = Within::Done;
        }
        next
    }
}
