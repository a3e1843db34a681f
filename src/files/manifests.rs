//! Reads manifests from files, folders and standard input.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::kustomize::{self, Kustomizations};
use super::located::{Lines, Located};
use super::proofread::{Mistake, proofread};
use super::templates::Templates;
use super::yaml::{self, AliasAllowance, Reader};

const LARGEST_FILE: u64 = 64 << 20;
const NOT_WHOLE: &str =
    "this is a kustomize patch, and was not judged; try `kubectl kustomize DIR | elbowroom check -f -`";

/// A file as it was read.
#[derive(Clone)]
pub struct Source {
    pub name: Arc<str>,
    /// `None` for standard input.
    pub path: Option<PathBuf>,
    /// A file that was found in a folder, rather than named, may be something else, such as a chart's values.
    pub is_named: bool,
    pub bytes: Vec<u8>,
}

impl Source {
    fn read(path: Option<&Path>, is_named: bool, input: impl Read) -> Result<Self> {
        let name: Arc<str> = path.map_or("<stdin>".into(), |path| path.to_string_lossy().into());
        let mut bytes = Vec::new();
        input.take(LARGEST_FILE + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() as u64 <= LARGEST_FILE, "{name} is larger than {} MiB", LARGEST_FILE >> 20);
        Ok(Self { name, path: path.map(Path::to_owned), is_named, bytes })
    }

    /// A rendered line is not the template's line, so it never follows the template's name as if it were.
    fn place(&self, line: u64, template: Option<&str>) -> String {
        match (template, &self.path) {
            (Some(template), None) => format!("{template} (rendered line {line})"),
            (Some(template), Some(_)) => format!("{}:{line} (from {template})", self.name),
            (None, _) => format!("{}:{line}", self.name),
        }
    }
}

pub struct Document {
    pub source: Arc<Source>,
    /// The path in Helm's `# Source:` comment.
    pub template: Option<Arc<str>>,
    /// For an item of a List, its JSON pointer there.
    pub within: String,
    /// Without its null fields.
    pub value: Value,
    pub lines: Lines,
}

impl Document {
    /// "file:line" or its Helm template, for the field at a JSON pointer.
    pub fn place(&self, pointer: &str) -> String {
        self.source.place(self.lines.of(pointer), self.template.as_deref())
    }

    /// The template, where there is no rendered file to point at.
    pub fn piped_template(&self) -> Option<&str> {
        if self.source.path.is_none() { self.template.as_deref() } else { None }
    }
}

/// `-` is standard input. `notes` gets what is odd but not wrong.
pub fn read(paths: &[PathBuf], notes: &mut Vec<String>) -> Result<(Vec<Document>, Kustomizations)> {
    let mut files = Vec::new();
    for path in paths {
        let found = files_at(path).with_context(|| format!("cannot read {}", path.display()))?;
        files.extend(found.into_iter().map(|file| (file == *path, file)));
    }
    let mut alias_allowance = AliasAllowance::default();
    let kustomizations = Kustomizations::around(files.iter().map(|(_, file)| file), &mut alias_allowance);
    let mut documents = Vec::new();
    for (is_named, file) in files {
        let source = if file == Path::new("-") {
            Source::read(None, is_named, std::io::stdin())?
        } else if kustomizations.has_the_patch(&file) {
            notes.push(format!("{}: {NOT_WHOLE}", file.display()));
            continue;
        } else {
            let opened = std::fs::File::open(&file).with_context(|| format!("cannot open {}", file.display()))?;
            Source::read(Some(&file), is_named, opened)?
        };
        documents.extend(parse(source, &mut alias_allowance, notes)?);
    }
    Ok((documents, kustomizations))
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
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
        if !entry.file_name().to_string_lossy().starts_with('.')
            && (entry.file_type()?.is_dir() || (is_manifest && entry.path().is_file()))
        {
            files.extend(files_at(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

pub fn parse(source: Source, alias_allowance: &mut AliasAllowance, notes: &mut Vec<String>) -> Result<Vec<Document>> {
    let source = Arc::new(source);
    let Source { name: file, bytes, .. } = &*source;
    let templates = Templates::of(bytes);
    let fail = |line: u64, why: &dyn std::fmt::Display| match (templates.at(line), template_line(bytes, line)) {
        (None, Some(line)) => anyhow!(
            "{file}:{line}: this is an unrendered Helm template; try `helm template ... | elbowroom check -f -`"
        ),
        (template, _) => anyhow!("{}: {why}", source.place(line, template.as_deref())),
    };
    let parsed = Reader::of_utf8(yaml::decoded(&bytes[..]), alias_allowance)
        .documents()
        .map_err(|error| fail(error.line, &error.why))?;
    let mut waiting: Vec<_> = parsed.into_iter().rev().map(|located| (String::new(), located)).collect();

    let mut documents = Vec::new();
    while let Some((within, located)) = waiting.pop() {
        let kind = located.value["kind"].as_str();
        let is_cut_short = kind.is_none() && located.value["items"][0]["apiVersion"].is_string();
        ensure!(!is_cut_short, fail(located.lines.of("/items"), &yaml::CUT_SHORT));
        if kind.is_some_and(|kind| kind.ends_with("List")) && located.value.get("items").is_some() {
            let items = located.into_items().into_iter().enumerate().rev();
            waiting.extend(items.map(|(index, item)| (format!("{within}/items/{index}"), item)));
        } else if located.value.get("$patch").is_some() || kustomize::has_a_directive(&located.value["spec"]) {
            notes.push(format!("{}: {NOT_WHOLE}", source.place(located.lines.of(""), None)));
        } else if kind.is_some() || source.is_named || located.value["spec"].get("template").is_some() {
            let Located { mut value, lines } = located;
            yaml::drop_nulls(&mut value);
            let template = templates.at(lines.of(""));
            let document = Document { source: source.clone(), template, within, value, lines };
            for Mistake { at, what, is_fatal } in proofread(&document.value) {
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
