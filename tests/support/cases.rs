//! The recorded cases in `tests/cases`.

use serde_json::Value;

use super::{in_repository, items, read_yaml, text};

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub cluster: Vec<Value>,
    pub workload: Value,
    pub observed: Value,
}

impl Case {
    /// The workload that the manifest replaces.
    pub fn stored(&self) -> Option<&Value> {
        let identity =
            |it: &Value| ["/kind", "/metadata/namespace", "/metadata/name"].map(|path| it.pointer(path).cloned());
        self.cluster.iter().find(|object| identity(object) == identity(&self.workload))
    }
}

pub fn named() -> Vec<Case> {
    let mut folders: Vec<_> =
        std::fs::read_dir(in_repository("tests/cases/named")).unwrap().map(|it| it.unwrap().path()).collect();
    folders.sort();
    let case = |folder: std::path::PathBuf| Case {
        name: folder.file_name().unwrap().to_string_lossy().into(),
        cluster: items(&read_yaml(folder.join("cluster.yaml"))[0]["items"]).cloned().collect(),
        workload: read_yaml(folder.join("workload.yaml")).remove(0),
        observed: read_yaml(folder.join("observed.json")).remove(0),
    };
    folders.into_iter().map(case).collect()
}

pub fn lines(file: &str) -> Vec<Case> {
    let case = |line: &str| {
        let mut case: Value = serde_json::from_str(line).unwrap();
        let cluster = items(&case["cluster"]["items"]).cloned().collect();
        Case {
            name: text(&case["name"]).into(),
            cluster,
            workload: case["workload"].take(),
            observed: case["observed"].take(),
        }
    };
    std::fs::read_to_string(in_repository("tests/cases").join(file)).unwrap().lines().map(case).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Right,
    /// `may-stall` or `unknown`, where only one outcome was observed.
    Undecided,
    Wrong,
}

/// Compares an entry of `check -o json` with the outcomes that were observed.
pub fn grade(report: &Value, observed: &Value) -> Grade {
    let grade = |phase: &str| {
        let seen: Vec<_> = items(&observed[phase]).map(text).collect();
        match report[phase].as_str() {
            _ if seen.is_empty() => Grade::Right,
            Some(verdict @ ("completes" | "stalls")) if seen == [verdict] => Grade::Right,
            Some("may-stall") if seen.len() > 1 => Grade::Right,
            Some("may-stall" | "unknown") => Grade::Undecided,
            _ => Grade::Wrong,
        }
    };
    grade("apply").max(grade("nextRollout"))
}
