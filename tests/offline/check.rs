//! `elbowroom check`, as a program.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::control_plane::Output;
use crate::support::objects::*;
use crate::support::server::elbowroom;
use crate::support::{in_repository, items, read_yaml, text, yaml_documents};
use crate::{assert_text, run};

fn deadlock() -> String {
    std::fs::read_to_string(in_repository("examples/demo/1-deadlock.yaml")).unwrap()
}

fn check(flags: &str, input: impl AsRef<[u8]>) -> Output {
    run(&format!("check -f - --nodes 3 {flags}"), input.as_ref())
}

fn stream(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("---\n{document}\n")).collect()
}

#[test]
fn the_text_points_at_lines() {
    let output = run("check -f examples/demo/ --snapshot examples/demo/cluster.yaml", b"");
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("has no pods"));
    assert_text("check.txt", &output.stdout);
}

#[test]
fn explain_draws_the_rollout() {
    let drawn = run("check -f examples/demo/2-written-zero.yaml --nodes 3 --zones 3 --explain", b"").stdout;
    assert_text("explain.txt", &drawn);
    assert!(std::fs::read_to_string(in_repository("README.md")).unwrap().contains(&drawn));

    let surging = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    let crowded =
        deployment("crowded", 40).pod(json!({"topologySpreadConstraints": [hard_spread("crowded", ZONE)]})).apart(HOST);
    let workloads = stream(&[
        crowded,
        stateful_set("db", 2).apart(ZONE),
        workload("DaemonSet", "agent").host_port(9100).spec(surging),
    ]);
    assert_text(
        "explain-large.txt",
        &run("check -f - --nodes 31 --zones 3 --explain --spread off", workloads.as_bytes()).stdout,
    );
}

#[test]
fn sarif_and_junit_carry_the_findings_as_text() {
    let sarif = run("check -f examples/demo/2-written-zero.yaml --nodes 3 -o sarif", b"").json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        (text(&sarif["version"]), text(&result["ruleId"]), text(&result["level"])),
        ("2.1.0", "rollout-deadlock", "error")
    );
    let region = json!({"startLine": 22, "startColumn": 1, "endLine": 22, "endColumn": 25});
    let place = json!({"artifactLocation": {"uri": "examples/demo/2-written-zero.yaml"}, "region": region});
    assert_eq!(result["locations"][0]["physicalLocation"], place);
    assert_text(
        "junit.xml",
        &check("-o junit", stream(&[deployment("a<&\">\u{1}", 4).apart(HOST), deployment("fine", 1)])).stdout,
    );
}

#[test]
fn sarif_describes_its_rules_and_an_alert_keeps_its_fingerprint_through_edits() {
    let sarif = |input: &[Value], nodes: u32| {
        run(&format!("check -f - --nodes {nodes} -o sarif"), stream(input).as_bytes()).json()["runs"][0].take()
    };
    let fingerprints = |run: &Value| {
        Vec::from_iter(items(&run["results"]).map(|it| it["partialFingerprints"]["primaryLocationLineHash"].clone()))
    };
    let [web, api] = ["web", "api"].map(|name| deployment(name, 5).apart(HOST));
    let (alone, beside) = (sarif(std::slice::from_ref(&web), 3), sarif(&[api, web], 4));
    assert!(fingerprints(&alone)[0].is_string() && fingerprints(&beside)[0] != fingerprints(&beside)[1]);
    assert_eq!(fingerprints(&alone)[0], fingerprints(&beside)[1]);
    let rule = &alone["tool"]["driver"]["rules"][0];
    assert_eq!(rule["shortDescription"]["text"], "Some replicas would stay Pending.");
    assert!(
        rule["fullDescription"]["text"].is_string() && text(&rule["help"]["text"]).contains("Usual fixes: Add nodes")
    );
}

