//! A YAML document that remembers the line of each field.

use foldhash::HashMap;
use json_patch::jsonptr::Pointer;
use serde_json::Value;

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
    pub fn at(line: u64) -> Self {
        Self { line, ..Self::default() }
    }

    /// A field stands at the line of its key.
    pub fn add(&mut self, name: String, line: u64, below: Self) {
        self.children.insert(name, Self { line, ..below });
    }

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
        let mut lines_of = |index: usize| lines.remove(&index.to_string()).unwrap_or_default();
        items.into_iter().enumerate().map(|(index, value)| Self { value, lines: lines_of(index) }).collect()
    }
}
