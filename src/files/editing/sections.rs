//! Cuts a YAML stream at its document markers, so that each document is edited by itself.

use std::ops::Range;

use super::lines;

pub struct Section<'a> {
    /// Counted from 1.
    pub lines: Range<u64>,
    pub text: &'a str,
}

/// Together they are the whole text. YAML allows a marker at the left edge nowhere else, not even in a string.
pub fn split(text: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let (mut start, mut first_line, mut offset, mut has_ended) = (0, 1, 0, false);
    for (number, line) in (1..).zip(lines::split(text)) {
        if offset > 0 && (has_ended || is_marker(line, "---")) {
            sections.push(Section { lines: first_line..number, text: &text[start..offset] });
            (start, first_line) = (offset, number);
        }
        has_ended = is_marker(line, "...");
        offset += line.len();
    }
    sections.push(Section { lines: first_line..u64::MAX, text: &text[start..] });
    sections
}

/// What has to stand before a file's text, for it to start a document of its own in a longer stream.
pub fn opening(text: &str) -> &'static str {
    match lines::split(text).find(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')) {
        Some(line) if line.starts_with('%') => "...\n",
        Some(line) if is_marker(line, "---") => "",
        _ => "---\n",
    }
}

fn is_marker(line: &str, marker: &str) -> bool {
    line.strip_prefix(marker).is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n']))
}
