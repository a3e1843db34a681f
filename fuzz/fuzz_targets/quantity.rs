#![no_main]

use elbowroom::internals::quantity_in_thousandths as parse;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(thousandths) = parse(text) else { return };
    assert_eq!(parse(&format!("{thousandths}m")), Some(thousandths));
    // Without a suffix, a float is an independent reference.
    if let Some(number) = text.parse::<f64>().ok().filter(|number| number.abs() < 1e12) {
        assert!((thousandths as f64 - number * 1000.0).abs() <= 1.5, "{text}");
    }
});
