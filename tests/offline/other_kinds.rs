//! Bare pods, other kinds with a template, and operators' resources: only their placement is judged.

use serde_json::{Value, json};

use crate::reports::{exit_status, reports};
use crate::run;
use crate::stuck::owned_by;
use crate::support::objects::*;

const PLACED: &str = "completes - allow";
const UNPLACED: &str = "stalls - warn";

fn clone_set(replicas: u32) -> Value {
    deployment("web", replicas).apart(HOST).with(json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet"}))
}

fn monitor(kind: &str, spec: Value) -> Value {
    object("monitoring.coreos.com/v1", kind, "main").spec(spec)
}

fn database(instances: u32, affinity: Value) -> Value {
    object("postgresql.cnpg.io/v1", "Cluster", "db").spec(json!({"instances": instances, "affinity": affinity}))
}

fn leader_set(groups: u32, leader: Option<&str>) -> Value {
    let template = |cpu: &str| deployment("web", 1).cpu(cpu)["spec"]["template"].take();
    let templates = json!({"size": 2, "workerTemplate": template("3"), "leaderTemplate": leader.map(template)});
    object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "web")
        .spec(json!({"replicas": groups, "leaderWorkerTemplate": templates}))
}

fn bare_pod(cpu: &str) -> Value {
    object("v1", "Pod", "web").with(deployment("web", 1).cpu(cpu)["spec"]["template"].take())
}

