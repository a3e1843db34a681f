//! Imports point one way: up the layers, and never in a circle among files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::in_repository;

const LAYERS: [&str; 17] = [
    "cluster",
    "scheduler",
    "autoscaler",
    "settings",
    "rollout",
    "prove",
    "simulate",
    "kinds",
    "assessment",
    "findings",
    "admission",
    "commands",
    "flags",
    "files",
    "live",
    "webhook",
    "cli",
];

type Module = Vec<String>;

struct File {
    imports: Vec<Module>,
    /// What it passes on by `pub use`, which is no import of its own.
    exports: Vec<Module>,
}

fn read_files(folder: &Path, module: &[String], files: &mut BTreeMap<Module, File>) {
    let paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(paths.iter().filter(|path| path.is_file()).count() <= 16, "{folder:?} has too many files");
    for path in paths {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let own: Module = module.iter().cloned().chain((name != "mod").then(|| name.to_owned())).collect();
        if path.is_dir() {
            read_files(&path, &own, files);
            continue;
        }
        let source = std::fs::read_to_string(&path).unwrap();
        let after = |keyword: &str| {
            let trees = source.split(keyword).skip(1).map(|rest| rest.split(';').next().unwrap());
            let paths = trees.flat_map(|tree| expand(&tree.split_whitespace().collect::<String>()));
            paths.filter_map(|path| resolve(&own, &source, &path)).collect()
        };
        let file = File { imports: after("\nuse "), exports: after("\npub use ") };
        files.insert(own, file);
    }
}

/// `a::{b, c}` is `a::b` and `a::c`. rustfmt keeps the braces one deep here.
fn expand(tree: &str) -> Vec<String> {
    match tree.trim_end_matches('}').split_once('{') {
        Some((prefix, names)) => names.split(',').map(|name| format!("{prefix}{name}")).collect(),
        None => vec![tree.into()],
    }
}

/// `None` for a path into another crate.
fn resolve(from: &[String], source: &str, path: &str) -> Option<Module> {
    let steps: Vec<_> = path.split("::").map(String::from).collect();
    let kept = match steps[0].as_str() {
        "crate" => 0,
        "super" => from.len() - steps.iter().filter(|step| *step == "super").count(),
        child if source.contains(&format!("mod {child};")) => from.len(),
        _ => return None,
    };
    let rest = steps.into_iter().filter(|step| !["super", "crate", "self"].contains(&step.as_str()));
    Some(from[..kept].iter().cloned().chain(rest).collect())
}

/// The file that defines an item.
fn file_of<'f>(files: &'f BTreeMap<Module, File>, item: &Module) -> &'f Module {
    let (module, file) = (1..=item.len()).rev().find_map(|length| files.get_key_value(&item[..length])).unwrap();
    match file.exports.iter().find(|export| export.last() == item.get(module.len())) {
        Some(export) => file_of(files, export),
        None => module,
    }
}

fn source_files() -> BTreeMap<Module, File> {
    let mut files = BTreeMap::new();
    read_files(&in_repository("src"), &[], &mut files);
    assert!(files.values().map(|file| file.imports.len()).sum::<usize>() > 500);
    files
}

#[test]
fn a_layer_imports_only_those_before_it() {
    let layer = |module: &Module| LAYERS.iter().position(|layer| module[0] == *layer).unwrap();
    let is_an_entry = |module: &Module| ["bin", "internals", "lib", "main"].contains(&module[0].as_str());
    for (module, file) in source_files().iter().filter(|(module, _)| !is_an_entry(module)) {
        for import in &file.imports {
            assert!(layer(import) <= layer(module), "{module:?} imports {import:?}");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let files = source_files();
    for start in files.keys().filter(|module| module[0] != "lib") {
        let mut reached = BTreeSet::new();
        let mut waiting = vec![start];
        while let Some(module) = waiting.pop() {
            let imported = files[module].imports.iter().map(|item| file_of(&files, item));
            waiting.extend(imported.filter(|&next| reached.insert(next)));
        }
        assert!(!reached.contains(start), "{start:?} is in a circle");
    }
}
