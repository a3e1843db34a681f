//! Reads the list of a kubectl dump on every core. Each of its items starts a line with a dash, and stands alone.

use std::io::{Cursor, Read};
use std::thread;

use anyhow::Result;
use serde_saphyr::granit_parser::Event;

use super::items::{Item, Items, item_of};
use super::window::Window;
use crate::files::yaml::{AliasRoom, Reader};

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

/// `None` for an error, and for an anchor, which another part may refer to.
fn items_in(part: &[u8]) -> Option<Vec<Item>> {
    let mut alias_room = AliasRoom::default();
    let mut reader = Reader::of_text(str::from_utf8(part).ok()?, &mut alias_room);
    let Ok(Some(Event::SequenceStart(..))) = reader.next_document() else { return None };
    let mut items = Vec::new();
    while let Some(first) = reader.next_entry().ok()? {
        items.push(item_of(&reader.value(first).ok()?).ok()?);
        if reader.has_met_an_anchor() {
            return None;
        }
    }
    matches!(reader.next_document(), Ok(None)).then_some(items)
}
