//! Turns the difference between two values into replacements in the text of the first.

use std::ops::Range;

use json_patch::jsonptr::PointerBuf;
use serde_json::Value;

use super::alignment::{self, Step};
use super::layout::{self, Collection, Entry, Node, Shape};
use super::lines;
use super::style::{Line, Style, indented};
use crate::files::yaml;

/// Why a document cannot be edited in place.
pub struct Obstacle {
    /// The field, as a JSON pointer.
    pub at: String,
    pub why: String,
}

impl Obstacle {
    pub fn new(at: impl ToString, why: impl Into<String>) -> Self {
        Self { at: at.to_string(), why: why.into() }
    }
}

/// `text` is one document, and `held` is its value.
pub fn splice(text: &str, held: &Value, wanted: &Value) -> Result<String, Obstacle> {
    let root = layout::parse(text).ok_or_else(|| Obstacle::new("", UNKNOWN_LAYOUT))?;
    let mut splicer = Splicer { text, style: Style::of(text, &root), path: PointerBuf::new(), splices: Vec::new() };
    splicer.within(&root, held, wanted)?;
    let comments = yaml::comments(text);
    let mut edited = String::new();
    let line_break = lines::line_break(text);
    let mut copied = 0;
    // The comments of what is replaced, each on a line of its own. They follow the line on which that ends.
    let mut orphans = String::new();
    for (range, replacement) in splicer.splices.into_iter().chain([(text.len()..text.len(), String::new())]) {
        let kept = text.get(copied..range.start).ok_or_else(|| Obstacle::new("", UNKNOWN_LAYOUT))?;
        let (rest_of_line, below) = kept.split_at(lines::end(kept, 0));
        edited += rest_of_line;
        if !below.is_empty() || range.start == text.len() {
            edited += &std::mem::take(&mut orphans).replace('\n', line_break);
        }
        edited.extend([below, &replacement.replace('\n', line_break)]);
        let first = range.end - text[range.clone()].trim_ascii_start().len();
        let margin = lines::margin(text, first).replace('\t', " ");
        for comment in comments.iter().filter(|comment| range.contains(&comment.start)) {
            orphans.extend(["\n", &margin, &text[comment.clone()]]);
        }
        copied = range.end;
    }
    Ok(edited + &orphans.replace('\n', line_break))
}

pub const UNKNOWN_LAYOUT: &str = "it is written in a form of YAML that cannot be changed line by line";

struct Splicer<'a> {
    text: &'a str,
    style: Style,
    path: PointerBuf,
    /// In the order of the text.
    splices: Vec<(Range<usize>, String)>,
}

/// The entries removed and inserted between two that stay, or at an end of their collection.
#[derive(Default)]
struct Gap<'a> {
    previous: Option<&'a Entry>,
    removed: Vec<&'a Entry>,
    inserted: Vec<(Option<&'a str>, &'a Value)>,
    next: Option<&'a Entry>,
}