#[test]
fn the_yaml_is_ready_to_commit() {
    let odd_strings = object("v1", "ConfigMap", "odd")
        .with(json!({"data": {"a": "off", "b": "0644", "c": "1e3", "d": "x\n y\n", "e": "", "f": "y"}}));
    let output = check("--zones 3 -o yaml", format!("{}{}", deadlock(), stream(std::slice::from_ref(&odd_strings))));
    let [fixed, other] = &yaml_documents(&output.stdout)[..] else { panic!("{output:?}") };
    assert_eq!((&fixed["metadata"], other), (&json!({"name": "web"}), &odd_strings));
    assert_eq!(fixed["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], "34%");
    assert_eq!(items(&fixed["spec"]["template"]["spec"]["topologySpreadConstraints"]).count(), 2);
    let again = check("--zones 3 -o json", &output.stdout).succeeded().json();
    assert_eq!((&again["workloads"][0]["action"], &again["workloads"][0]["patched"]), (&json!("allow"), &Value::Null));
}

#[test]
fn fail_on_sets_the_exit_status() {
    let once = [&bound_claim("data", "ReadWriteOnce", None)[..], &[deployment("web", 1).claim("data")]].concat();
    let inputs = [
        stream(&[classic().unavailable(0)]),
        deadlock(),
        stream(&once),
        stream(&[deployment("web", 1).apart("node")]),
        stream(&[deployment("web", 1)]),
    ];
    for (level, codes) in [
        ("never", [0; 5]),
        ("deny", [1, 0, 0, 0, 0]),
        ("stall", [1, 1, 0, 0, 0]),
        ("may-stall", [1, 1, 1, 0, 0]),
        ("warning", [1, 1, 1, 1, 0]),
    ] {
        assert_eq!(
            inputs.each_ref().map(|input| check(&format!("--fail-on {level}"), input).code.unwrap()),
            codes,
            "{level}"
        );
    }
}

#[test]
fn other_objects_in_the_input_count() {
    let first = |documents: &[Value]| check("-o json", stream(documents)).json()["workloads"][0].take();
    assert_eq!(first(&[deployment("web", 2), quota(json!({"pods": 2}))])["findings"][0]["code"], "quota-exhausted");
    assert_eq!(
        first(&[deployment("web", 2).apart(HOST), autoscaler("web", 9)])["findings"][0]["code"],
        "hpa-exceeds-room"
    );
    assert_eq!(first(&[classic(), namespace(NAMESPACE).labelled("elbowroom.dev/mode", "deny")])["action"], "deny");
    let beside_db = deployment("web", 1).pod(json!({"affinity": {"podAffinity": {REQUIRED: [term("db", HOST)]}}}));
    assert_eq!(first(&[beside_db.clone(), deployment("db", 1)])["apply"], "completes");
    assert_eq!(first(&[beside_db])["apply"], "stalls");
}

#[test]
fn files_as_people_have_them_give_the_same_result() {
    let result = |input: &[u8]| {
        let output = check("--node-room cpu=1 -o json", input);
        let mut report = output.json()["workloads"][0].take();
        (output.code, ["name", "apply", "nextRollout", "action", "findings"].map(|field| report[field].take()))
    };
    let clean = deadlock();
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).encode_utf16().flat_map(order).collect::<Vec<_>>()
    };
    let as_json = read_yaml(in_repository("examples/demo/1-deadlock.yaml")).remove(0);
    let anchored = clean
        .replacen("matchLabels: {app: web}", "matchLabels: &labels {app: web}", 1)
        .replace("labels: {app: web}\n    spec", "labels: {<<: *labels}\n    spec");
    let others = "apiVersion: example.test/v1\nkind: Deployment\nspec: {affinity: 7}\n---\napiVersion: v1\nkind: ConfigMap\ndata: {t: '{{ .x }}'}\n";
    for (name, variant) in [
        ("CRLF", clean.replace('\n', "\r\n").into_bytes()),
        ("a byte-order mark", format!("\u{feff}{clean}").into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("empty documents", format!("---\n---\n# nothing\n---\n{clean}...\n---\n").into()),
        ("other kinds", format!("{others}---\n{clean}").into()),
        ("JSON with tabs", format!("{as_json:#}").replace("  ", "\t").into()),
        ("a List", list(std::slice::from_ref(&as_json)).to_string().into()),
        ("anchors", anchored.into()),
        ("a whole float", clean.replace("replicas: 3", "replicas: 3.0").into()),
        ("a commit", clean.replace("  name: web\n", "  name: web\n  labels: {commit: 12e4567, team: oN}\n").into()),
        ("many comments", clean.replace("spec:\n", &format!("spec:\n{}", "# note\n".repeat(200))).into()),
        ("a number", clean.replace("100m", "0.1").into()),
        (
            "nulls",
            clean
                .replace("      containers:", "      tolerations:\n      nodeSelector: null\n      containers:")
                .replace("  replicas", "  strategy: ~\n  replicas")
                .into(),
        ),
        ("a newer field", clean.replace("  replicas:", "  quorumPolicy: Lax\n  replicas:").into()),
    ] {
        assert_eq!(result(&variant), result(clean.as_bytes()), "{name}");
    }
}

#[test]
fn bad_input_names_the_file_the_line_and_the_cause() {
    let clean = deadlock();
    let levels: String = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(",")))
        .collect();
    for (input, complaint) in [
        (
            clean.replace("replicas: 3", "replicas: {{ .Values.replicas }}"),
            "<stdin>:7: this is an unrendered Helm template",
        ),
        (
            format!("{{{{- if .Values.enabled }}}}\n{clean}{{{{- end }}}}\n"),
            "<stdin>:1: this is an unrendered Helm template",
        ),
        (
            clean.replace("apps/v1", "extensions/v1beta1"),
            "<stdin>:2: Kubernetes does not serve a Deployment in extensions/v1beta1",
        ),
        (
            clean.replace("kind: Deployment", "kind: deployment"),
            "<stdin>:3: unknown kind `deployment`; the nearest valid name is `Deployment`",
        ),
        (
            clean.replace("kind: Deployment", "kind: Ｄｅｐｌｏｙｍｅｎｔ"),
            "<stdin>:3: unknown kind `Ｄｅｐｌｏｙｍｅｎｔ`; Kubernetes has none such in apps/v1",
        ),
        (clean.replace("100m", "100 m"), "<stdin>:18: cpu: \"100 m\" is not a quantity"),
        (
            clean.replace("topologyKey", "topologykey"),
            "<stdin>:22: unknown field `topologykey`; the nearest valid name is `topologyKey`",
        ),
        (
            clean.replace("IgnoredDuringExecution", ""),
            "<stdin>:21: unknown field `requiredDuringScheduling`; the nearest",
        ),
        (
            clean.replace("affinity:", "afinity:"),
            "<stdin>:19: unknown field `afinity`; the nearest valid name is `affinity`",
        ),
        (
            clean.replace("                matchLabels", "              matchLabels"),
            "<stdin>:24: `matchLabels` does not belong here",
        ),
        (
            clean.replace("        podAntiAffinity", "      podAntiAffinity"),
            "<stdin>:20: `podAntiAffinity` does not belong here",
        ),
        (
            clean.replace("  replicas: 3", "  strategy: {maxUnavailable: 1}"),
            "<stdin>:7: `maxUnavailable` does not belong here",
        ),
        (clean.replace("labels: {app: web}", "labels: {app: 1.0}"), "<stdin>:12: app: invalid type"),
        (
            clean.replace("labels: {app: web}", "labels: {app: other}"),
            "<stdin>:8: Deployment default/web is invalid: spec.selector does not match",
        ),
        (clean.replace("  replicas", "\treplicas"), "<stdin>:7: "),
        (clean.replace("metadata:\n  name: web\n", ""), "is invalid: missing field `metadata`\n"),
        ("replicas: 3\n".into(), "<stdin>:1: this is no Kubernetes object"),
        (format!("a0: &a0 [x]\n{levels}"), "too large or too complex"),
        ("# nothing\n".into(), "no Deployment, StatefulSet, DaemonSet"),
    ] {
        let output = check("", &input);
        assert!(
            output.code == Some(2) && output.stdout.is_empty() && output.stderr.contains(complaint),
            "{complaint}: {output:?}"
        );
    }
    let no_nodes = run("check -f - --snapshot examples/demo/4-plain.yaml", clean.as_bytes());
    assert!(no_nodes.code == Some(2) && no_nodes.stderr.contains("has no nodes"), "{no_nodes:?}");
    assert!(run("check -f -", clean.as_bytes()).stderr.contains("found no cluster"));
}

