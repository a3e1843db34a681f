//! Reads manifests from files, folders and standard input.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::kustomize::{self, Kustomizations, is_a_kustomization};
use super::located::{Lines, Located};
use super::overlays::{Overlay, Survey};
use super::proofread::{Mistake, proofread};
use super::templates::Templates;
use super::yaml::{self, AliasAllowance, Reader};

const LARGEST_FILE: u64 = 64 << 20;
const NOT_WHOLE: &str = "this is a kustomize patch, and was not judged; try `elbowroom check -k DIR`";

/// A file as it was read.
#[derive(Clone)]
pub struct Source {
    pub name: Arc<str>,
    /// `None` for standard input, and for what kustomize printed.
    pub path: Option<PathBuf>,
    pub overlay: Option<Overlay>,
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
        Ok(Self { name, path: path.map(Path::to_owned), overlay: None, is_named, bytes })
    }

    fn rendered(overlay: Overlay) -> Result<Self> {
        let bytes = overlay.render()?;
        let name = overlay.file.to_string_lossy().into();
        ensure!(bytes.len() as u64 <= LARGEST_FILE, "{name} renders more than {} MiB", LARGEST_FILE >> 20);
        Ok(Self { name, path: None, overlay: Some(overlay), is_named: false, bytes })
    }

    /// A rendered line is not the template's line, so it never follows the template's name as if it were.
    fn place(&self, line: u64, template: Option<&str>) -> String {
        match (template, &self.path) {
            _ if self.overlay.is_some() => format!("{} (rendered line {line})", self.name),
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

    /// The Helm template or the kustomization, where there is no rendered file to point at.
    pub fn rendered_from(&self) -> Option<&str> {
        match &*self.source {
            Source { overlay: Some(_), name, .. } => Some(name),
            Source { path: None, .. } => self.template.as_deref(),
            Source { .. } => None,
        }
    }
}

/// What is made of a folder's kustomizations.
#[derive(Clone, Copy)]
pub enum Kustomize<'p> {
    /// The outermost are rendered, and so are those in these further folders.
    Render(&'p [PathBuf]),
    /// Their files are read as they are, to be edited.
    LeaveUnrendered,
}

#[derive(Default)]
pub struct Manifests {
    pub documents: Vec<Document>,
    /// The documents that are applied together: the plain files, and then each overlay.
    pub sets: Vec<Range<usize>>,
    pub kustomizations: Kustomizations,
    /// What is odd but not wrong.
    pub notes: Vec<String>,
}

impl Manifests {
    /// `-` is standard input.
    pub fn read(paths: &[PathBuf], kustomize: Kustomize) -> Result<Self> {
        let mut files = Vec::new();
        for path in paths {
            let found = files_at(path).with_context(|| format!("cannot read {}", path.display()))?;
            files.extend(found.into_iter().map(|file| (file == *path, file)));
        }
        let alias_allowance = &mut AliasAllowance::default();
        let mut overlays = Vec::new();
        if let Kustomize::Render(folders) = kustomize {
            let survey =
                Survey::of(files.iter().filter(|(is_named, _)| !is_named).map(|(_, file)| file), alias_allowance);
            files.retain(|(is_named, file)| *is_named || !survey.covers(file));
            overlays = survey.overlays;
            for folder in folders {
                overlays.push(Overlay::in_folder(folder, alias_allowance)?);
            }
        }
        let kustomizations = Kustomizations::around(files.iter().map(|(_, file)| file), alias_allowance);
        let mut read = Self { kustomizations, ..Self::default() };
        for (is_named, file) in files.into_iter().filter(|(is_named, file)| *is_named || !is_a_kustomization(file)) {
            let source = if file == Path::new("-") {
                Source::read(None, is_named, std::io::stdin())?
            } else if read.kustomizations.has_the_patch(&file) {
                read.notes.push(format!("{}: {NOT_WHOLE}", file.display()));
                continue;
            } else {
                let opened = std::fs::File::open(&file).with_context(|| format!("cannot open {}", file.display()))?;
                Source::read(Some(&file), is_named, opened)?
            };
            read.documents.extend(parse(source, alias_allowance, &mut read.notes)?);
        }
        read.sets.push(0..read.documents.len());
        for overlay in overlays {
            let start = read.documents.len();
            read.documents.extend(parse(Source::rendered(overlay)?, alias_allowance, &mut read.notes)?);
            read.sets.push(start..read.documents.len());
        }
        Ok(read)
    }

    pub fn has_overlays(&self) -> bool {
        self.sets.len() > 1
    }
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
            && (entry.file_type()?.is_dir()
                || ((is_manifest || is_a_kustomization(&entry.path())) && entry.path().is_file()))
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
