//! Which files are kustomize patches, and which workloads they reshape. A patch may look like a whole workload.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde_json::Value;

use super::yaml::{AliasAllowance, Reader};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const PATCH_LISTS: [&str; 3] = ["patches", "patchesStrategicMerge", "patchesJson6902"];
/// A patch that has one of these words can clash with an edit of its base.
const RESHAPING_WORDS: [&str; 4] = ["strategy", "replicas", "affinity", "topologyspread"];
/// Several times what an API server stores for one object.
const LARGEST_FILE: u64 = 8 << 20;

#[derive(Default)]
pub struct Kustomizations {
    patch_files: HashSet<PathBuf>,
    /// Each target's kind and name, where it states them, with its kustomization.
    reshaped: Vec<(Value, PathBuf)>,
}

fn text_of(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
    Some(encoding_rs::UTF_8.decode(&std::fs::read(path).ok()?).0.into())
}

pub fn is_a_kustomization(file: &Path) -> bool {
    file.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

impl Kustomizations {
    /// Those in the folders of these files, and above them.
    pub fn around<'p>(files: impl Iterator<Item = &'p PathBuf>, alias_allowance: &mut AliasAllowance) -> Self {
        let mut folders = std::collections::BTreeSet::new();
        for file in files.filter_map(|file| std::path::absolute(file).ok()) {
            folders.extend(file.ancestors().skip(1).map(Path::to_owned));
        }
        let mut found = Self::default();
        for path in folders.iter().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name))) {
            for kustomization in documents_in(&path, alias_allowance) {
                found.add(&path, &kustomization, alias_allowance);
            }
        }
        found
    }

    fn add(&mut self, path: &Path, kustomization: &Value, alias_allowance: &mut AliasAllowance) {
        let entries = |list: &str| kustomization[list].as_array().into_iter().flatten();
        let mut targets: Vec<_> = entries("replicas").cloned().collect();
        for patch in PATCH_LISTS.into_iter().flat_map(entries) {
            // A bare string is a file's name, or the patch itself.
            let name = patch["path"].as_str().or(patch.as_str());
            let file = name.and_then(|name| path.with_file_name("").join(name).canonicalize().ok());
            let inline = patch["patch"].as_str().or(patch.as_str()).unwrap_or_default();
            let text = file.as_deref().and_then(text_of).unwrap_or_else(|| inline.to_owned());
            self.patch_files.extend(file);
            if !RESHAPING_WORDS.iter().any(|word| text.to_lowercase().contains(word)) {
                continue;
            }
            let named = |it: Value| serde_json::json!({"kind": it["kind"], "name": it["metadata"]["name"]});
            match patch.get("target") {
                Some(target) => targets.push(target.clone()),
                None => targets.extend(documents(&text, alias_allowance).into_iter().map(named)),
            }
        }
        self.reshaped.extend(targets.into_iter().map(|target| (target, path.to_owned())));
    }

    pub fn has_the_patch(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| self.patch_files.contains(&file))
    }

    /// Why the workload is not all of what will be applied, so that an edit of it could break that.
    pub fn why_not_to_edit(&self, workload: &Value) -> Option<String> {
        let mut containers = workload["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
        if containers.any(|container| container["image"].is_null()) {
            return Some("a container has no image, so this may be a patch".into());
        }
        let name = workload["metadata"]["name"].as_str().unwrap_or_default();
        // A target's name may be a pattern, or have gained a prefix.
        let may_be_it = |target: &Value| {
            target["kind"].as_str().is_none_or(|kind| workload["kind"] == kind)
                && target["name"].as_str().is_none_or(|it| it.contains(name) || it.contains(['*', '+', '?', '[']))
        };
        let (_, kustomization) = self.reshaped.iter().find(|(target, _)| may_be_it(target))?;
        Some(format!("{} patches its strategy, its replicas or its rules", kustomization.display()))
    }
}

/// Empty if the file is missing or does not parse.
pub fn documents_in(file: &Path, alias_allowance: &mut AliasAllowance) -> Vec<Value> {
    documents(&text_of(file).unwrap_or_default(), alias_allowance)
}

fn documents(text: &str, alias_allowance: &mut AliasAllowance) -> Vec<Value> {
    let documents = Reader::of_text(text, alias_allowance).documents().unwrap_or_default();
    documents.into_iter().map(|document| document.value).collect()
}

/// Whether it has a directive that only a strategic merge patch takes.
pub fn has_a_directive(value: &Value) -> bool {
    let is_one = |key: &str| key == "$patch" || key == "$retainKeys" || key.starts_with("$setElementOrder/");
    match value {
        Value::Array(items) => items.iter().any(has_a_directive),
        Value::Object(fields) => fields.iter().any(|(key, field)| is_one(key) || has_a_directive(field)),
        _ => false,
    }
}
