//! `check` and `audit` as a gate in CI: rendered charts, and output that is short enough to read.

use serde_json::{Value, json};

use crate::support::control_plane::Output;
use crate::support::objects::*;
use crate::support::{in_repository, items};
use crate::{run, run_on};

const WEB: &str = "shop/charts/front/templates/web.yaml";

/// A ConfigMap that quotes a heading, and from line 12 a subchart's Deployment, whose deadlock is on line 33.
fn rendered() -> String {
    let web = std::fs::read_to_string(in_repository("examples/demo/1-deadlock.yaml")).unwrap();
    let notes = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: notes\ndata:\n  text: |\n    ---\n";
    let quoted = "    # Source: quoted/templates/wrong.yaml\n    kind: Deployment\n";
    format!("---\n# Source: shop/templates/notes.yaml\n{notes}{quoted}---\n# Source: {WEB}\n{web}")
}

fn check(flags: &str, input: &str) -> Output {
    run(&format!("check -f - --nodes 3 {flags}"), input.as_bytes())
}

fn templates(input: &[u8]) -> Value {
    let report = run("check -f - --nodes 3 -o json", input).json();
    items(&report["workloads"]).map(|workload| workload["template"].clone()).collect()
}

#[track_caller]
fn assert_has(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "no {phrase:?} in: {text}");
}