impl Splicer<'_> {
    /// Edits a collection entry by entry. `false` if it has to be replaced whole.
    fn within(&mut self, node: &Node, held: &Value, wanted: &Value) -> Result<bool, Obstacle> {
        let (collection, steps) = match (&node.shape, held, wanted) {
            (Shape::Map(map), Value::Object(held), Value::Object(wanted)) if !wanted.is_empty() => {
                let is_written = |key: &String| map.entries.iter().any(|entry| entry.key.as_ref() == Some(key));
                if let Some(key) = held.keys().find(|key| held.get(*key) != wanted.get(*key) && !is_written(key)) {
                    let why = format!("{key} comes from a shared anchor, through a merge key (<<); write it out here");
                    return Err(Obstacle::new(&self.path, why));
                }
                (map, alignment::of_fields(&map.entries, held, wanted))
            }
            (Shape::List(list), Value::Array(held), Value::Array(wanted)) if !wanted.is_empty() => {
                (list, alignment::of_items(&list.entries, held, wanted))
            }
            _ => return Ok(false),
        };
        let mut gap = Gap::default();
        for step in steps {
            match step {
                Step::Remove(entry) => gap.removed.push(entry),
                Step::Insert { key, value } => gap.inserted.push((key, value)),
                Step::Keep { entry, name, held, wanted } => {
                    self.fill(collection, Gap { next: Some(entry), ..gap });
                    gap = Gap { previous: Some(entry), ..Gap::default() };
                    if held != wanted {
                        self.path.push_back(name);
                        self.change(entry, collection.is_flow, held, wanted)?;
                        self.path.pop_back();
                    }
                }
            }
        }
        self.fill(collection, gap);
        Ok(!collection.entries.is_empty())
    }

    fn change(&mut self, entry: &Entry, is_in_flow: bool, held: &Value, wanted: &Value) -> Result<(), Obstacle> {
        if let Some(node) = &entry.value {
            let written = &self.text[node.span.clone()];
            match node.shape {
                Shape::Alias => {
                    let why = format!("{written} stands for a shared anchor; write its value out here");
                    return Err(Obstacle::new(&self.path, why));
                }
                Shape::Scalar if written.contains("{{") || written.contains("${") => {
                    return Err(Obstacle::new(&self.path, format!("{written} is a template; change what fills it in")));
                }
                Shape::Scalar if !wanted.is_object() && !wanted.is_array() => {
                    self.splices.push((node.span.clone(), self.style.scalar_like(wanted, written)));
                    return Ok(());
                }
                _ if self.within(node, held, wanted)? => return Ok(()),
                _ => {}
            }
        }
        self.replace_value(entry, is_in_flow, wanted);
        Ok(())
    }

    fn replace_value(&mut self, entry: &Entry, is_in_flow: bool, wanted: &Value) {
        let Range { start, end } = entry.span;
        let margin = lines::margin(self.text, start);
        let line = Line::at(self.text, start);
        let mut put = |range, text: String| self.splices.push((range, indented(&text, &margin)));
        match (entry.after_colon, self.style.below_key(wanted)) {
            (Some(after_colon), Some(below)) if !is_in_flow => {
                // A comment on the key's line stays there.
                let line_end = lines::end(self.text, end);
                put(after_colon..end, String::new());
                put(line_end..line_end, below);
            }
            (Some(after_colon), _) => put(after_colon..end, format!(" {}", self.style.flow(wanted, line))),
            (None, _) if is_in_flow => put(start..end, self.style.flow_entry(entry.key.as_deref(), wanted, line)),
            (None, _) => put(start..end, self.style.block_entry(entry.key.as_deref(), wanted)),
        }
    }

    fn fill(&mut self, collection: &Collection, gap: Gap) {
        if gap.removed.is_empty() && gap.inserted.is_empty() {
            return;
        }
        let Some(model) = gap.previous.or(gap.removed.first().copied()).or(gap.next) else { return };
        let margin = lines::margin(self.text, model.span.start);
        let line = Line::at(self.text, model.span.start);
        let write = |&(key, value): &(Option<&str>, &Value)| {
            if collection.is_flow {
                indented(&self.style.flow_entry(key, value, line), &margin)
            } else {
                indented(&self.style.block_entry(key, value), &margin)
            }
        };
        let inserted: Vec<_> = gap.inserted.iter().map(write).collect();
        match (collection.is_flow, line) {
            (false, _) => self.fill_block(&gap, &inserted, &format!("\n{margin}")),
            (true, Line::Own) => self.fill_flow(&gap, &inserted, &format!(",\n{margin}")),
            (true, Line::Shared) => self.fill_flow(&gap, &inserted, ", "),
        }
    }

    fn fill_block(&mut self, gap: &Gap, inserted: &[String], separator: &str) {
        let text = self.text;
        let end_of = |entry: &Entry| lines::end(text, entry.span.end);
        let mut removed = gap.removed.iter();
        if let Some(previous) = gap.previous {
            self.splices.push((end_of(previous)..end_of(previous), each_after(separator, inserted)));
        } else if let Some(first) = gap.removed.first()
            && !inserted.is_empty()
        {
            self.splices.push((first.span.start..end_of(first), inserted.join(separator)));
            removed.next();
        } else if let (Some(first), Some(last)) = (gap.removed.first(), gap.removed.last()) {
            // The first field may share its line with a dash, so what follows moves up to it.
            let following = text.len() - text[end_of(last)..].trim_ascii_start().len();
            return self.splices.push((first.span.start..following, String::new()));
        } else if let Some(next) = gap.next {
            self.splices.push((next.span.start..next.span.start, each_before(separator, inserted)));
        }
        self.splices
            .extend(removed.map(|entry| (lines::end_above(text, entry.span.start)..end_of(entry), String::new())));
    }

    fn fill_flow(&mut self, gap: &Gap, inserted: &[String], separator: &str) {
        let removed = gap.removed.first().zip(gap.removed.last()).map(|(first, last)| first.span.start..last.span.end);
        let splice = match (gap.previous, removed, gap.next) {
            (_, removed, Some(next)) => {
                let start = removed.map_or(next.span.start, |removed| removed.start);
                (start..next.span.start, each_before(separator, inserted))
            }
            (Some(previous), Some(removed), None) => (previous.span.end..removed.end, each_after(separator, inserted)),
            (Some(previous), None, None) => {
                // A comment stays on the line of the entry that it is about.
                let end = previous.span.end;
                let line_end = lines::end(self.text, end);
                let rest = &self.text[end..line_end];
                let has_comment = rest.strip_prefix(',').unwrap_or(rest).trim_start().starts_with('#');
                let appended = each_after(separator, inserted);
                if !(has_comment && separator.contains('\n')) {
                    return self.splices.push((end..end, appended));
                }
                if !rest.starts_with(',') {
                    self.splices.push((end..end, ",".into()));
                }
                (line_end..line_end, appended.replacen(',', "", 1))
            }
            (None, Some(removed), None) => (removed, inserted.join(separator)),
            (None, None, None) => return,
        };
        self.splices.push(splice);
    }
}

fn each_after(separator: &str, entries: &[String]) -> String {
    entries.iter().flat_map(|entry| [separator, entry]).collect()
}

fn each_before(separator: &str, entries: &[String]) -> String {
    entries.iter().flat_map(|entry| [entry, separator]).collect()
}
