//! `elbowroom place`

use serde_json::{Value, json};

use crate::support::control_plane::Output;
use crate::support::landings::{busy_and_idle, load, preferring};
use crate::support::objects::*;
use crate::support::{in_repository, read_yaml, yaml_documents};
use crate::{assert_text, run};

fn place_text(cluster: &[Value], manifest: &str, wishes: &str) -> Output {
    let snapshot = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&snapshot, list(cluster).to_string()).unwrap();
    run(&format!("place -f - --snapshot {} {wishes}", snapshot.path().display()), manifest.as_bytes())
}

fn place(cluster: &[Value], workload: &Value, wishes: &str) -> Output {
    place_text(cluster, &format!("{workload:#}"), wishes)
}

fn placed(cluster: &[Value], workload: &Value, wishes: &str) -> Value {
    yaml_documents(&place(cluster, workload, wishes).succeeded().stdout).remove(0)
}

const WEB: &str = "# The shop's front.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 5 # at peak
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          image: 'example.test/app:1'
";

#[test]
fn one_on_demand_and_the_rest_on_spot() {
    let wishes = "--prefer capacity=spot --at-least 1:capacity=normal";
    let output = place_text(&busy_and_idle(), WEB, wishes).succeeded();
    assert_text("place.txt", &format!("{}\n{}", output.stdout, output.stderr));
    assert_eq!(place_text(&busy_and_idle(), &output.stdout, wishes).stdout, output.stdout);
}

#[test]
fn a_second_run_changes_nothing() {
    for wishes in
        ["--one-per node --even-over zone", "--at-least 4:capacity=spot", "--prefer capacity=spot --prefer zone=zone-a"]
    {
        for workload in [preferring(deployment("web", 5), &[("normal", 10)]), stateful_set("web", 5)] {
            let once = placed(&busy_and_idle(), &workload, wishes);
            assert_ne!(once, workload);
            assert_eq!(placed(&busy_and_idle(), &once, wishes), once, "{wishes}");
        }
    }
}

#[test]
fn the_strategy_changes_only_where_the_wish_needs_it() {
    assert_eq!(placed(&nodes(3, 3), &deployment("web", 3), "--one-per node")["spec"].get("strategy"), None);
    let large = placed(&nodes(3, 3), &deployment("web", 3).cpu("3"), "--one-per node");
    assert_eq!(large["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 1);
    // The pods that run repel the new ones, whichever revision those are.
    let running = [nodes(3, 3), running(&classic(), "one", &[0, 1, 2])].concat();
    assert_eq!(
        placed(&running, &classic(), "--one-per node")["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"],
        1
    );
}

#[test]
fn a_floor_holds_at_the_autoscalers_fewest_replicas() {
    let cluster = [busy_and_idle(), vec![autoscaler("web", 9).spec(json!({"minReplicas": 3}))]].concat();
    let spec =
        placed(&cluster, &deployment("web", 6), "--at-least 1:capacity=normal")["spec"]["template"]["spec"].take();
    assert_eq!(spec["topologySpreadConstraints"][0]["maxSkew"], 2);
}

#[test]
fn an_impossible_wish_gets_its_reason_and_no_manifest() {
    let on_delete = stateful_set("db", 2).spec(json!({"updateStrategy": {"type": "OnDelete"}}));
    let owner = json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true}]});
    let piled = ["db-0", "db-1"].map(|name| pod(name, "db", 0).with(json!({"metadata": owner})));
    let frozen_pile = [nodes(3, 3), piled.into(), vec![on_delete.clone()]].concat();
    let full_zone = [nodes(3, 3), vec![load(2, "4", "1Gi")]].concat();
    for (cluster, workload, wishes, reason) in [
        (busy_and_idle(), deployment("web", 4), "--one-per zone", "would not finish"),
        (full_zone, deployment("web", 4).cpu("1"), "--even-over zone", "would not finish"),
        (busy_and_idle(), deployment("web", 2), "--at-least 3:capacity=spot", "has only 2 replicas"),
        (busy_and_idle(), deployment("web", 2), "--prefer capacity=sport", "The nearest is spot."),
        (nodes(3, 0), deployment("web", 2), "--even-over zone", "No node has the label topology.kubernetes.io/zone"),
        (busy_and_idle(), deployment("web", 4), "--even-over capacity --at-least 3:capacity=spot", "would not be even"),
        (
            busy_and_idle(),
            deployment("web", 4),
            "--at-least 3:capacity=spot --at-least 3:capacity=normal",
            "would not finish",
        ),
        (frozen_pile, on_delete, "--even-over zone", "keep some where they are"),
        (busy_and_idle(), workload("DaemonSet", "web"), "--one-per node", "no replicas to place"),
    ] {
        let output = place(&cluster, &workload, wishes);
        assert_eq!((output.code, output.stdout.as_str()), (Some(1), ""), "{wishes}: {output:?}");
        assert!(output.stderr.replace('\n', " ").contains(reason), "{wishes}: {}", output.stderr);
    }
}

