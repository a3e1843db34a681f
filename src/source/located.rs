//! A YAML document that remembers the line of each field.

use foldhash::HashMap;
use json_patch::jsonptr::Pointer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

#[derive(Default)]
pub struct Located {
    pub value: Value,
    pub lines: Lines,
}

/// A tree of the same shape as the value. List items go by their index.
#[derive(Clone, Default)]
pub struct Lines {
    line: u64,
    children: HashMap<String, Lines>,
}

impl Lines {
    /// The line of the field at a JSON pointer, or of its nearest ancestor that is written.
    pub fn of(&self, pointer: &str) -> u64 {
        let steps = Pointer::parse(pointer).into_iter().flat_map(Pointer::tokens);
        let first_field = self.children.values().map(|child| child.line).min();
        let reached = steps.scan(self, |at, step| at.children.get(&*step.decoded()).inspect(|child| *at = child));
        reached.last().map(|at| at.line).or(first_field).unwrap_or(self.line).max(1)
    }
}

impl Located {
    /// The items of a List, each as a document.
    pub fn into_items(mut self) -> Vec<Self> {
        let mut lines = self.lines.children.remove("items").unwrap_or_default().children;
        let Value::Array(items) = self.value["items"].take() else { return Vec::new() };
        let locate = |(index, value): (usize, Value)| Self {
            value,
            lines: lines.remove(&index.to_string()).unwrap_or_default(),
        };
        items.into_iter().enumerate().map(locate).collect()
    }
}

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Located::default())
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E: Error>(self, value: $type) -> Result<Self, E> {
            Ok(Self { value: value.into(), ..self })
        })+
    };
}

impl<'de> Visitor<'de> for Located {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_none<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        let mut values = Vec::new();
        while let Some(Spanned { value: item, referenced, .. }) = items.next_element::<Spanned<Self>>()? {
            self.lines.children.insert(values.len().to_string(), Lines { line: referenced.line(), ..item.lines });
            values.push(item.value);
        }
        Ok(Self { value: values.into(), ..self })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut fields = serde_json::Map::new();
        while let Some((key, field)) = map.next_entry::<Spanned<String>, Self>()? {
            self.lines.children.insert(key.value.clone(), Lines { line: key.referenced.line(), ..field.lines });
            fields.insert(key.value, field.value);
        }
        Ok(Self { value: fields.into(), ..self })
    }
}
