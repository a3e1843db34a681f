//! Reads YAML, and so JSON too, into the values that kubectl would send.

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashMap;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self as granit, ErrorKind, Event, Parser, ScalarStyle, ScanError, Span};

use super::located::{Lines, Located};
use super::scalars;

/// kubectl prints a list's `kind` after its items, and YAML that stops early is still YAML.
pub const CUT_SHORT: &str = "it has `items` and no `kind: List`, so it was probably cut short; save it again";

const MOST_DEPTH: usize = 100;

#[derive(Debug)]
pub struct Error {
    pub line: u64,
    pub why: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at line {}", self.why, self.line)
    }
}

impl std::error::Error for Error {}

/// How many more bytes of memory the anchors and aliases of one input may take. What is written out adds to it.
pub struct AliasAllowance(usize);

impl Default for AliasAllowance {
    fn default() -> Self {
        Self(32 << 20)
    }
}

/// About what the value takes in memory, and how deep it is.
fn measure(value: &Value) -> (usize, usize) {
    let add = |(bytes, depth): (usize, usize), (more, below): (usize, usize)| (bytes + more, depth.max(below + 1));
    match value {
        Value::Array(items) => items.iter().map(measure).fold((64, 1), add),
        // A map's first entry allocates room for eleven.
        Value::Object(fields) => {
            fields.values().map(measure).fold((640 + fields.keys().map(String::len).sum::<usize>(), 1), add)
        }
        _ => (64 + value.as_str().map_or(0, str::len), 0),
    }
}

/// As UTF-8 without a byte-order mark, from UTF-8 or from UTF-16 with such a mark.
pub fn decoded(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().bom_override(true).build(input)
}

type Events<'a> = Box<dyn Iterator<Item = Result<(Event<'a>, Span), ScanError>> + 'a>;

pub struct Reader<'a> {
    events: Events<'a>,
    anchors: HashMap<usize, Value>,
    alias_allowance: &'a mut AliasAllowance,
    keeps_lines: bool,
    /// Of the latest event.
    line: u64,
}

