//! Changes manifests in their own text, so that comments, key order, quoting and other documents stay as they are.

mod alignment;
mod field_order;
mod files;
mod layout;
mod lines;
pub mod sections;
mod splicing;
mod style;
mod verified;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

pub use files::{EditedFile, print, write_in_place};
pub use style::Style;

use sections::Section;

use super::manifests::{Document, Source};
use super::yaml;

pub struct Change<'a> {
    pub document: &'a Document,
    /// What the document's `value` should become.
    pub wanted: Value,
}

/// One for each file of `documents`, changed or not. Fails if a change cannot be made in place.
pub fn edit_files(documents: &[Document], changes: &[Change]) -> Result<Vec<EditedFile>> {
    edit_each_file(documents, changes, &mut Err)
}

/// As [`edit_files`], but a document that cannot be edited in place is written anew, and `notes` says so.
pub fn edit_or_rewrite_files(
    documents: &[Document],
    changes: &[Change],
    notes: &mut Vec<String>,
) -> Result<Vec<EditedFile>> {
    edit_each_file(documents, changes, &mut |refusal| {
        notes.push(format!("{refusal}. The document is printed without its formatting, and with its comments on top"));
        Ok(())
    })
}

/// Given why a document cannot be edited, it fails unless the document is to be written anew.
type Fallback<'a> = &'a mut dyn FnMut(anyhow::Error) -> Result<()>;

fn edit_each_file(documents: &[Document], changes: &[Change], fallback: Fallback) -> Result<Vec<EditedFile>> {
    let by_file = documents.chunk_by(|one, other| Arc::ptr_eq(&one.source, &other.source));
    by_file.map(|documents| edit_file(&documents[0].source, changes, fallback)).collect()
}

fn edit_file(source: &Arc<Source>, changes: &[Change], fallback: Fallback) -> Result<EditedFile> {
    let is_due =
        |change: &&Change| Arc::ptr_eq(&change.document.source, source) && change.wanted != change.document.value;
    let changes: Vec<_> = changes.iter().filter(is_due).collect();
    let (original, _, is_malformed) = encoding_rs::UTF_8.decode(&source.bytes);
    ensure!(!is_malformed || changes.is_empty(), "{}: cannot edit it, since it is not valid Unicode", source.name);
    let mut text = String::new();
    for section in sections::split(&original) {
        let is_here = |change: &&Change| section.lines.contains(&change.document.lines.of(""));
        match &changes.iter().copied().filter(is_here).collect::<Vec<_>>()[..] {
            [] => text += section.text,
            changes => text += &edit_section(&source.name, &section, changes, fallback)?,
        }
    }
    Ok(EditedFile { source: source.clone(), is_changed: text != original, text })
}

/// A section has several changes if it is a List.
fn edit_section(file: &str, section: &Section, changes: &[&Change], fallback: Fallback) -> Result<String> {
    let unreadable = || format!("{file}:{}: cannot edit in place: {}", section.lines.start, splicing::UNKNOWN_LAYOUT);
    let held = verified::read(section.text).with_context(unreadable)?;
    let mut wanted = held.value.clone();
    for change in changes {
        *wanted.pointer_mut(&change.document.within).with_context(unreadable)? = change.wanted.clone();
    }
    yaml::drop_nulls(&mut wanted);
    verified::edit(section.text, &held.value, &wanted).or_else(|obstacle| {
        let line = section.lines.start + held.lines.of(&obstacle.at) - 1;
        fallback(anyhow!("{file}:{line}: cannot edit in place: {}", obstacle.why))?;
        let comments = yaml::comments(section.text).into_iter().flat_map(|comment| [&section.text[comment], "\n"]);
        Ok(format!("---\n{}{}\n", comments.collect::<String>(), Style::document(&wanted)))
    })
}