#[test]
fn it_asks_which_workload_and_leaves_the_others_alone() {
    let two = format!("{WEB}---\n{}", WEB.replace("web", "api"));
    let unpicked = place_text(&nodes(5, 0), &two, "--one-per node");
    assert_eq!((unpicked.code, unpicked.stderr.contains("deployment/web, deployment/api")), (Some(2), true));
    let picked = place_text(&nodes(5, 0), &two, "--one-per node --workload api").succeeded().stdout;
    assert!(picked.starts_with(&format!("{WEB}---\n")) && picked.contains("podAntiAffinity"), "{picked}");
    for wishes in ["", "--at-least capacity=spot", "--at-least 0:a=b", "--prefer spot", "--one-per a=b"] {
        assert_eq!(place_text(&nodes(5, 0), WEB, wishes).code, Some(2), "{wishes}");
    }
}

#[test]
fn the_spot_recipe_is_what_place_writes() {
    let key = "karpenter.sh/capacity-type";
    let recipe = "examples/recipes/on-demand-and-spot.yaml";
    let wishes = format!("--prefer {key}=spot --at-least 1:{key}=on-demand");
    let output = run(&format!("place -f {recipe} --snapshot examples/recipes/cluster.yaml {wishes}"), b"").succeeded();
    assert_eq!(output.stdout, std::fs::read_to_string(in_repository(recipe)).unwrap());
}

#[test]
fn a_wish_that_the_result_defeats_is_refused_with_the_reason() {
    let spelt_twice = |(index, node): (usize, Value)| match index {
        0..3 => node.labelled("ikind", "normal"),
        _ => node.labelled("iKind", "spot"),
    };
    let spelt_twice: Vec<_> = nodes(6, 3).into_iter().enumerate().map(spelt_twice).collect();
    let mut with_two_values = spelt_twice.clone();
    with_two_values[2] = with_two_values[2].take().labelled("ikind", "large");
    let on_spot = "--at-least 1:capacity=normal --prefer capacity=spot";
    let mismatched = "--at-least 1:ikind=normal --prefer iKind=spot";
    for (cluster, workload, wishes, reasons) in [
        (&spelt_twice, deployment("web", 5), mismatched, &["require other nodes", "spelt iKind on 3 nodes"][..]),
        (&with_two_values, deployment("web", 5), mismatched, &["lack the label ikind", "spelt iKind on 3 nodes"]),
        (&spelt_twice, deployment("web", 5), "--prefer ikind=spot", &["No node has", "spelt iKind on 3 nodes"]),
        (&busy_and_idle(), deployment("web", 1), on_spot, &["No replica could run on the preferred"]),
        (&busy_and_idle(), deployment("web", 1).cpu("3"), "--prefer capacity=spot", &["lack room"]),
    ] {
        let output = place(cluster, &workload, wishes);
        let said = output.stderr.replace('\n', " ");
        assert!(output.code == Some(1) && output.stdout.is_empty(), "{wishes}: {output:?}");
        assert!(reasons.iter().all(|reason| said.contains(reason)), "{wishes}: {said}");
    }
    assert!(
        place(&spelt_twice, &deployment("web", 2), "--prefer iKind=spot").succeeded().stderr.contains("spelt ikind")
    );
}

#[test]
fn a_rollout_is_kept_even_by_the_hash_that_argo_gives_its_pods() {
    let rollout = |strategy| argo_rollout(deployment("web", 6), strategy);
    for strategy in [json!({"canary": {}}), json!({"blueGreen": {}})] {
        let written = placed(&nodes(3, 3), &rollout(strategy), "--even-over node");
        let spread = &written["spec"]["template"]["spec"]["topologySpreadConstraints"][0];
        assert_eq!(spread["matchLabelKeys"], json!(["rollouts-pod-template-hash"]), "{written}");
    }
}

/// The lines under one heading, as one text.
fn section(said: &str, heading: &str) -> String {
    let lines = said.lines().skip_while(|line| line.trim() != format!("{heading}:")).skip(1);
    lines.take_while(|line| line.starts_with("    ")).map(str::trim).collect::<Vec<_>>().join(" ")
}

fn autoscaled(most: u32) -> Vec<Value> {
    [busy_and_idle(), vec![autoscaler("web", most).spec(json!({"minReplicas": 2}))]].concat()
}

const ON_SPOT: &str = "--at-least 1:capacity=normal --prefer capacity=spot";

#[test]
fn beside_an_autoscaler_it_forecasts_both_ends_and_the_way_back() {
    assert_text("place-autoscaled.txt", &place_text(&autoscaled(20), WEB, ON_SPOT).succeeded().stderr);
}

