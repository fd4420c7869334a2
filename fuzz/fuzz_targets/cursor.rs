//! Any text is refused, or is a cursor that survives being printed.
#![no_main]

// The file alone, since the service would bring every adapter into the build.
#[path = "../../services/order-api/src/cursor.rs"]
mod cursor;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Encoding the input too lets the fuzzer reach the JSON inside.
    for text in [String::from_utf8_lossy(bytes).into_owned(), BASE64_URL_SAFE_NO_PAD.encode(bytes)] {
        if let Ok(cursor) = text.parse::<cursor::Cursor>() {
            assert_eq!(cursor.to_string().parse(), Ok(cursor));
        }
    }
});
