//! Cuts a response into objects as it arrives. A page of 500 objects may hold hundreds of megabytes.

use futures::{AsyncBufRead, AsyncBufReadExt};

pub async fn each_chunk(body: impl AsyncBufRead, mut visit: impl FnMut(&[u8]) -> kube::Result<()>) -> kube::Result<()> {
    let mut body = std::pin::pin!(body);
    loop {
        let chunk = body.fill_buf().await.map_err(kube::Error::ReadEvents)?;
        let length = chunk.len();
        if length == 0 {
            return Ok(());
        }
        visit(chunk)?;
        body.consume_unpin(length);
    }
}

/// A watch sends one event a line.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    pub fn feed<E>(&mut self, mut chunk: &[u8], mut visit: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        while std::io::BufRead::read_until(&mut chunk, b'\n', &mut self.0).is_ok_and(|read| read > 0) {
            if self.0.ends_with(b"\n") {
                visit(&std::mem::take(&mut self.0))?;
            }
        }
        Ok(())
    }
}

/// Takes the items out of a list, whose only array at the top level is `items`.
#[derive(Default)]
pub struct Items {
    /// The list without its items.
    pub envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl Items {
    const ARRAY_DEPTH: usize = 2;

    pub fn feed<E>(&mut self, chunk: &[u8], mut visit: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        for &byte in chunk {
            let depth_before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if !self.in_items || self.depth < Self::ARRAY_DEPTH {
                self.envelope.push(byte);
                self.in_items = byte == b'[' && depth_before < self.depth && self.depth == Self::ARRAY_DEPTH;
            } else if self.depth.max(depth_before) > Self::ARRAY_DEPTH {
                self.item.push(byte);
                if self.depth == Self::ARRAY_DEPTH {
                    visit(&self.item)?;
                    self.item.clear();
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep_in(found: &mut Vec<String>) -> impl FnMut(&[u8]) -> Result<(), std::string::FromUtf8Error> {
        |bytes| String::from_utf8(bytes.into()).map(|text| found.push(text))
    }

    #[test]
    fn items_come_whole_wherever_the_chunks_end() {
        let expected = [r#"{"a":"}]\"\\","b":[{},[]]}"#, "{}"];
        let list = format!(r#"{{"kind":"[","items":[{}],"metadata":{{"continue":"["}}}}"#, expected.join(", "));
        for size in 1..=list.len() {
            let mut items = Items::default();
            let mut found = Vec::new();
            list.as_bytes().chunks(size).for_each(|chunk| items.feed(chunk, keep_in(&mut found)).unwrap());
            assert_eq!(found, expected);
            assert_eq!(items.envelope, br#"{"kind":"[","items":[],"metadata":{"continue":"["}}"#);
        }
    }

    #[test]
    fn lines_come_whole_wherever_the_chunks_end() {
        for size in 1..12 {
            let mut lines = Lines::default();
            let mut found = Vec::new();
            b"one\ntwo\nthr".chunks(size).for_each(|chunk| lines.feed(chunk, keep_in(&mut found)).unwrap());
            assert_eq!(found, ["one\n", "two\n"]);
        }
    }
}