#[test]
fn what_an_autoscaler_undoes_is_not_guaranteed() {
    for workload in
        [deployment("web", 6), stateful_set("web", 6), argo_rollout(deployment("web", 6), json!({"canary": {}}))]
    {
        let target = json!({"apiVersion": workload["apiVersion"], "kind": workload["kind"]});
        let cluster =
            [busy_and_idle(), vec![autoscaler("web", 9).spec(json!({"minReplicas": 2, "scaleTargetRef": target}))]];
        let said =
            place(&cluster.concat(), &workload, "--at-least 1:capacity=normal --even-over zone").succeeded().stderr;
        let guaranteed = section(&said, "Guaranteed");
        assert!(!guaranteed.contains("At least") && !guaranteed.contains("at most one"), "{said}");
        assert_eq!(said.contains("--keep-spread"), workload["kind"] == "Deployment", "{said}");
    }
    let apart = place(&autoscaled(5), &deployment("web", 3), "--one-per node").succeeded().stderr;
    assert!(section(&apart, "Guaranteed").contains("No two replicas"), "{apart}");
}

#[test]
fn a_maximum_that_does_not_fit_is_named_and_the_way_back_starts_from_today() {
    let said = place(&autoscaled(900), &deployment("web", 6), ON_SPOT).succeeded().stderr;
    let range = section(&said, "Across its autoscaler's range");
    assert!(
        range.contains("then 3 of 6") && range.ends_with("No landing of 900 replicas is forecast on today's nodes."),
        "{said}"
    );
}

/// The manifests of the split that it shows.
fn split_of(workload: &Value, said: &str) -> Vec<Value> {
    let fields = said.split_once("\n  metadata:\n").map_or(String::new(), |(_, rest)| format!("metadata:\n{rest}"));
    let fields: Vec<_> = fields.lines().enumerate().map(|(at, line)| if at == 0 { line } else { &line[2..] }).collect();
    yaml_documents(&fields.join("\n")).into_iter().map(|part| workload.clone().with(part)).collect()
}

#[test]
fn the_split_is_shown_where_one_deployment_falls_short_and_two_would_run() {
    let secret = |it: Value| it.container(json!({"env": [{"name": "KEY", "value": "hunter2"}]}));
    for (cluster, workload, wishes, replicas) in [
        (autoscaled(20), secret(deployment("web", 5)), ON_SPOT, &[1, 4][..]),
        (busy_and_idle(), deployment("web", 5), "--at-least 3:capacity=normal --prefer capacity=spot", &[3, 2]),
        (busy_and_idle(), deployment("web", 5), ON_SPOT, &[]),
        (busy_and_idle(), deployment("web", 1), ON_SPOT, &[]),
        (autoscaled(20), deployment("web", 5), "--at-least 1:capacity=normal --prefer capacity=sport", &[]),
        (busy_and_idle(), stateful_set("web", 5), "--at-least 3:capacity=normal --prefer capacity=spot", &[]),
        (
            busy_and_idle(),
            deployment("web", 5),
            "--at-least 3:capacity=normal --prefer capacity=spot --one-per node",
            &[],
        ),
        (busy_and_idle(), deployment("web", 4).cpu("3"), "--at-least 3:capacity=normal --prefer capacity=spot", &[]),
    ] {
        let said = place(&cluster, &workload, wishes).stderr;
        let parts = split_of(&workload, &said);
        assert_eq!(
            parts.iter().map(|part| part["spec"]["replicas"].as_u64().unwrap()).collect::<Vec<_>>(),
            replicas,
            "{said}"
        );
        assert!(!said.contains("hunter2"));
        let input: Vec<_> = parts.iter().map(|part| (part, None)).collect();
        for report in
            if parts.is_empty() { Vec::new() } else { crate::engine(&cluster, &[]).check_all(&input).unwrap() }
        {
            assert_eq!((&report["nextRollout"], &report["action"]), (&json!("completes"), &json!("allow")), "{report}");
        }
    }
}

#[test]
fn the_split_recipe_is_what_place_shows() {
    let key = "karpenter.sh/capacity-type";
    let [whole, recipe] = ["on-demand-and-spot.yaml", "base-and-rest.yaml"]
        .map(|name| read_yaml(in_repository("examples/recipes").join(name)));
    let hpa = recipe[2].clone().spec(json!({"scaleTargetRef": {"name": "web"}, "minReplicas": 2, "maxReplicas": 20}));
    let wishes = format!("--prefer {key}=spot --at-least 1:{key}=on-demand");
    let whole = whole[0].clone().spec(json!({"replicas": null}));
    let input = list(&[whole.clone(), hpa]).to_string();
    let said = run(&format!("place -f - --snapshot examples/recipes/cluster.yaml {wishes}"), input.as_bytes())
        .succeeded()
        .stderr;
    assert_eq!(split_of(&whole, &said), recipe[..2], "{said}");
}
