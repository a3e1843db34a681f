//! Imports point one way: up the layers, and never in a circle among files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::in_repository;

const LAYERS: [&str; 8] = ["cluster", "placement", "workloads", "policy", "flags", "source", "webhook", "cli"];

type Module = Vec<String>;

struct File {
    is_folder: bool,
    imports: Vec<Module>,
}

fn read_files(folder: &Path, module: &[String], files: &mut BTreeMap<Module, File>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let is_folder = name == "mod";
        let own: Module = module.iter().cloned().chain((!is_folder).then(|| name.to_owned())).collect();
        if path.is_dir() {
            read_files(&path, &own, files);
            continue;
        }
        let source = std::fs::read_to_string(&path).unwrap();
        let trees = source.split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap());
        let paths = trees.flat_map(|tree| expand(&tree.split_whitespace().collect::<String>()));
        let imports = paths.filter_map(|path| resolve(&own, &path)).collect();
        files.insert(own, File { is_folder, imports });
    }
}

/// `a::{b, c}` is `a::b` and `a::c`. rustfmt keeps the braces one deep here.
fn expand(tree: &str) -> Vec<String> {
    match tree.trim_end_matches('}').split_once('{') {
        Some((prefix, names)) => names.split(',').map(|name| format!("{prefix}{name}")).collect(),
        None => vec![tree.into()],
    }
}

fn resolve(from: &[String], path: &str) -> Option<Module> {
    let steps = path.split("::").map(String::from);
    let kept = match steps.clone().take_while(|step| step == "super").count() {
        0 => path.starts_with("crate::").then_some(0)?,
        up => from.len() - up,
    };
    Some(from[..kept].iter().cloned().chain(steps.filter(|step| step != "super" && step != "crate")).collect())
}

fn source_files() -> BTreeMap<Module, File> {
    let mut files = BTreeMap::new();
    read_files(&in_repository("src"), &[], &mut files);
    assert!(files.values().map(|file| file.imports.len()).sum::<usize>() > 500);
    files
}

#[test]
fn a_layer_imports_only_those_before_it() {
    let layer = |module: &Module| LAYERS.iter().position(|layer| module[0] == *layer);
    for (module, file) in source_files().iter().filter(|(module, _)| layer(module).is_some()) {
        for import in &file.imports {
            assert!(layer(import) <= layer(module), "{module:?} imports {import:?}");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let files = source_files();
    let file_of = |item: &Module| (1..=item.len()).rev().find_map(|length| files.get_key_value(&item[..length]));
    for start in files.keys() {
        let mut reached = BTreeSet::new();
        let mut waiting = vec![start];
        while let Some(module) = waiting.pop() {
            let imported = files[module].imports.iter().filter_map(file_of).filter(|(_, file)| !file.is_folder);
            waiting.extend(imported.map(|(next, _)| next).filter(|&next| reached.insert(next)));
        }
        assert!(!reached.contains(start), "{start:?} is in a circle");
    }
}
