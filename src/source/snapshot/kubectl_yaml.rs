//! Reads the list of a kubectl dump on every core. Each of its items starts a line with a dash, and stands alone.

use std::io::{Cursor, Read};
use std::thread;

use anyhow::Result;
use foldhash::HashMap;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::items::{Item, Items, item_of};
use super::window::Window;
use crate::source::yaml;

const OPENING: &[u8] = b"apiVersion: v1\nitems:\n";
/// Several times what an API server stores for one object.
const LARGEST_ITEM: usize = 8 << 20;

/// Where the last item that starts in this text does so.
fn last_item(text: &[u8]) -> usize {
    text.windows(3).rposition(|it| it == b"\n- ").map_or(0, |newline| newline + 1)
}

/// Leaves out the last item, which may go on beyond the text.
fn whole_items_in_parts(mut text: &[u8], parts: usize) -> impl Iterator<Item = &[u8]> {
    (1..=parts).rev().filter_map(move |left| text.split_off(..last_item(&text[..text.len() / left])))
}

/// Returns the rest of the file, with its lines where they were: the last item, or all from the first part that
/// kubectl would not have written.
pub fn read_list<R: Read>(mut window: Window<R>, items: &mut Items) -> Result<impl Read + use<R>> {
    let mut passed = Vec::new();
    if window.unread().strip_prefix(OPENING).is_some_and(|list| list.starts_with(b"- ")) {
        passed.extend(window.advance(OPENING.len()));
        read_items(&mut window, items)?;
    }
    let blank_lines = std::io::repeat(b'\n').take(if passed.is_empty() { 0 } else { window.line() as u64 - 3 });
    Ok(Cursor::new(passed).chain(blank_lines).chain(window.into_rest()))
}

fn read_items(window: &mut Window<impl Read>, items: &mut Items) -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    loop {
        let parsed: Vec<_> = thread::scope(|scope| {
            let parts = whole_items_in_parts(window.unread(), cores).filter(|part| !part.is_empty());
            let parsers: Vec<_> = parts.map(|part| scope.spawn(|| Some((part.len(), items_in(part)?)))).collect();
            parsers.into_iter().map(|parser| parser.join().ok().flatten()).collect()
        });
        for part in parsed {
            let Some((length, part)) = part else { return Ok(()) };
            part.into_iter().try_for_each(|item| items.add(item))?;
            window.advance(length);
        }
        if window.unread().len() > LARGEST_ITEM || !window.slide()? {
            return Ok(());
        }
    }
}

fn items_in(part: &[u8]) -> Option<Vec<Item>> {
    let mut values = Values { events: Parser::new_from_str(str::from_utf8(part).ok()?), resolved: HashMap::default() };
    let opening = [values.event()?, values.event()?, values.event()?];
    matches!(opening, [_, _, Event::SequenceStart(_, 0, None)]).then_some(())?;
    let items = values.sequence(1, |object| item_of(&object).ok())?;
    matches!([values.event()?, values.event()?], [Event::DocumentEnd, Event::StreamEnd]).then_some(items)
}

/// Its methods give `None` for anchors, tags, merges, null keys and errors.
struct Values<'a> {
    events: Parser<'a, StrInput<'a>>,
    resolved: HashMap<String, Value>,
}

/// Booleans and nulls are short. Of what starts like a number, most is an address or a UID.
fn may_be_no_string(plain: &str) -> bool {
    let count = |mark| plain.matches(mark).count();
    plain.len() <= 5
        || (plain.starts_with(|it: char| it.is_ascii_digit() || "+-.".contains(it)) && count('.') < 2 && count('-') < 3)
}

impl<'a> Values<'a> {
    fn event(&mut self) -> Option<Event<'a>> {
        Some(self.events.next()?.ok()?.0)
    }

    fn value(&mut self, first: Event, depth: usize) -> Option<Value> {
        match first {
            _ if depth >= yaml::MOST_DEPTH => None,
            Event::Scalar(text, ScalarStyle::Plain, 0, None) if may_be_no_string(&text) && !text.contains('\n') => {
                self.resolve(&text)
            }
            Event::Scalar(text, _, 0, None) => Some(text.into()),
            Event::SequenceStart(_, 0, None) => self.sequence(depth + 1, Some).map(Value::Array),
            Event::MappingStart(_, 0, None) => self.mapping(depth + 1).map(Value::Object),
            _ => None,
        }
    }

    /// As the general reader does.
    fn resolve(&mut self, plain: &str) -> Option<Value> {
        if !self.resolved.contains_key(plain) {
            let [value] = serde_saphyr::from_str_with_options(&format!("- {plain}"), yaml::options()).ok()?;
            self.resolved.insert(plain.into(), value);
        }
        self.resolved.get(plain).cloned()
    }

    fn sequence<T>(&mut self, depth: usize, convert: impl Fn(Value) -> Option<T>) -> Option<Vec<T>> {
        let mut elements = Vec::new();
        loop {
            match self.event()? {
                Event::SequenceEnd => return Some(elements),
                first => elements.push(convert(self.value(first, depth)?)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Option<Map<String, Value>> {
        let mut fields = Map::new();
        loop {
            match self.event()? {
                Event::MappingEnd => return Some(fields),
                Event::Scalar(key, _, 0, None) if !matches!(&*key, "<<" | "~" | "null" | "Null" | "NULL") => {
                    let first = self.event()?;
                    fields.insert(key.into(), self.value(first, depth)?);
                }
                _ => return None,
            }
        }
    }
}
