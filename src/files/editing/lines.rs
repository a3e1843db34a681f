//! The line around an offset in a text.

pub fn start(text: &str, offset: usize) -> usize {
    text[..offset].rfind(['\r', '\n']).map_or(0, |newline| newline + 1)
}

/// Before the line break.
pub fn end(text: &str, offset: usize) -> usize {
    text[offset..].find(['\r', '\n']).map_or(text.len(), |length| offset + length)
}

/// Before the line break of the line above.
pub fn end_above(text: &str, offset: usize) -> usize {
    let above = &text[..start(text, offset).saturating_sub(1)];
    above.strip_suffix('\r').unwrap_or(above).len()
}

pub fn is_first_on_line(text: &str, offset: usize) -> bool {
    text[..offset].trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|before| matches!(before, '\r' | '\n'))
}

/// What puts the next line's text below the offset.
pub fn margin(text: &str, offset: usize) -> String {
    text[start(text, offset)..offset].chars().map(|before| if before == '\t' { '\t' } else { ' ' }).collect()
}

pub fn line_break(text: &str) -> &'static str {
    ["\r\n", "\r"].into_iter().find(|ending| text[end(text, 0)..].starts_with(ending)).unwrap_or("\n")
}

/// Each with its line break, of any kind that YAML knows.
pub fn split(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let line;
        (line, text) = text.split_at(text.len().min(end(text, 0) + line_break(text).len()));
        Some(line).filter(|line| !line.is_empty())
    })
}
