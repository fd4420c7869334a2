//! Any text is refused, or is a token that names a storable write and survives being printed.
#![no_main]

use foldline_projection::WriteToken;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(token) = text.parse::<WriteToken>() {
        assert!(i64::try_from(token.version).is_ok_and(|version| version >= 1));
        assert_eq!(format!("{}-{}", token.category(), token.stream_id()), token.stream);
        assert_eq!(token.to_string().parse(), Ok(token));
    }
});
