//! Kubernetes quantities, parsed in integers so that a fit to the millicore is exact.

use std::fmt;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// Larger amounts are clamped here (4 PiB, in bytes), so that sums over a node cannot overflow.
pub const LARGEST: i64 = 1 << 52;

/// An amount in thousandths, rounded up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quantity(i64);

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let (binary_exponent, decimal_exponent) = exponents(suffix)?;

        // 19 digits times 2^60 fit in a u128. Later digits only round up.
        let mut digits = 0_u128;
        let mut exponent = decimal_exponent + 3 - fraction.len() as i64;
        let mut inexact = false;
        for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
            if digits < 10_u128.pow(18) {
                digits = digits * 10 + digit;
            } else {
                exponent += 1;
                inexact |= digit != 0;
            }
        }
        let scaled = (digits + u128::from(inexact)) << binary_exponent;
        let power = 10_u128.pow(exponent.unsigned_abs().min(38) as u32);
        let millis = if exponent >= 0 { scaled.saturating_mul(power) } else { scaled.div_ceil(power) };
        let millis = millis.min(LARGEST as u128 * 1000) as i64;
        Some(Self(if negative { -millis } else { millis }))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// The amount as the scheduler counts it: millicores for CPU, else whole units.
    pub fn amount_of(self, resource: &str) -> i64 {
        if is_cpu(resource) { self.0.clamp(-LARGEST, LARGEST) } else { (self.0 + 999).div_euclid(1000) }
    }
}

fn is_cpu(resource: &str) -> bool {
    matches!(resource, "cpu" | "requests.cpu" | "limits.cpu")
}

fn exponents(suffix: &str) -> Option<(u32, i64)> {
    if let Some(index) = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|known| *known == suffix) {
        return Some((10 * (index as u32 + 1), 0));
    }
    if let Some(index) = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|known| *known == suffix) {
        return Some((0, 3 * index as i64 - 9));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))
}

/// An amount from [`Quantity::amount_of`], as people write it.
pub fn display(resource: &str, amount: i64) -> String {
    if is_cpu(resource) {
        return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
    }
    let in_bytes = ["memory", "storage", "hugepages"].iter().any(|word| resource.contains(word));
    let unit = [(30, "Gi"), (20, "Mi"), (10, "Ki")].into_iter().find(|(shift, _)| amount % (1 << shift) == 0);
    match unit {
        Some((shift, suffix)) if in_bytes && amount != 0 => format!("{}{suffix}", amount >> shift),
        _ => amount.to_string(),
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Written;
        impl Visitor<'_> for Written {
            type Value = Quantity;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a quantity such as 500m or 1Gi")
            }
            fn visit_str<E: Error>(self, text: &str) -> Result<Quantity, E> {
                Quantity::parse(text)
                    .ok_or_else(|| E::custom(format!("{text:?} is not a quantity such as 500m or 1Gi")))
            }
            fn visit_u64<E: Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
            fn visit_i64<E: Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
            fn visit_f64<E: Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }
        deserializer.deserialize_any(Written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_gives_the_schedulers_amount() {
        for (text, resource, amount) in [
            ("1", "cpu", 1000),
            ("0.1", "cpu", 100),
            (".5", "cpu", 500),
            ("2.", "cpu", 2000),
            ("+250m", "cpu", 250),
            ("100u", "cpu", 1),
            ("1.0000000000000000000000001", "cpu", 1001),
            ("1e-400", "cpu", 1),
            ("1.5Gi", "memory", 3 << 29),
            ("129M", "memory", 129_000_000),
            ("12e6", "memory", 12_000_000),
            ("1E3", "memory", 1000),
            ("100m", "memory", 1),
            ("0", "memory", 0),
            ("0e999", "memory", 0),
            ("-1", "memory", -1),
            ("9E", "memory", LARGEST),
            ("99999999999999999999999Ei", "memory", LARGEST),
        ] {
            assert_eq!(Quantity::parse(text).map(|quantity| quantity.amount_of(resource)), Some(amount), "{text}");
        }
    }

    #[test]
    fn malformed_quantities_are_refused() {
        for text in ["", "Mi", "1mi", "1GB", "1 Gi", "1.2.3", "1e", "1K", "--1", "1,5", "١"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