impl<'a> Reader<'a> {
    /// It holds one line at a time.
    pub fn of_utf8(input: impl Read + 'a, alias_allowance: &'a mut AliasAllowance) -> Self {
        let mut input = BufReader::new(input);
        let (mut line, mut offset) = (String::new(), 0);
        let characters = std::iter::from_fn(move || {
            if offset == line.len() {
                (line, offset) = (String::new(), 0);
                if let Err(error) = input.read_line(&mut line) {
                    return Some(Err(ErrorKind::InputIo { error: error.into() }));
                }
            }
            line[offset..].chars().next().inspect(|next| offset += next.len_utf8()).map(Ok)
        });
        let parser = Parser::new_from_fallible_iter_with_options(characters, granit::options! { emit_comments: false });
        Self::of_events(Box::new(parser.map(|event| event as Result<(Event<'a>, _), _>)), alias_allowance)
    }

    pub fn of_text(text: &'a str, alias_allowance: &'a mut AliasAllowance) -> Self {
        let parser = Parser::new_from_str_with_options(text, granit::options! { emit_comments: false });
        Self::of_events(Box::new(parser), alias_allowance)
    }

    fn of_events(events: Events<'a>, alias_allowance: &'a mut AliasAllowance) -> Self {
        Self { events, anchors: HashMap::default(), alias_allowance, keeps_lines: false, line: 1 }
    }

    /// Every document that is not empty, with the line of each field.
    pub fn documents(mut self) -> Result<Vec<Located>, Error> {
        self.keeps_lines = true;
        let mut documents = Vec::new();
        while let Some(first) = self.next_document()? {
            documents.push(self.node(first, 0)?);
        }
        documents.retain(|document| !document.value.is_null());
        Ok(documents)
    }

    /// The first event of the next document's content.
    pub fn next_document(&mut self) -> Result<Option<Event<'a>>, Error> {
        loop {
            match self.event()? {
                Event::StreamEnd => return Ok(None),
                Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => self.anchors.clear(),
                first => return Ok(Some(first)),
            }
        }
    }

    /// The first event of the next item or key. `None` at the end of its collection.
    pub fn next_entry(&mut self) -> Result<Option<Event<'a>>, Error> {
        Ok(Some(self.event()?).filter(|event| !matches!(event, Event::SequenceEnd | Event::MappingEnd)))
    }

    pub fn event(&mut self) -> Result<Event<'a>, Error> {
        let next = self.events.next().ok_or_else(|| self.error("it ends too early"))?;
        let (event, span) = next.map_err(|error| Error { line: error.marker().line() as u64, why: error.info() })?;
        self.line = span.start.line() as u64;
        self.alias_allowance.0 += 64 + event.scalar().map_or(0, |(text, _)| text.len());
        Ok(event)
    }

    pub fn error(&self, why: impl Into<String>) -> Error {
        Error { line: self.line, why: why.into() }
    }

    /// The value that starts with this event.
    pub fn value(&mut self, first: Event) -> Result<Value, Error> {
        Ok(self.node(first, 0)?.value)
    }

    /// The key that starts with this event. A number or a boolean turns into text, as `y` into `true`.
    pub fn key(&mut self, first: Event) -> Result<String, Error> {
        if matches!(first, Event::MappingStart(..) | Event::SequenceStart(..)) {
            return Err(self.error("a key must be text"));
        }
        match self.value(first)? {
            Value::String(key) => Ok(key),
            key @ (Value::Bool(_) | Value::Number(_)) => Ok(key.to_string()),
            _ => Err(self.error("a key must be text")),
        }
    }

    fn node(&mut self, first: Event, depth: usize) -> Result<Located, Error> {
        let anchor = first.anchor_id();
        let mut node = Located { value: Value::Null, lines: Lines::at(self.line) };
        node.value = match first {
            _ if depth >= MOST_DEPTH => return Err(self.too_deep()),
            Event::Scalar(text, style, _, tag) => {
                scalars::value(&text, style, tag.as_deref()).map_err(|why| self.error(why))?
            }
            Event::SequenceStart(..) => self.items(&mut node.lines, depth)?.into(),
            Event::MappingStart(..) => self.fields(&mut node.lines, depth)?.into(),
            Event::Alias(id) => {
                let anchored =
                    self.anchors.get(&id).ok_or_else(|| self.error("this alias is inside its own anchor"))?;
                self.charge_alias(measure(anchored), depth)?;
                self.anchors[&id].clone()
            }
            _ => return Err(self.error("a value is missing")),
        };
        if let Some(id) = anchor {
            self.charge_alias(measure(&node.value), depth)?;
            self.anchors.insert(id, node.value.clone());
        }
        Ok(node)
    }

    fn too_deep(&self) -> Error {
        self.error(format!("it is too large or too complex: it is over {MOST_DEPTH} levels deep"))
    }

    fn charge_alias(&mut self, (bytes, levels): (usize, usize), depth: usize) -> Result<(), Error> {
        if depth + levels > MOST_DEPTH {
            return Err(self.too_deep());
        }
        let why = "the input is too large or too complex: its aliases add over 32 MiB; write their values out";
        self.alias_allowance.0 = self.alias_allowance.0.checked_sub(bytes).ok_or_else(|| self.error(why))?;
        Ok(())
    }

    fn items(&mut self, lines: &mut Lines, depth: usize) -> Result<Vec<Value>, Error> {
        let mut items = Vec::new();
        while let Some(first) = self.next_entry()? {
            let (line, item) = (self.line, self.node(first, depth + 1)?);
            if self.keeps_lines {
                lines.add(items.len().to_string(), line, item.lines);
            }
            items.push(item.value);
        }
        Ok(items)
    }

    /// Of two with the same key the later wins, even one that a merge brings.
    fn fields(&mut self, lines: &mut Lines, depth: usize) -> Result<Map<String, Value>, Error> {
        let mut fields = Map::new();
        while let Some(first) = self.next_entry()? {
            let is_a_merge = first.scalar() == Some(("<<", ScalarStyle::Plain));
            let (line, key, first) = (self.line, self.key(first)?, self.event()?);
            let field = self.node(first, depth + 1)?;
            if is_a_merge {
                fields.extend(merged(field.value).ok_or_else(|| self.error("only maps can be merged with <<"))?);
                continue;
            }
            if self.keeps_lines {
                lines.add(key.clone(), line, field.lines);
            }
            fields.insert(key, field.value);
        }
        Ok(fields)
    }
}

/// Of a list of maps the earlier wins.
fn merged(value: Value) -> Option<Map<String, Value>> {
    let maps = if let Value::Array(maps) = value { maps } else { vec![value] };
    let mut fields = Map::new();
    for map in maps.into_iter().rev() {
        let Value::Object(map) = map else { return None };
        fields.extend(map);
    }
    Some(fields)
}

/// Where each comment stands in the text, from its `#` on.
pub fn comments(text: &str) -> Vec<Range<usize>> {
    let parser = Parser::new_from_str_with_options(text, granit::options! { max_buffered_comment_events: usize::MAX });
    let comments = parser.map_while(Result::ok).filter(|(event, _)| matches!(event, Event::Comment(..)));
    comments.filter_map(|(_, span)| span.byte_range()).collect()
}

/// To the API server a null field is an absent one.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
