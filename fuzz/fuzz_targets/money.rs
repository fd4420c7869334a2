//! Any text is refused, or is an amount within the limits that agrees with a float and survives being printed.
#![no_main]

use foldline_projection::Money;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(money) = text.parse::<Money>() {
        assert!(money.ten_thousandths().abs() < 10_i128.pow(18));
        let (float, printed): (f64, f64) = (text.parse().unwrap(), money.to_string().parse().unwrap());
        assert_eq!(float, printed);
        assert_eq!(money.to_string().parse(), Ok(money));
    }
    if let Ok(money) = serde_json::from_str::<Money>(text) {
        assert_eq!(serde_json::from_str::<Money>(&serde_json::to_string(&money).unwrap()).unwrap(), money);
    }
});
