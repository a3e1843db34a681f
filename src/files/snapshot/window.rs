//! The part of a file that is being parsed. It holds a mebibyte, or one object that is larger.

use std::io::{Cursor, Read, Result};

const SIZE: usize = 1 << 20;

pub struct Window<R> {
    file: R,
    bytes: Vec<u8>,
    position: usize,
    lines_before: usize,
}

fn lines_in(bytes: &[u8]) -> usize {
    // Sums that fit a byte are done many at a time.
    bytes.chunks(128).map(|chunk| usize::from(chunk.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>())).sum()
}

impl<R: Read> Window<R> {
    pub fn on(file: R) -> Result<Self> {
        let mut window = Self { file, bytes: Vec::new(), position: 0, lines_before: 0 };
        window.slide().map(|_| window)
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.position..]
    }

    pub fn advance(&mut self, length: usize) -> &[u8] {
        self.position += length;
        &self.bytes[self.position - length..self.position]
    }

    /// `false` at the end of the file.
    pub fn slide(&mut self) -> Result<bool> {
        self.lines_before += lines_in(&self.bytes[..self.position]);
        self.bytes.drain(..std::mem::take(&mut self.position));
        let wanted = SIZE.max(self.bytes.len());
        self.bytes.reserve(wanted);
        Ok(self.file.by_ref().take(wanted as u64).read_to_end(&mut self.bytes)? > 0)
    }

    pub fn line(&self) -> usize {
        1 + self.lines_before + lines_in(&self.bytes[..self.position])
    }

    /// All that has not been parsed.
    pub fn into_rest(self) -> impl Read {
        Cursor::new(self.unread().to_vec()).chain(self.file)
    }
}
