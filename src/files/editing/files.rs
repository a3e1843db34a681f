//! Prints edited files, or puts them in the place of the originals.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use tempfile::NamedTempFile;

use super::sections;
use crate::files::manifests::{self, Document, Source};
use crate::files::yaml::AliasAllowance;

pub struct EditedFile {
    pub source: Arc<Source>,
    /// Without a byte-order mark.
    pub text: String,
    pub is_changed: bool,
}

impl EditedFile {
    /// As they will be read once it is written.
    pub fn documents(&self) -> Result<Vec<Document>> {
        let source = Source { bytes: self.bytes(), ..Source::clone(&self.source) };
        manifests::parse(source, &mut AliasAllowance::default(), &mut Vec::new())
    }

    /// In the encoding of the original.
    fn bytes(&self) -> Vec<u8> {
        let (encoding, mark_length) = Encoding::for_bom(&self.source.bytes).unwrap_or((UTF_8, 0));
        let mut bytes = self.source.bytes[..mark_length].to_vec();
        if encoding == UTF_16LE {
            bytes.extend(self.text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if encoding == UTF_16BE {
            bytes.extend(self.text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend(self.text.bytes());
        }
        bytes
    }
}

/// One YAML stream. A single file comes out byte for byte, but for the edits, and with UTF-16 as UTF-8.
pub fn print(files: &[EditedFile], out: &mut dyn Write) -> Result<()> {
    if let [file] = files {
        let mark = if file.source.bytes.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        return Ok(write!(out, "{mark}{}", file.text)?);
    }
    for EditedFile { text, .. } in files {
        write!(out, "{}{text}{}", sections::opening(text), if text.ends_with('\n') { "" } else { "\n" })?;
    }
    Ok(())
}

/// Replaces the files that changed. None is replaced until all have been written out beside their originals.
pub fn write_in_place(files: &[EditedFile]) -> Result<()> {
    let cannot_write = |file: &EditedFile| format!("cannot write {}", file.source.name);
    let mut staged = Vec::new();
    for file in files.iter().filter(|file| file.is_changed) {
        let path =
            file.source.path.as_ref().context("standard input cannot be edited in place; name a file with -f")?;
        staged.push((file, stage(file, path).with_context(|| cannot_write(file))?));
    }
    for (file, (copy, target)) in staged {
        copy.persist(target).map_err(|failure| failure.error).with_context(|| cannot_write(file))?;
    }
    Ok(())
}

/// The new content in a temporary file, and the path behind any symbolic links that it is to take.
fn stage(file: &EditedFile, path: &Path) -> Result<(NamedTempFile, PathBuf)> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(!metadata.permissions().readonly(), "it is read-only");
    ensure!(metadata.nlink() == 1, "it has a hard link, which would keep the old text");
    ensure!(std::fs::read(path)? == file.source.bytes, "it has changed since it was read");
    let target = path.canonicalize()?;
    let mut copy = NamedTempFile::new_in(target.parent().context("it is in no folder")?)?;
    copy.write_all(&file.bytes())?;
    let made = copy.as_file().metadata()?;
    if (made.uid(), made.gid()) != (metadata.uid(), metadata.gid()) {
        fchown(&copy, Some(metadata.uid()), Some(metadata.gid())).context("it would change its owner or its group")?;
    }
    copy.as_file().set_permissions(metadata.permissions())?;
    copy.as_file().sync_all()?;
    Ok((copy, target))
}
