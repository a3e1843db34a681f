//! Edits the text of one YAML document, and reads it back to see that it says what was wanted.

use json_patch::jsonptr::PointerBuf;
use serde_json::Value;

use super::layout;
use super::splicing::{Obstacle, UNKNOWN_LAYOUT, splice};
use crate::files::located::Located;
use crate::files::yaml::{self, AliasAllowance, Reader};

/// Without its null fields.
pub fn read(text: &str) -> Option<Located> {
    let documents = Reader::of_text(text, &mut AliasAllowance::default()).documents().ok()?;
    let [mut document] = <[Located; 1]>::try_from(documents).ok()?;
    yaml::drop_nulls(&mut document.value);
    Some(document)
}

pub fn edit(text: &str, held: &Value, wanted: &Value) -> Result<String, Obstacle> {
    let edited = splice(text, held, wanted)?;
    let got = read(&edited).map(|document| document.value);
    if got.as_ref() == Some(wanted) {
        // Edits write no comments of their own.
        return if yaml::comments(&edited).len() == yaml::comments(text).len() {
            Ok(edited)
        } else {
            Err(Obstacle::new("", "the edit would lose a comment"))
        };
    }
    let at = first_difference(got.as_ref().unwrap_or(held), wanted);
    Err(if layout::has_alias(text) {
        Obstacle::new(at, "the edit would reach another place through a shared anchor; write the value out")
    } else {
        Obstacle::new(at, format!("a key is written twice, or {UNKNOWN_LAYOUT}"))
    })
}

fn first_difference(one: &Value, other: &Value) -> PointerBuf {
    let step = match (one, other) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .find(|(key, field)| other[key] != **field)
            .map(|(key, field)| (key.clone(), field, &other[key])),
        (Value::Array(items), Value::Array(others)) => {
            let unequal = items.iter().zip(others).enumerate().find(|(_, (item, other))| item != other);
            unequal.map(|(index, (item, other))| (index.to_string(), item, other))
        }
        _ => None,
    };
    step.map_or_else(PointerBuf::new, |(name, one, other)| first_difference(one, other).with_leading_token(name))
}
