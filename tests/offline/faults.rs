//! Inputs that an earlier release got wrong. `tests/cases/README.md` explains their `expected.json`.

use serde_json::Value;

use crate::beside_kubectl;
use crate::support::control_plane::Output;
use crate::support::server::elbowroom;
use crate::support::{in_repository, items, read_yaml, text};

/// The cases' patterns have only `(?i)`, `|`, `.*`, ` ?` and at most one group.
fn matches(pattern: &str, said: &str) -> bool {
    if let Some((before, rest)) = pattern.rsplit_once('(').filter(|(_, rest)| !rest.starts_with('?')) {
        let (choices, after) = rest.split_once(')').unwrap();
        return choices.split('|').any(|choice| matches(&format!("{before}{choice}{after}"), said));
    }
    let (pattern, said) = match pattern.strip_prefix("(?i)") {
        Some(rest) => (rest.to_lowercase(), said.to_lowercase()),
        None => (pattern.to_owned(), said.to_owned()),
    };
    [pattern.replace(" ?", " "), pattern.replace(" ?", "")]
        .join("|")
        .split('|')
        .any(|choice| choice.split(".*").try_fold(said.as_str(), |rest, word| Some(rest.split_once(word)?.1)).is_some())
}

fn broken_expectations(folder: &str) -> Vec<String> {
    let expected = read_yaml(in_repository(folder).join("expected.json")).remove(0);
    let (here, mut arguments) = (in_repository(folder), Vec::from_iter(items(&expected["command"]).map(text)));
    // On a copy, since `--fix` may write.
    let (copy, manifest) = (tempfile::NamedTempFile::new().unwrap(), here.join("workload.yaml"));
    if arguments[0] == "check" && !arguments.contains(&"-f") {
        std::fs::write(&copy, std::fs::read(&manifest).unwrap()).unwrap();
        arguments.extend(["-f", copy.path().to_str().unwrap()]);
    }
    let mut command = if manifest.exists() || arguments[0] != "check" { elbowroom() } else { beside_kubectl() };
    let output =
        Output::of(command.current_dir(here).args(arguments).args(["-o", "json", "--snapshot", "cluster.yaml"]), b"");
    // An invalid input gets only a message.
    let printed = if output.code == Some(2) { Value::Null } else { output.json() };
    let name = expected["workload"].as_str().unwrap_or("web");
    let is_named = |report: &&Value| report["name"] == name;
    let report = items(&printed["workloads"]).find(is_named).unwrap_or(&Value::Null);
    let reports = items(&printed["drain"]["workloads"]).filter(is_named).chain([report]);
    let findings = reports.flat_map(|report| items(&report["findings"]));

    let holds = |key: &str, wanted: &Value| match key {
        "why" | "command" | "workload" => true,
        "exit" => *wanted == output.code.unwrap(),
        "apply" | "nextRollout" | "action" | "severity" => items(wanted).any(|allowed| *allowed == report[key]),
        "code" => findings.clone().any(|finding| finding["code"] == *wanted),
        "says" => findings
            .clone()
            .any(|finding| matches(text(wanted), &format!("{} {}", finding["message"], finding["fixes"]))),
        "budget" => items(&printed["drain"]["blockingBudgets"]).any(|budget| budget["name"] == *wanted),
        "mentions" => matches(text(wanted), &output.stdout),
        "never" => !matches(text(wanted), &output.stdout),
        "unchanged" => std::fs::read(&copy).unwrap() == std::fs::read(&manifest).unwrap(),
        unknown => panic!("{folder} expects {unknown}"),
    };
    let broken = expected.as_object().unwrap().iter().filter(|(key, wanted)| !holds(key, wanted));
    broken.map(|(key, wanted)| format!("{folder}: {key} is not {wanted} in {printed}")).collect()
}

fn assert_all_hold(group: &str, count: usize) {
    let entries = std::fs::read_dir(in_repository(group)).unwrap();
    let folders: Vec<_> = entries.map(|entry| format!("{group}/{}", entry.unwrap().file_name().display())).collect();
    assert_eq!(folders.len(), count);
    let broken: Vec<_> = folders.iter().flat_map(|folder| broken_expectations(folder)).collect();
    assert!(broken.is_empty(), "{}", broken.join("\n\n"));
}

#[test]
fn no_harm_is_done_and_no_false_comfort_given() {
    assert_all_hold("tests/cases/harm", 16);
}

#[test]
fn what_people_really_deploy_is_judged() {
    assert_all_hold("tests/cases/unseen", 10);
}

#[test]
fn no_advice_harms_and_nothing_passes_unjudged() {
    assert_all_hold("tests/cases/advice", 11);
}

#[test]
fn upstream_rules_are_mirrored() {
    assert_all_hold("tests/cases/upstream", 22);
}

#[test]
fn what_is_done_to_neighbours_is_told() {
    assert_all_hold("tests/cases/neighbours", 13);
}

#[test]
fn what_is_stuck_is_seen_and_repositories_are_read() {
    assert_all_hold("tests/cases/stuck", 16);
}

#[test]
fn a_spread_that_will_be_lost_is_told_of() {
    assert_all_hold("tests/cases/spread", 1);
}