#[test]
fn a_piped_finding_names_its_template_in_every_format() {
    let input = rendered();
    assert_has(&check("", &input).stdout, &format!("  {WEB} (rendered line 33): rollout-deadlock\n"));
    let entry = &check("-o json", &input).json()["workloads"][0];
    assert_eq!(json!([entry["file"], entry["line"], entry["template"]]), json!(["<stdin>", 15, WEB]));
    assert_eq!(
        check("-o sarif", &input).json()["runs"][0]["results"][0]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": WEB}, "region": {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 2}})
    );
    assert_has(&check("-o junit", &input).stdout, &format!(r#"classname="{WEB}" file="{WEB}">"#));
    assert_eq!(templates(check("-o yaml", &input).stdout.as_bytes()), json!([WEB]));
}

#[test]
fn a_rendered_file_stays_the_place_that_is_shown_and_fixed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rendered()).unwrap();
    let path = file.path().display();
    let check = |flags: &str| run(&format!("check -f {path} --nodes 3 {flags}"), b"");
    assert_has(&check("").stdout, &format!("{path}:33 (from {WEB}): rollout-deadlock"));
    let result = &check("-o sarif").json()["runs"][0]["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 33);
    assert_eq!(result["relatedLocations"][0]["physicalLocation"]["artifactLocation"]["uri"], WEB);
    assert_has(&check("-o junit").stdout, &format!(r#"classname="{WEB}" file="{path}" line="15">"#));
    assert_has(&check("--fix").stderr, &format!("was rendered from {WEB}; change the chart too"));
    assert_has(&check("").succeeded().stdout, "next rollout completes");
}

#[test]
fn the_template_is_found_in_any_encoding() {
    let marked = format!("\u{feff}# Source: {WEB}\r\n{}\r\n", classic());
    assert_eq!(templates(marked.as_bytes()), json!([WEB]));
    assert_eq!(templates(&marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), json!([WEB]));
    assert_eq!(templates(rendered().replace('\n', "\r\n").as_bytes()), json!([WEB]));
}

#[test]
fn a_heading_covers_only_what_helm_printed_under_it() {
    let crds = "shop/crds/all.yaml";
    let (web, list) = (classic(), crate::support::objects::list(&[classic(), classic()]));
    for (input, expected) in [
        (format!("# Source: {WEB}\n{web}\n---\n# Source: {WEB}\n{web}\n"), json!([WEB, WEB])),
        (format!("# Source: {WEB}\n{list}\n"), json!([WEB, WEB])),
        (format!("# Source: {WEB}\n{web}\n---\n{web}\n"), json!([WEB, null])),
        (format!("# Source: {crds}\n---\n{web}\n---\n{web}\n"), json!([crds, crds])),
        (format!("# Source: shop/templates/empty.yaml\n---\n# Source: {WEB}\n{web}\n"), json!([WEB])),
        (format!("# Source: https://example.test/templates/web.yaml\n{web}\n"), json!([null])),
        (format!("{web}\n# Source: {WEB}\n"), json!([null])),
    ] {
        assert_eq!(templates(input.as_bytes()), expected, "{input}");
    }
}

#[test]
fn an_error_names_the_template() {
    for (good, bad) in [("podAntiAffinity", "podAntiAfinity"), ("replicas: 3", "replicas: -3"), ("spec:", "spec: }{{")]
    {
        let output = check("", &rendered().replacen(good, bad, 1));
        assert_eq!(output.code, Some(2), "{output:?}");
        assert_has(&output.stderr, &format!("error: {WEB} (rendered line "));
    }
}

#[test]
fn check_sums_up_injected_spread_in_text_only() {
    let input = ["a", "b", "c", "d", "e"].map(|name| deployment(name, 2).to_string()).join("\n---\n");
    let text = check("", &input).succeeded().stdout;
    assert_eq!(
        text.lines().filter(|line| line.contains("spread")).collect::<Vec<_>>(),
        ["spread-injected: 5 workloads would get topology spread from the webhook: Deployment shop/a, \
          Deployment shop/b, Deployment shop/c and 2 more (see -o json)."]
    );
    for format in ["json", "sarif", "junit"] {
        assert_eq!(check(&format!("-o {format}"), &input).stdout.matches("Added topology spread").count(), 5);
    }
}

#[test]
fn audit_sums_up_workloads_with_no_spare_node_in_text_only() {
    let mut objects = nodes(3, 3);
    for name in ["a", "b"] {
        let renamed = classic().to_string().replace(r#""web""#, &format!(r#""{name}""#));
        let mut tight: Value = serde_json::from_str(&renamed).unwrap();
        tight["spec"]["strategy"] = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}});
        objects.extend(running(&tight, "h1", &[0, 1, 2]));
    }
    assert_has(
        &run_on(&objects, "audit").succeeded().stdout,
        "No spare node (2)\n  no-spare-node: 2 workloads roll, but may keep a replica Pending if a node is lost: \
         Deployment shop/a, Deployment shop/b.\n\n",
    );
    assert_eq!(run_on(&objects, "audit -o json").stdout.matches("no node could take one more pod").count(), 2);
}

#[test]
fn a_job_has_no_next_rollout_and_no_word_from_the_webhook() {
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "migrate"}]}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": {"template": pod}});
    let output = check("", &job.to_string()).succeeded();
    assert_eq!(output.stdout.lines().next(), Some("Job default/once: apply completes"));
}

#[test]
fn a_fix_for_a_chart_comes_as_values() {
    let snippets = |template: &str, workload: Value| {
        let input = format!("# Source: {template}\n{workload}");
        let printed = check("-o json", &input).json();
        (printed["workloads"][0]["findings"][0]["fixSnippets"].clone(), check("", &input).stdout)
    };
    let (of_a_subchart, text) = snippets(WEB, classic().unavailable(0));
    let values = "front:\n  strategy:\n    type: RollingUpdate\n    rollingUpdate:\n      maxSurge: 25%\n      maxUnavailable: 1";
    assert_eq!(of_a_subchart[0], values);
    assert_has(&text, &format!("As Helm values, if {WEB} reads them under the usual names:"));
    let (softened, _) = snippets("shop/templates/web.yaml", deployment("web", 4).apart(HOST));
    assert_eq!(softened[0], Value::Null, "add 1 node");
    assert!(softened[1].as_str().unwrap().contains("requiredDuringSchedulingIgnoredDuringExecution: []"), "{softened}");
}