#[test]
fn it_has_the_habits_of_a_command() {
    for command in ["serve", "check", "audit", "snapshot", "certs", "completions"] {
        assert!(run(&format!("{command} --help"), b"").succeeded().stdout.contains("Examples:"), "{command}");
    }
    let help = run("serve --help", b"").stdout;
    assert_eq!(help.matches("\n      --").count(), help.matches("[env: ELBOWROOM_").count());
    assert!(run("completions zsh", b"").succeeded().stdout.contains("--without-zone"));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = elbowroom();
    command
        .args(["check", "--nodes", "3", "-f"])
        .arg(in_repository("examples/demo"))
        .stdout(writer)
        .stderr(Stdio::piped());
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), Vec::new()));
}

#[test]
fn aliases_are_bounded_over_the_whole_input() {
    let repeated = |what: &str, times| {
        format!("kind: Notes\napiVersion: example.test/v1\na: &a {what}\nb: [{}]\n", "*a,".repeat(times))
    };
    let long_text = repeated(&"x".repeat(50_000), 17_000);
    let modest = repeated(&format!("[{}]", "{},".repeat(100)), 100);
    let chain: String = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    let folder = tempfile::tempdir().unwrap();
    (0..20).for_each(|index| std::fs::write(folder.path().join(format!("{index}.yaml")), &modest).unwrap());
    let snapshot = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&snapshot, &long_text).unwrap();
    for output in [
        check("", &long_text),
        check("", format!("{modest}---\n").repeat(20)),
        check("", format!("a0: &a0 x\n{chain}")),
        run(&format!("check --nodes 3 -f {}", folder.path().display()), b""),
        run(&format!("audit --snapshot {}", snapshot.path().display()), b""),
    ] {
        assert!(output.code == Some(2) && output.stderr.contains("too large or too complex"), "{output:?}");
    }
    assert_eq!(check("", format!("{modest}---\n{}", deadlock())).code, Some(1));
}