#[test]
fn their_placement_is_judged_and_nothing_is_denied_or_patched() {
    let memory = |amount: &str| json!({"requests": {"memory": amount}});
    let apart = |app: &str| {
        let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app.kubernetes.io/name": app, app: "main"}}});
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    };
    let required = json!({"podAntiAffinityType": "required"});
    for (fits, too_much) in [
        (bare_pod("4"), bare_pod("5")),
        (bare_pod("4").spec(json!({"restartPolicy": "Never"})), bare_pod("5").annotated("helm.sh/hook", "test")),
        (clone_set(3), clone_set(4)),
        (clone_set(3).with(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet"})), clone_set(4).with(json!({"kind": "StatefulSet"}))),
        (clone_set(3), clone_set(4).with(json!({"apiVersion": "v1", "kind": "ReplicationController", "spec": {"selector": {"matchLabels": null, "app": "web"}}}))),
        (leader_set(1, None), leader_set(2, None)),
        (leader_set(2, Some("500m")), leader_set(2, Some("3"))),
        (monitor("Prometheus", json!({"resources": memory("16Gi")})), monitor("Prometheus", json!({"containers": [{"name": "prometheus", "resources": memory("17Gi")}]}))),
        (monitor("Prometheus", json!({"replicas": 3, "affinity": apart("prometheus")})), monitor("Prometheus", json!({"replicas": 2, "shards": 2, "affinity": apart("prometheus")}))),
        (monitor("Alertmanager", json!({"replicas": 3, "affinity": apart("alertmanager")})), monitor("Alertmanager", json!({"replicas": 4, "affinity": apart("alertmanager")}))),
        (monitor("ThanosRuler", json!({})), monitor("ThanosRuler", json!({"nodeSelector": {"pool": "none"}}))),
        (database(3, required.clone()), database(4, required.clone())),
        (database(4, json!({})), database(2, required.clone().with(json!({"topologyKey": ZONE})))),
    ] {
        let [placed] = reports(&[&nodes(3, 1)], std::slice::from_ref(&fits));
        assert_eq!(placed.is(PLACED).0["kind"], fits["kind"]);
        let [unplaced] = reports(&[&nodes(3, 1)], std::slice::from_ref(&too_much));
        let unplaced = unplaced.is(UNPLACED).lacks("\"op\"").lacks("<");
        assert_eq!((&unplaced.0["name"], &unplaced.0["patched"]), (&too_much["metadata"]["name"], &Value::Null));
        assert_eq!(exit_status(&[&nodes(3, 1)], std::slice::from_ref(&too_much), ""), 1);
        assert_eq!(exit_status(&[&nodes(3, 1)], &[too_much], "--mode deny --fail-on deny"), 0);
    }
}

#[test]
fn the_pods_that_it_has_are_not_in_its_own_way_nor_counted_twice() {
    let own =
        |api_version: &str, kind: &str, name: &str, template: &Value| {
            Vec::from_iter((0..3).map(|it| {
                owned_by(pod(&format!("{name}-{it}"), name, it).with(template.clone()), api_version, kind, name)
            }))
        };
    let set = clone_set(3).cpu("2");
    let pods = own("apps.kruise.io/v1alpha1", "CloneSet", "web", &set["spec"]["template"]);
    let [again, neighbour] = reports(&[&nodes(3, 0), &pods], &[set.clone(), deployment("api", 3).cpu("1")]);
    again.is(PLACED);
    neighbour.is("completes completes allow");
    let [beside_a_deployment] = reports(&[&nodes(3, 0), &running(&classic(), "h1", &[0, 1, 2])], &[set]);
    beside_a_deployment.is(UNPLACED);

    let labels = json!({"metadata": {"labels": {"cnpg.io/cluster": "db", "cnpg.io/podRole": "instance"}}});
    let instances = own("postgresql.cnpg.io/v1", "Cluster", "db", &labels);
    let [again] = reports(&[&nodes(3, 0), &instances], &[database(3, json!({"podAntiAffinityType": "required"}))]);
    again.is(PLACED);
    let [again] = reports(&[&[node(0), pod("web", "web", 0).with(bare_pod("3"))]], &[bare_pod("3")]);
    again.is(PLACED);
}

#[test]
fn a_prometheus_stays_where_its_volumes_are() {
    let claim = bound_claim("prometheus-main-db-prometheus-main-0", "ReadWriteOnce", Some((HOST, "node-0")));
    let cluster = [node(0), sized(node(1), json!({"memory": "64Gi"}))];
    let storage = json!({"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}});
    let large = monitor("Prometheus", json!({"resources": {"requests": {"memory": "20Gi"}}, "storage": storage}));
    let [pinned] = reports(&[&cluster, &claim], &[large]);
    pinned.is(UNPLACED).says("volume of prometheus-main-0 can be mounted");
}

#[test]
fn what_is_skipped_is_counted_by_kind_and_odd_shapes_are_no_error() {
    let knative =
        object("serving.knative.dev/v1", "Service", "web").spec(json!({"template": {"spec": {"containers": [{}]}}}));
    let nameless = clone_set(1).pod(json!({"containers": [{"image": "app"}]}));
    let made = owned_by(bare_pod("9"), "apps/v1", "ReplicaSet", "web-h1");
    let others =
        [object("v1", "ConfigMap", "a"), object("v1", "ConfigMap", "b"), knative, nameless, made, quota(json!({}))];
    let input = list(&[&others[..], &[deployment("api", 1)]].concat()).to_string();
    let printed = run("check -f - --nodes 1 -o json", input.as_bytes()).succeeded();
    assert_eq!(printed.json()["skipped"], json!({"CloneSet": 1, "ConfigMap": 2, "Pod": 1, "Service": 1}));
    assert!(printed.stderr.contains("this CloneSet was not judged"), "{printed:?}");
    let text = run("check -f - --nodes 1", input.as_bytes()).stdout;
    assert!(
        text.ends_with("Skipped: 1 CloneSet, 2 ConfigMap, 1 Pod, 1 Service.\n1 workload checked, 0 failed.\n"),
        "{text}"
    );

    for mistyped in [json!({"resources": {"requests": {"memory": "4GB"}}}), json!({"replicas": "5"})] {
        let refused = run("check -f - --nodes 1", monitor("Prometheus", mistyped).to_string().as_bytes());
        assert!(refused.code == Some(2) && refused.stderr.contains("Prometheus shop/main is invalid"), "{refused:?}");
    }
    for odd in [json!(7), json!("text"), json!([1]), json!({"a": [null]})] {
        let fields = "affinity containers storage resources podMetadata topologySpreadConstraints leaderWorkerTemplate template selector shards";
        for (field, object) in fields.split(' ').flat_map(|field| {
            [monitor("Prometheus", json!({})), database(1, json!({})), leader_set(1, None), clone_set(1)]
                .map(|it| (field, it))
        }) {
            let output = run("check -f - --nodes 1", object.spec(json!({field: odd})).to_string().as_bytes());
            assert!(matches!(output.code, Some(0..=2)), "{field}: {output:?}");
        }
    }
}

#[test]
fn fix_and_place_leave_them_as_they_are() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, list(&[clone_set(4), bare_pod("1"), deployment("api", 3).apart(HOST)]).to_string()).unwrap();
    for command in ["check --fix", "place --in-place --even-over node"] {
        run(&format!("{command} --nodes 3 -f {}", file.path().display()), b"");
        let written: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        assert_eq!([&written["items"][0], &written["items"][1]], [&clone_set(4), &bare_pod("1")]);
        assert!(written["items"][2]["spec"]["strategy"].is_object(), "{written}");
    }
}
