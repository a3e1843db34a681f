//! What a YAML scalar means to kubectl, which reads YAML 1.1 with go-yaml v2 and then turns it into JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

/// Fails where kubectl does.
pub fn value(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let Some(tag) = tag else { return if style == ScalarStyle::Plain { unquoted(text) } else { Ok(text.into()) } };
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
    let is_of_the_type = match &*name {
        "bool" => Value::is_boolean,
        "null" => Value::is_null,
        "int" | "float" => Value::is_number,
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "this is not base64")?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        _ => return Ok(text.into()),
    };
    Some(unquoted(text)?).filter(is_of_the_type).ok_or_else(|| format!("`{text}` is no {name}"))
}

fn unquoted(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if is_not_finite(text) => return Err(format!("`{text}` is no number that JSON has; put it in quotes")),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn is_not_finite(text: &str) -> bool {
    matches!(text, ".nan" | ".NaN" | ".NAN")
        || matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF")
}

/// What is too large for a float stays a string, as a commit such as `12e4567` does.
fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    // After a leading dot, an underscore may stand only between digits.
    let is_digit = |it: char| it.is_ascii_digit();
    let parts_digits = |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    if text.starts_with('.') && !text.match_indices('_').all(parts_digits) {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).or_else(|| {
        let float = digits.parse::<f64>().ok()?;
        // JSON has one sort of number, so `replicas: 3.0` is 3.
        if float.fract() == 0.0 && float.abs() < i64::MAX as f64 {
            return Some((float as i64).into());
        }
        Number::from_f64(float)
    })
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}
