//! Reads a JSON snapshot through a window. serde_json parses each item where it lies, and its text is handed on as it is.

use std::io::Read;

use anyhow::{Result, bail, ensure};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Map};

use super::items::{Items, VERSION_FIELD, check_version};
use super::window::Window;
use crate::cluster::fields::meta::describe;

const CUT_SHORT: &str = "it ends too early, so it was probably cut short; save it again";

impl<R: Read> Window<R> {
    /// YAML can start with a brace too.
    pub fn starts_with_json(&self) -> bool {
        let mut documents = Deserializer::from_slice(self.unread()).into_iter::<IgnoredAny>();
        self.unread().trim_ascii_start().starts_with(b"{") && documents.all(|it| it.err().is_none_or(|it| it.is_eof()))
    }

    /// Takes the next byte that is not blank, if it is this one.
    fn takes(&mut self, mark: u8) -> Result<bool> {
        loop {
            self.advance(self.unread().len() - self.unread().trim_ascii_start().len());
            if !self.unread().is_empty() || !self.slide()? {
                let is_next = self.unread().first() == Some(&mark);
                self.advance(is_next.into());
                return Ok(is_next);
            }
        }
    }

    fn expect(&mut self, mark: u8) -> Result<()> {
        if !self.takes(mark)? {
            ensure!(!self.unread().is_empty(), CUT_SHORT);
            bail!("expected `{}` at line {}", char::from(mark), self.line());
        }
        Ok(())
    }

    /// The next value, with its text.
    fn value<T: DeserializeOwned>(&mut self) -> Result<(T, &[u8])> {
        loop {
            let mut values = Deserializer::from_slice(self.unread()).into_iter::<T>();
            let (value, length) = (values.next(), values.byte_offset());
            match value {
                // A number at the window's edge may go on.
                Some(Ok(value)) if length < self.unread().len() => return Ok((value, self.advance(length))),
                Some(Err(error)) if !error.is_eof() => {
                    bail!("{} at line {}", describe(&error), self.line() + error.line().saturating_sub(1))
                }
                _ => ensure!(self.slide()?, CUT_SHORT),
            }
        }
    }

    fn each_until(&mut self, end: u8, mut read_one: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.takes(end)? {
            return Ok(());
        }
        loop {
            read_one(self)?;
            if !self.takes(b',')? {
                return self.expect(end);
            }
        }
    }

    /// Stops at the end, or at anything but a JSON object.
    pub fn read_json(&mut self, items: &mut Items) -> Result<()> {
        while self.takes(b'{')? {
            let (mut fields, mut has_items) = (Map::new(), false);
            self.each_until(b'}', |window| {
                let key: String = window.value()?.0;
                window.expect(b':')?;
                has_items |= key == "items";
                match key.as_str() {
                    "items" if window.takes(b'[')? => window.each_until(b']', |window| {
                        let (head, json) = window.value()?;
                        items.add((head, str::from_utf8(json)?.into()))
                    }),
                    "items" => window.value::<()>().map(drop),
                    VERSION_FIELD => check_version(window.value()?.0),
                    _ => window.value().map(|(value, _)| _ = fields.insert(key, value)),
                }
            })?;
            items.end_document(&fields.into(), has_items)?;
        }
        Ok(())
    }
}
