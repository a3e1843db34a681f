//! Reads manifests from files, folders and standard input.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::located::{Lines, Located};
use super::proofread::{Slip, proofread};
use super::yaml;

const LARGEST_FILE: u64 = 64 << 20;

pub struct Document {
    pub file: Arc<str>,
    /// As it was written.
    pub written: Value,
    /// Without its null fields.
    pub value: Value,
    pub lines: Lines,
}

impl Document {
    /// "file:line", for the field at a JSON pointer.
    pub fn place(&self, pointer: &str) -> String {
        format!("{}:{}", self.file, self.lines.of(pointer))
    }
}

/// `-` is standard input. `notes` gets what is odd but not wrong.
pub fn read(paths: &[PathBuf], notes: &mut Vec<String>) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            documents.extend(parse("<stdin>".into(), std::io::stdin(), true, notes)?);
            continue;
        }
        for file in files_at(path).with_context(|| format!("cannot read {}", path.display()))? {
            let opened = std::fs::File::open(&file).with_context(|| format!("cannot open {}", file.display()))?;
            documents.extend(parse(file.to_string_lossy().into(), opened, file == *path, notes)?);
        }
    }
    Ok(documents)
}

/// The file itself, or the YAML and JSON files below a folder, hidden ones aside.
fn files_at(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in std::fs::read_dir(path)? {
        let entry = entry?;
        let is_manifest = entry
            .path()
            .extension()
            .is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)));
        if !entry.file_name().to_string_lossy().starts_with('.')
            && (entry.file_type()?.is_dir() || (is_manifest && entry.path().is_file()))
        {
            files.extend(files_at(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

/// A file that was found in a folder, rather than named, may be something else, such as a chart's values.
fn parse(file: Arc<str>, input: impl Read, is_named: bool, notes: &mut Vec<String>) -> Result<Vec<Document>> {
    let mut bytes = Vec::new();
    input.take(LARGEST_FILE + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {file}"))?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "{file} is larger than {} MiB", LARGEST_FILE >> 20);
    let fail = |line: u64, why: &dyn std::fmt::Display| match template_line(&bytes, line) {
        Some(line) => anyhow!(
            "{file}:{line}: this is an unrendered Helm template; try `helm template ... | elbowroom check -f -`"
        ),
        None => anyhow!("{file}:{line}: {why}"),
    };
    let parsed: Result<Vec<Located>, _> = serde_saphyr::read_with_options(&mut &bytes[..], yaml::options()).collect();
    let mut waiting =
        parsed.map_err(|error| fail(error.location().map_or(1, |it| it.line()), &yaml::describe(&error)))?;
    waiting.reverse();

    let mut documents = Vec::new();
    while let Some(located) = waiting.pop() {
        let kind = located.value["kind"].as_str();
        let is_cut_short = kind.is_none() && located.value["items"][0]["apiVersion"].is_string();
        ensure!(!is_cut_short, fail(located.lines.of("/items"), &yaml::CUT_SHORT));
        if kind.is_some_and(|kind| kind.ends_with("List")) && located.value.get("items").is_some() {
            waiting.extend(located.into_items().into_iter().rev());
        } else if kind.is_some() || is_named || located.value["spec"].get("template").is_some() {
            let mut value = located.value.clone();
            yaml::drop_nulls(&mut value);
            let document = Document { file: file.clone(), written: located.value, value, lines: located.lines };
            for Slip { at, what, is_fatal } in proofread(&document.value) {
                ensure!(!is_fatal, fail(document.lines.of(&at), &what));
                notes.push(format!("{}: {what}", document.place(&at)));
            }
            documents.push(document);
        }
    }
    Ok(documents)
}

/// The template action at or just before a line that failed. Elsewhere, braces may be a ConfigMap's own text.
fn template_line(bytes: &[u8], failed: u64) -> Option<u64> {
    let lines = (1..=failed).zip(bytes.split(|&byte| byte == b'\n')).skip(failed.saturating_sub(2) as usize);
    lines.filter(|(_, line)| line.windows(2).any(|pair| pair == b"{{")).map(|(number, _)| number).last()
}
