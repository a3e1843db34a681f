//! Writes new values as the document writes its own. Lines end in `\n` and start at the left edge.

use serde_json::Value;

use super::layout::{Node, Shape};
use super::{field_order, lines};

/// YAML 1.1, which kubectl reads, takes these for something other than a string.
const RESERVED: &[&str] = &["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];

pub struct Style {
    /// What a map is indented by.
    step: String,
    /// What a list's dashes are indented by, under their key.
    list_step: String,
    is_json: bool,
}

/// Whether an entry starts its line.
#[derive(Clone, Copy, PartialEq)]
pub enum Line {
    Own,
    Shared,
}

impl Line {
    pub fn at(text: &str, offset: usize) -> Self {
        if lines::is_first_on_line(text, offset) { Self::Own } else { Self::Shared }
    }
}

impl Style {
    pub fn of(text: &str, root: &Node) -> Self {
        let step = first_step(text, root, |shape| matches!(shape, Shape::Map(_))).unwrap_or_else(|| "  ".into());
        let list_step = first_step(text, root, |shape| matches!(shape, Shape::List(_))).unwrap_or_else(|| step.clone());
        let inside_brace = text[root.span.clone()].strip_prefix('{');
        Self { step, list_step, is_json: inside_brace.is_some_and(|inside| inside.trim_start().starts_with('"')) }
    }

    /// A whole document, where there is no style to follow.
    pub fn document(value: &Value) -> String {
        let style = Self { step: "  ".into(), list_step: "  ".into(), is_json: false };
        style.block(value).unwrap_or_else(|| style.flow(value, Line::Shared))
    }

    /// A field, or with no key an item, of a collection without brackets.
    pub fn block_entry(&self, key: Option<&str>, value: &Value) -> String {
        match (key, self.below_key(value)) {
            (Some(key), Some(below)) => format!("{}:{below}", self.string(key)),
            (Some(key), None) => format!("{}: {}", self.string(key), self.flow(value, Line::Shared)),
            (None, _) => {
                format!("- {}", indented(&self.block(value).unwrap_or_else(|| self.flow(value, Line::Shared)), "  "))
            }
        }
    }

    /// The lines under a key. `None` for a value that goes on the key's own line.
    pub fn below_key(&self, value: &Value) -> Option<String> {
        let step = if value.is_array() { &self.list_step } else { &self.step };
        Some(indented(&format!("\n{}", self.block(value)?), step))
    }

    fn block(&self, value: &Value) -> Option<String> {
        let entries: Vec<_> = entries(value).into_iter().map(|(key, value)| self.block_entry(key, value)).collect();
        (!entries.is_empty()).then(|| entries.join("\n"))
    }

    pub fn flow_entry(&self, key: Option<&str>, value: &Value, line: Line) -> String {
        key.map(|key| self.string(key) + ": ").unwrap_or_default() + &self.flow(value, line)
    }

    /// JSON that has a line to itself gets one for each of its entries too.
    pub fn flow(&self, value: &Value, line: Line) -> String {
        let (open, close) = match value {
            Value::Object(_) => ('{', '}'),
            Value::Array(_) => ('[', ']'),
            Value::String(text) => return self.string(text),
            _ => return value.to_string(),
        };
        let entries = entries(value).into_iter().map(|(key, value)| self.flow_entry(key, value, line));
        let entries: Vec<_> = entries.collect();
        if self.is_json && line == Line::Own && !entries.is_empty() {
            format!("{open}{}\n{close}", indented(&format!("\n{}", entries.join(",\n")), &self.step))
        } else {
            format!("{open}{}{close}", entries.join(", "))
        }
    }

    /// A scalar, in the quotes of the one that it replaces.
    pub fn scalar_like(&self, value: &Value, replaced: &str) -> String {
        match value {
            Value::String(_) if replaced.starts_with('"') => value.to_string(),
            Value::String(text) if replaced.starts_with('\'') && !text.contains(char::is_control) => {
                format!("'{}'", text.replace('\'', "''"))
            }
            _ => self.flow(value, Line::Shared),
        }
    }

    fn string(&self, text: &str) -> String {
        let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
            && !RESERVED.iter().any(|reserved| text.eq_ignore_ascii_case(reserved));
        let is_percentage = text.strip_suffix('%').is_some_and(|number| number.parse::<u32>().is_ok());
        if !self.is_json && (is_word || is_percentage) { text.into() } else { Value::from(text).to_string() }
    }
}

/// Indents every line but the first.
pub fn indented(text: &str, margin: &str) -> String {
    text.replace('\n', &format!("\n{margin}"))
}

fn entries(value: &Value) -> Vec<(Option<&str>, &Value)> {
    match value {
        Value::Object(fields) => {
            field_order::sorted(fields).into_iter().map(|(key, field)| (Some(key), field)).collect()
        }
        Value::Array(items) => items.iter().map(|item| (None, item)).collect(),
        _ => Vec::new(),
    }
}

/// How much further in than its key the first collection of some shape stands.
fn first_step(text: &str, node: &Node, is_sought: fn(&Shape) -> bool) -> Option<String> {
    let (Shape::Map(outer) | Shape::List(outer)) = &node.shape else { return None };
    outer.entries.iter().find_map(|entry| {
        let value = entry.value.as_ref()?;
        let (Shape::Map(inner) | Shape::List(inner)) = &value.shape else { return None };
        let first = inner.entries.first()?.span.start;
        let is_sample = entry.key.is_some() && is_sought(&value.shape) && inner.is_flow == outer.is_flow;
        if is_sample && lines::is_first_on_line(text, first) {
            let key_column = entry.span.start - lines::start(text, entry.span.start);
            return lines::margin(text, first).get(key_column..).map(String::from);
        }
        first_step(text, value, is_sought)
    })
}
