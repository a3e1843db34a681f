//! Pairs the entries that a collection has with those that it should have.

use serde_json::{Map, Value};

use super::field_order;
use super::layout::Entry;

/// In the order of the text.
pub enum Step<'a> {
    /// The entry stays, though its value may change.
    Keep {
        entry: &'a Entry,
        name: String,
        held: &'a Value,
        wanted: &'a Value,
    },
    Remove(&'a Entry),
    Insert {
        key: Option<&'a str>,
        value: &'a Value,
    },
}

pub fn of_fields<'a>(
    entries: &'a [Entry],
    held: &'a Map<String, Value>,
    wanted: &'a Map<String, Value>,
) -> Vec<Step<'a>> {
    let step = |entry: &'a Entry| {
        let name = entry.key.clone().unwrap_or_default();
        match (held.get(&name), wanted.get(&name)) {
            (Some(_), None) => Step::Remove(entry),
            (held, wanted) => {
                Step::Keep { entry, name, held: held.unwrap_or(&Value::Null), wanted: wanted.unwrap_or(&Value::Null) }
            }
        }
    };
    let mut steps: Vec<_> = entries.iter().map(step).collect();
    for (key, value) in field_order::sorted(wanted) {
        if !held.contains_key(key) && entries.iter().all(|entry| entry.key.as_deref() != Some(key)) {
            let follows = |step: &Step| matches!(step, Step::Keep { name, .. } if field_order::goes_before(key, name));
            steps.insert(steps.iter().position(follows).unwrap_or(steps.len()), Step::Insert { key: Some(key), value });
        }
    }
    steps
}

/// An item that is in both lists keeps its text, wherever others come or go.
pub fn of_items<'a>(entries: &'a [Entry], held: &'a [Value], mut wanted: &'a [Value]) -> Vec<Step<'a>> {
    let insert = |value| Step::Insert { key: None, value };
    let mut steps = Vec::new();
    for (index, (entry, item)) in entries.iter().zip(held).enumerate() {
        let later = &held[index + 1..];
        let is_new = |value: &Value| !later.contains(value);
        let same = wanted.iter().take_while(|value| *value == item || is_new(value)).position(|value| value == item);
        match same.or_else(|| wanted.first().filter(|first| is_new(first)).map(|_| 0)) {
            Some(position) => {
                steps.extend(wanted[..position].iter().map(insert));
                steps.push(Step::Keep { entry, name: index.to_string(), held: item, wanted: &wanted[position] });
                wanted = &wanted[position + 1..];
            }
            None => steps.push(Step::Remove(entry)),
        }
    }
    steps.extend(wanted.iter().map(insert));
    steps
}
