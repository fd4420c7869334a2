use std::io::{self, Cursor, Read, Write};

use flate2::write::GzEncoder;
use foldline_projection::limits::EVENT_BYTES;
use foldline_projection::{Lane, NewEvent};

use super::*;

const FIRST: &str = r#"{"stream":"a-1","version":1,"type":"T","occurredAt":"2025-03-01T08:00:00Z","data":{"n":1.10}}"#;
const SECOND: &str = r#"{"stream":"a-é","type":"U","data":{"text":"😀 \n"},"metadata":{"by":"me"}}"#;

fn read(file: impl Into<Vec<u8>>) -> Result<Vec<Record>, BadLine> {
    Reader::new(Cursor::new(file.into())).unwrap().map(|next| Ok(next?.1)).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn with_data(data: &str) -> String {
    format!(r#"{{"stream":"a-1","type":"T","data":{data}}}"#)
}

#[test]
fn every_form_of_a_file_gives_the_clean_files_events() {
    let clean = format!("{FIRST}\n{SECOND}\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; _] = [
        gzip(&clean),
        [gzip(&clean[..30]), gzip(&clean[30..])].concat(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("\u{feff}{FIRST}\r\n\r\n \n\u{feff}{SECOND}").into(),
        format!("[{FIRST},{SECOND}]").into(),
        clean.replace('{', "{\r\n\t").replace('}', " \n}").into(),
        clean.replace(r#""version":1"#, r#""version":"1","id":null"#).into(),
        clean.replace("T08:00:00Z", " 09:30:00.0000009+01:30").into(),
    ];
    let expected = read(clean).unwrap();
    assert_eq!((expected.len(), expected[0].data.as_str()), (2, r#"{"n":1.10}"#));
    for (index, form) in forms.into_iter().enumerate() {
        assert_eq!(read(form).as_ref(), Ok(&expected), "form {index}");
    }
}

#[test]
fn what_is_written_is_read_back() {
    let mut event = NewEvent::new("Said \"hi\"", &serde_json::json!({"to": ["you"]})).unwrap().stored_at("a-\n", 7);
    event.metadata = Some("{}".into());
    let mut records = read(SECOND).unwrap();
    records.push(Record::exact(event, Lane::Low));
    let mut file = Vec::new();
    records.iter().for_each(|record| record.write_line(&mut file).unwrap());
    assert_eq!(read(file), Ok(records));
}

#[test]
fn a_bad_event_is_refused_by_line_and_cause() {
    for (bad, cause) in [
        (FIRST.replace("00Z", "00"), "occurredAt: 2025-03-01T08:00:00 is not RFC 3339 with a zone"),
        (FIRST.replace("2025", "0000"), "occurredAt: 0000-03-01T08:00:00Z is not between"),
        (FIRST.replace("occurredAt", "occurred_at"), "occurred_at: unknown field"),
        (FIRST.replace(":1,", ":0,"), "version: invalid value"),
        (FIRST.replace(":1,", r#":1,"version":2,"#), "duplicate field `version`"),
        (FIRST.replace("a-1", "A-1"), "the stream name \"A-1\" is not"),
        (FIRST.replace(r#""T""#, r#""\u0000""#), "type: it must not"),
        (FIRST.replace("}}", "}"), "expected `,` or `}` (seen on line 4)"),
        ("stream,type".into(), "expected a JSON object, found \"stream,type\""),
        (with_data("[]"), "data: it must be a JSON object"),
        (with_data(r#"{"a":[{"k":1,"b":{"k":1},"\u006b":2}]}"#), "data: the key \"k\" is given twice"),
        (with_data(r#"{"a":"\u0000"}"#), "data: a string holds U+0000"),
        (with_data(r#"{"\ud800":1}"#), "data: a string holds a lone surrogate"),
        (with_data(r#"{"a":1e131072}"#), "data: the number 1e131072 has more than"),
        (with_data(r#"{"a":0.0e-16383}"#), "data: the number 0.0e-16383 has more than"),
        (with_data(r#"{"a":[1e131071,1e131071,1e131071,1e131071]}"#), "the event is 524304 bytes, and the limit"),
    ] {
        let error = read(format!("{FIRST}\n\n{bad}\n{FIRST}\n")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line 3: {cause}")), "{error}");
    }
}

#[test]
fn each_limit_admits_its_figure_and_refuses_one_more() {
    type Data = fn(usize) -> String;
    let limits: [(usize, Data); _] = [
        (EVENT_BYTES, |bytes| format!(r#"{{"a":"{}"}}"#, r"\u0078".repeat(bytes - r#"T{"a": ""}"#.len()))),
        (64, |levels| format!(r#"{{"a":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1))),
        (200, |bytes| format!(r#"{{"id":["{}"]}}"#, "x".repeat(bytes - 4))),
        (200, |bytes| format!(r#"{{"customerId":"{}"}}"#, "x".repeat(bytes))),
    ];
    for (limit, data) in limits {
        assert_eq!(read(with_data(&data(limit))).unwrap().len(), 1);
        let error = read(with_data(&data(limit + 1))).unwrap_err().cause;
        assert!(error.contains(&format!(" {} ", limit + 1)) && error.ends_with(&format!("is {limit}")), "{error}");
    }
}

#[test]
fn an_endless_event_is_refused_without_being_read() {
    for (start, filler) in [(r#"{"stream":""#, b'x'), (r#"{"data":"#, b'['), ("{", b' ')] {
        let error = Reader::new(start.as_bytes().chain(io::repeat(filler))).unwrap().next().unwrap().unwrap_err();
        assert!(error.to_string().starts_with("line 1: the event is more than"), "{error}");
    }
}

#[test]
fn a_damaged_file_is_never_taken_for_a_whole_one() {
    let zipped = gzip(&format!("{FIRST}\n"));
    let latin1 = with_data(r#"{"a":"é"}"#).chars().map(|letter| letter as u8).collect();
    for (file, expected) in [
        (zipped[..zipped.len() - 4].to_vec(), "line 2: the file cannot be read any further"),
        (format!("[{FIRST},{SECOND}").into(), "line 1, event 3: the file ends inside the array"),
        (FIRST[..50].into(), "line 1: the file ends inside this event"),
        (latin1, "line 1: data: the text is not valid UTF-8"),
    ] {
        let error = read(file).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn events_and_line_numbers_survive_the_refilling_of_the_buffer() {
    let line = with_data(&format!(r#"{{"a":"{}"}}"#, "x".repeat(100_000))) + "\n";
    let mut reader = Reader::new(Cursor::new(line.repeat(130) + "?")).unwrap();
    assert_eq!(reader.by_ref().take(130).filter(|next| next.as_ref().unwrap().1.data.len() == 100_008).count(), 130);
    assert_eq!(reader.next().unwrap().unwrap_err().place.line, 131);
    assert!(reader.next().is_none());
}
