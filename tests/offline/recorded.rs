//! Verdicts against the outcomes that a real control plane gave.

use serde_json::Value;

use crate::engine;
use crate::support::cases::{self, Case, Grade, grade};
use crate::support::{in_repository, items, read_yaml, text};

fn report(case: &Case) -> Value {
    let report = engine(&case.cluster, &[]).check(&case.workload, case.stored()).unwrap();
    let always_completed =
        ["apply", "nextRollout"].iter().all(|phase| items(&case.observed[phase]).all(|it| it == "completes"));
    let is_harmless = report["action"] == "allow" || report["action"] == "warn";
    assert!(is_harmless || !always_completed, "{} completes, yet: {report}", case.name);
    report
}

fn graded(cases: &[Case], wanted: Grade) -> Vec<String> {
    let reports = cases.iter().map(|case| (case, report(case)));
    let matching = reports.filter(|(case, report)| grade(report, &case.observed) == wanted);
    matching.map(|(case, report)| format!("{}: {} and {}", case.name, report["apply"], report["nextRollout"])).collect()
}

#[test]
fn every_named_case_gets_the_observed_verdicts_and_its_action() {
    let (cases, actions) = (cases::named(), read_yaml(in_repository("tests/cases/actions.json")).remove(0));
    assert_eq!(cases.len(), 72);
    let misjudged = cases.iter().filter_map(|case| {
        let report = report(case);
        let is_right = grade(&report, &case.observed) == Grade::Right
            && items(&actions[&case.name]).any(|it| *it == report["action"]);
        (!is_right).then(|| format!("{}: {report}", case.name))
    });
    assert_eq!(misjudged.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_generated_case_is_wrong_and_few_are_undecided() {
    let cases = cases::lines("generated.jsonl");
    assert_eq!(cases.len(), 300);
    assert_eq!(graded(&cases, Grade::Wrong), [""; 0]);
    let undecided = graded(&cases, Grade::Undecided);
    println!("undecided: {undecided:#?}");
    assert!(undecided.len() * 100 <= cases.len() * 3);
}

#[test]
fn the_cases_that_the_differential_test_once_flagged_are_not_wrong() {
    let cases = cases::lines("regressions.jsonl");
    assert!(!cases.is_empty());
    assert_eq!(graded(&cases, Grade::Wrong), [""; 0]);
}

#[test]
fn no_verdict_beside_a_real_autoscaler_is_wrong_and_each_action_suits_what_the_snapshot_shows() {
    let cases = cases::lines("autoscalers.jsonl");
    assert_eq!(cases.len(), 55);
    let lines = std::fs::read_to_string(in_repository("tests/cases/autoscalers.jsonl")).unwrap();
    let shown = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["shows"].take());
    let misjudged = cases.iter().zip(shown).filter_map(|(case, shows)| {
        let report = report(case);
        let has_stalled = ["apply", "nextRollout"].iter().any(|phase| case.observed[phase][0] == "stalls");
        let actions: &[_] = match (text(&shows), has_stalled) {
            ("all", true) => &["warn", "patch", "deny"],
            ("all", false) => &["allow"],
            ("doubt", true) => &["warn", "patch"],
            ("nothing", true) => &["allow", "warn", "patch"],
            (_, _) => &["allow", "warn"],
        };
        let holds = grade(&report, &case.observed) != Grade::Wrong && actions.contains(&text(&report["action"]));
        (!holds).then(|| format!("{}: {report}", case.name))
    });
    assert_eq!(misjudged.collect::<Vec<_>>(), [""; 0]);
}
