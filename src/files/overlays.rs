//! Finds the outermost kustomizations of a folder, and has kustomize render each.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::kustomize::{FILE_NAMES, documents_in, is_a_kustomization};
use super::yaml::AliasAllowance;

/// In the order in which they are tried.
const PROGRAMS: [[&str; 2]; 2] = [["kubectl", "kustomize"], ["kustomize", "build"]];

#[derive(Clone)]
pub struct Overlay {
    /// Its kustomization file, as the user would write the path.
    pub file: PathBuf,
    kustomization: Value,
}

/// What some folders hold.
pub struct Survey {
    /// The kustomizations that no other one names.
    pub overlays: Vec<Overlay>,
    /// The files and folders that any names.
    named: HashSet<PathBuf>,
}

impl Survey {
    pub fn of<'p>(files: impl Iterator<Item = &'p PathBuf>, alias_allowance: &mut AliasAllowance) -> Self {
        let found = files.filter(|file| is_a_kustomization(file));
        let mut all: Vec<_> = found.map(|file| Overlay::read(file.clone(), alias_allowance)).collect();
        // Flux has a resource of the same name.
        all.retain(|it| it.kustomization["apiVersion"].as_str().is_none_or(|version| !version.contains("fluxcd.io")));
        let paths_of = |overlay: &Overlay| {
            let mut paths = HashSet::new();
            overlay.add_paths(&overlay.kustomization, &mut paths);
            paths
        };
        let mut waiting: Vec<_> =
            all.into_iter().map(|it| (it.folder().canonicalize().unwrap_or_default(), paths_of(&it), it)).collect();
        let named: HashSet<_> = waiting.iter().flat_map(|(_, paths, _)| paths.iter().cloned()).collect();
        // Those that no other names come first. What they do not lead to is in a circle, and kustomize will say so.
        waiting.sort_by_key(|(folder, ..)| named.contains(folder));
        let by_folder: HashMap<_, _> = waiting.iter().map(|(folder, paths, _)| (folder, paths)).collect();
        let (mut overlays, mut reached) = (Vec::new(), HashSet::new());
        for (folder, _, overlay) in waiting.iter().filter(|(.., it)| !it.is_a_component()) {
            overlays.extend((!reached.contains(folder)).then(|| overlay.clone()));
            let mut ahead = vec![folder];
            while let Some(next) = ahead.pop() {
                ahead.extend(by_folder.get(next).filter(|_| reached.insert(next)).into_iter().copied().flatten());
            }
        }
        Self { overlays, named }
    }

    pub fn covers(&self, path: &Path) -> bool {
        !self.named.is_empty() && path.canonicalize().is_ok_and(|path| self.named.contains(&path))
    }
}

impl Overlay {
    /// One that does not parse is left for kustomize to complain of.
    fn read(file: PathBuf, alias_allowance: &mut AliasAllowance) -> Self {
        let kustomization = documents_in(&file, alias_allowance).into_iter().next().unwrap_or_default();
        Self { file, kustomization }
    }

    pub fn in_folder(folder: &Path, alias_allowance: &mut AliasAllowance) -> Result<Self> {
        let file = FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file());
        let file = file.with_context(|| format!("{} is no folder with a kustomization.yaml", folder.display()))?;
        Ok(Self::read(file, alias_allowance))
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// It only changes the kustomization that includes it.
    fn is_a_component(&self) -> bool {
        self.kustomization["kind"] == "Component"
    }

    /// Paths stand in a dozen fields, and a generator writes its own as `KEY=PATH`. So any text that names one counts.
    fn add_paths(&self, value: &Value, paths: &mut HashSet<PathBuf>) {
        match value {
            Value::String(text) if !text.is_empty() => {
                let path = self.folder().join(text.rsplit('=').next().unwrap_or(text)).canonicalize().ok();
                paths.extend(path.filter(|path| self.folder().canonicalize().is_ok_and(|own| own != *path)));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_paths(item, paths)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_paths(field, paths)),
            _ => {}
        }
    }

    /// Neither plugins nor Helm are turned on, so a repository cannot run a program of its own.
    pub fn render(&self) -> Result<Vec<u8>> {
        let shown = self.folder().display();
        // An absolute path passes neither for a flag nor for a URL.
        let folder = std::path::absolute(self.folder())?;
        for [program, verb] in PROGRAMS {
            let output = match Command::new(program).arg(verb).arg(&folder).stdin(Stdio::null()).output() {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                output => output.with_context(|| format!("cannot run {program}"))?,
            };
            let said = String::from_utf8_lossy(&output.stderr);
            let said: Vec<_> = said.lines().filter(|line| !line.starts_with("# Warning")).collect();
            ensure!(
                output.status.success(),
                "`{program} {verb} {shown}` failed: {}. If it needs flags, pipe its output into `elbowroom check -f -`",
                said.join(" ").trim_end_matches('.')
            );
            return Ok(output.stdout);
        }
        bail!("{shown} has a kustomization, and neither kubectl nor kustomize is on the PATH to render it")
    }

    /// The `target` of a patch in this overlay. Its own prefix, suffix and namespace come only after its patches.
    pub fn target_for(&self, rendered: &Value) -> Value {
        let own = |field: &str| self.kustomization[field].as_str().unwrap_or_default();
        let name = rendered["metadata"]["name"].as_str().unwrap_or_default();
        let name =
            name.strip_prefix(own("namePrefix")).and_then(|it| it.strip_suffix(own("nameSuffix"))).unwrap_or(name);
        let mut target = serde_json::json!({"kind": rendered["kind"], "name": name});
        if let Some(namespace) = rendered["metadata"].get("namespace").filter(|_| own("namespace").is_empty()) {
            target["namespace"] = namespace.clone();
        }
        target
    }
}
