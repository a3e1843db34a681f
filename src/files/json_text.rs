//! An object as JSON text without its null fields, which the API server takes for absent ones.

use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Written while the input is parsed, since a `serde_json::Value` in between would allocate for every field.
pub struct JsonText(pub String);

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut bytes = Vec::with_capacity(1024);
        input.deserialize_map(Writer(&mut bytes))?;
        String::from_utf8(bytes).map(Self).map_err(Error::custom)
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    fn write<E: Error>(self, scalar: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &scalar).map_err(E::custom)
    }

    fn close(self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.write(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.write(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Writer(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        let mut field_start = self.0.len();
        while fields.next_key_seed(Writer(self.0))?.is_some() {
            self.0.push(b':');
            fields.next_value_seed(Writer(self.0))?;
            if self.0.ends_with(b":null") {
                self.0.truncate(field_start);
            } else {
                self.0.push(b',');
                field_start = self.0.len();
            }
        }
        self.close(b'}');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_null_fields_are_left_out() {
        let written = r#"{"a": null, "b": {"c": null}, "d": [null, -1, 0.5, true, []], "e": "\",:null", "f": null}"#;
        let JsonText(text) = serde_json::from_str(written).unwrap();
        assert_eq!(text, r#"{"b":{},"d":[null,-1,0.5,true,[]],"e":"\",:null"}"#);
    }
}
