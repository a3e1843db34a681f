//! The server's own audit, as its operator meets it: gauges, Events and policy reports.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::control_plane::{ControlPlane, path_of};
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{items, text, wait_until};

const BRISK: [&str; 3] = ["--audit=on", "--audit-settle-seconds=1", "--audit-lease-seconds=3"];
/// Group, version, kind and plural.
const OLDER: [&str; 4] = ["wgpolicyk8s.io", "v1alpha2", "PolicyReport", "policyreports"];
const NEWER: [&str; 4] = ["openreports.io", "v1alpha1", "Report", "reports"];

/// It rolls on four nodes, and deadlocks on three.
fn web() -> Value {
    classic().unavailable(0)
}

/// What Kubernetes will never place, and elbowroom does not judge.
fn foreign(name: &str) -> Value {
    deployment(name, 1).pod(json!({"schedulerName": "another"}))
}

/// The workloads in trouble, each as `name code`.
fn gauges(server: &Server) -> Vec<String> {
    let metrics = server.admin("/metrics").body;
    let series = metrics.lines().filter(|line| line.starts_with("elbowroom_workload_trouble{"));
    let mut troubles: Vec<_> = series
        .map(|line| line.split('"').collect::<Vec<_>>())
        .map(|parts| format!("{} {}", parts[5], parts[7]))
        .collect();
    troubles.sort();
    troubles
}

impl ControlPlane {
    fn replica(&self, flags: &[&str]) -> Server {
        Server::start(self.shipped_command().args(flags)).ready()
    }

    /// The schema has the fields that we write, with the values that the real one allows.
    fn serve_reports(&self, [group, version, kind, plural]: [&str; 4]) {
        let one_of = |values: &[&str]| json!({"type": "string", "enum": values});
        let [string, integer] = ["string", "integer"].map(|kind| json!({"type": kind}));
        let timestamp = json!({"type": "object", "required": ["seconds", "nanos"], "properties": {"seconds": integer, "nanos": integer}});
        let result = json!({"type": "object", "required": ["policy"], "properties": {
            "policy": string, "source": string, "category": string, "message": string, "timestamp": timestamp,
            "result": one_of(&["pass", "fail", "warn", "error", "skip"]),
            "severity": one_of(&["critical", "high", "medium", "low", "info"])}});
        let schema = json!({"type": "object", "properties": {
            "scope": {"type": "object", "additionalProperties": string},
            "summary": {"type": "object", "additionalProperties": integer},
            "results": {"type": "array", "items": result}}});
        let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"));
        self.put(&definition.spec(json!({
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]})));
        let path = format!("/apis/{group}/{version}/{plural}");
        wait_until("the CRD is served", || self.call("GET", &path, &Value::Null).is_ok());
    }

    fn reports(&self, [group, version, kind, _]: [&str; 4]) -> Vec<Value> {
        self.list(&format!("{group}/{version}"), kind, "")
    }

    /// The audit's Events about one workload, oldest first, each as `type reason`.
    fn told_of(&self, name: &str) -> Vec<String> {
        let mut events = self.list("events.k8s.io/v1", "Event", "");
        events.retain(|event| {
            event["reportingController"] == "elbowroom.dev/audit" && event["regarding"]["name"] == name
        });
        events.sort_by_key(|event| text(&event["eventTime"]).to_owned());
        events.iter().map(|event| format!("{} {}", text(&event["type"]), text(&event["reason"]))).collect()
    }

    /// It leaves `web` no node to spare.
    fn spare_node(&self) -> Value {
        let taken = self.places_of(&web(), HOST);
        nodes(4, 0).into_iter().find(|node| !taken.iter().any(|name| node["metadata"]["name"] == **name)).unwrap()
    }

    /// Once a trouble that starts now has been told, so has any that was on its way.
    fn let_it_tell_all(&self, marker: &str) {
        self.put(&foreign(marker));
        wait_until("the marker is told of", || self.told_of(marker) == ["Warning NotJudged"]);
    }
}

#[test]
fn a_lost_node_shows_as_a_gauge_an_event_and_a_report_until_it_is_back() {
    let plane = ControlPlane::start(&nodes(4, 0));
    plane.serve_reports(OLDER);
    let server = plane.install(&BRISK);
    plane.roll_out(&web());
    plane.put(&namespace("exempt").labelled("elbowroom.dev/mode", "off"));
    for namespace in ["exempt", "kube-system", "elbowroom"] {
        plane.put(&foreign("quiet").with(json!({"metadata": {"namespace": namespace}})));
    }
    let (spare, admitted) = (plane.spare_node(), plane.get(&web())["metadata"].take());

    plane.delete(&spare);
    wait_until("all three tell of it", || {
        gauges(&server) == ["web rollout-deadlock"]
            && plane.told_of("web") == ["Warning NextRolloutStalls"]
            && plane.reports(OLDER).len() == 1
    });
    let described = plane.kubectl("describe deployment web").succeeded().stdout;
    assert!(described.contains("Fix: set spec.strategy") && described.contains("[rollout-deadlock]"), "{described}");
    plane.serve_reports(NEWER);
    wait_until("a CRD that comes later gets its report", || plane.reports(NEWER).len() == 1);
    for report in [OLDER, NEWER].map(|api| plane.reports(api).remove(0)) {
        assert_eq!((&report["scope"]["uid"], &report["summary"]["fail"]), (&admitted["uid"], &json!(1)), "{report}");
        let results: Vec<_> = items(&report["results"]).map(|it| (text(&it["policy"]), text(&it["result"]))).collect();
        assert_eq!(results, [("rollout-deadlock", "fail")]);
    }

    plane.put(&spare);
    let has_no_reports = || plane.reports(OLDER).is_empty() && plane.reports(NEWER).is_empty();
    wait_until("all three clear", || {
        gauges(&server).is_empty()
            && plane.told_of("web") == ["Warning NextRolloutStalls", "Normal Recovered"]
            && has_no_reports()
    });
    assert_eq!(plane.get(&web())["metadata"]["generation"], admitted["generation"]);

    // What is not judged does not pass, and what is deleted has not recovered.
    let longest = "x".repeat(253);
    let unjudged = foreign("other").with(json!({"metadata": {"name": longest}}));
    plane.put(&unjudged);
    wait_until("it is reported", || plane.reports(NEWER).len() == 1 && plane.told_of(&longest).len() == 1);
    assert_eq!(plane.reports(NEWER)[0]["results"][0]["result"], "error");
    plane.delete(&unjudged);
    wait_until("its report goes with it", has_no_reports);
    assert_eq!(plane.told_of(&longest), ["Warning NotJudged"]);
    assert!(!server.log().contains("WARN"), "{}", server.log());
}

#[test]
fn a_new_leader_tells_nothing_twice_and_loses_nothing() {
    let plane = ControlPlane::start(&nodes(4, 0));
    plane.install_accounts();
    plane.roll_out(&web());
    let first = plane.replica(&BRISK);
    plane.let_it_tell_all("lasting");
    let second = plane.replica(&BRISK);
    let spare = plane.spare_node();
    plane.delete(&spare);
    wait_until("the leader tells of it", || plane.told_of("web").len() == 1);
    assert_eq!((gauges(&first).len(), gauges(&second).len()), (2, 0));

    // As if it had died with two Events written down, and one of them sent.
    drop(first);
    let mut sent = plane.list("events.k8s.io/v1", "Event", NAMESPACE);
    sent.retain(|event| event["reason"] == "NotJudged");
    let sent = sent.remove(0).with(json!({"metadata": {"resourceVersion": null, "uid": null, "managedFields": null}}));
    let unsent = sent.clone().with(json!({"metadata": {"name": "unsent"}, "regarding": {"name": "unsent"}}));
    let ledger = object("v1", "ConfigMap", "elbowroom-audit").with(json!({"metadata": {"namespace": "elbowroom"}}));
    plane.patch(&ledger, json!({"data": {"owed": json!([sent, unsent]).to_string()}}));
    plane.put(&spare);
    plane.let_it_tell_all("new");
    wait_until("the recovery is told", || plane.told_of("web").len() > 1);
    assert_eq!(plane.told_of("web"), ["Warning NextRolloutStalls", "Normal Recovered"]);
    assert_eq!([plane.told_of("lasting"), plane.told_of("unsent")], [["Warning NotJudged"]; 2]);
    assert_eq!(gauges(&second), ["lasting not-judged", "new not-judged"]);
}

#[test]
fn without_its_rights_it_serves_gauges_and_with_them_a_flapping_node_makes_no_flood() {
    let plane = ControlPlane::start(&nodes(4, 0));
    plane.install_accounts();
    let binding = object("rbac.authorization.k8s.io/v1", "RoleBinding", "elbowroom-audit");
    plane.delete(&binding.with(json!({"metadata": {"namespace": "elbowroom"}})));
    plane.roll_out(&web());
    let server = plane.replica(&BRISK);
    plane.register(&server.address, json!({}));
    let spare = plane.spare_node();
    plane.delete(&spare);
    wait_until("the gauge shows", || gauges(&server) == ["web rollout-deadlock"]);
    assert_eq!(plane.told_of("web"), [""; 0]);

    plane.install_accounts();
    wait_until("the Event follows the rights", || plane.told_of("web").len() == 1);
    assert_eq!(server.log().matches("may not use the Lease").count(), 1, "{}", server.log());
    let passes = server.metric("audit_passes_total").unwrap();
    for _ in 0..6 {
        plane.put(&spare);
        std::thread::sleep(Duration::from_millis(100));
        plane.delete(&spare);
        std::thread::sleep(Duration::from_millis(400));
    }
    plane.let_it_tell_all("marker");
    assert!(server.metric("audit_passes_total") > Some(passes + 2.0));
    assert_eq!(plane.told_of("web"), ["Warning NextRolloutStalls"]);

    // Beside a pod that repels it and is too large to read, a node that is back proves nothing.
    let terms = vec![term("web", ZONE); 400];
    let oversized = pod("oversized", "oversized", 0).spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: terms}}}));
    plane.put(&oversized);
    wait_until("it is cut down", || server.metric("oversized_objects_total") > Some(0.0));
    plane.put(&spare);
    plane.let_it_tell_all("later");
    assert!(gauges(&server).contains(&"web rollout-deadlock".into()) && plane.told_of("web").len() == 1);
}

#[test]
fn a_node_that_is_mostly_down_is_reported_and_pods_that_crash_are_no_recovery() {
    let plane = ControlPlane::start(&nodes(4, 0));
    plane.install_accounts();
    plane.roll_out(&web());
    let server = plane.replica(&["--audit=on", "--audit-settle-seconds=2"]);
    let spare = plane.spare_node();
    // No outage lasts the two seconds.
    wait_until("it is reported", || {
        plane.delete(&spare);
        std::thread::sleep(Duration::from_millis(1500));
        plane.put(&spare);
        std::thread::sleep(Duration::from_millis(500));
        plane.told_of("web") == ["Warning NextRolloutStalls"]
    });

    let set_ready = |status: &str| {
        let ready =
            json!({"type": "Ready", "status": status, "lastTransitionTime": format!("{:.0}", Timestamp::now())});
        for pod in plane.pods_of(&web()) {
            plane.must("PATCH", &format!("{}/status", path_of(&pod)), &json!({"status": {"conditions": [ready]}}));
        }
    };
    set_ready("False");
    wait_until("the trouble has gone", || gauges(&server).is_empty());
    plane.let_it_tell_all("marker");
    assert_eq!(plane.told_of("web"), ["Warning NextRolloutStalls"]);
    set_ready("True");
    wait_until("it recovers", || plane.told_of("web") == ["Warning NextRolloutStalls", "Normal Recovered"]);
}

#[test]
fn troubles_that_have_cleared_get_no_late_event_and_no_gauge_from_the_next_leader() {
    let plane = ControlPlane::without_controllers();
    plane.install_accounts();
    let pinned = |index| deployment(&format!("web-{index}"), 1).pod(json!({"nodeSelector": {"pool": "blue"}}));
    [namespace(NAMESPACE), node(0)].into_iter().chain((0..300).map(pinned)).for_each(|object| plane.put(&object));
    let flags = ["--audit=on", "--audit-settle-seconds=4", "--audit-lease-seconds=3"];
    let count = |reason: &str| {
        plane.list("events.k8s.io/v1", "Event", NAMESPACE).iter().filter(|event| event["reason"] == reason).count()
    };
    let first = plane.replica(&flags);
    wait_until("it has begun to tell", || count("StuckNow") > 0);
    plane.patch(&node(0), json!({}).labelled("pool", "blue"));
    let told = count("StuckNow");
    wait_until("its gauges have gone", || gauges(&first).is_empty());
    // Those that were written down already, and those that were being judged.
    assert!(count("StuckNow") <= told + 40, "{} after {told}", count("StuckNow"));

    plane.patch(&node(0), json!({"metadata": {"labels": {"pool": null}}}));
    wait_until("the ledger has troubles again", || count("StuckNow") > told + 60);
    drop(first);
    plane.patch(&node(0), json!({}).labelled("pool", "blue"));
    let (second, recovered) = (plane.replica(&flags), count("Recovered"));
    wait_until("the next leader tells of the recovery", || {
        assert_eq!(gauges(&second), [""; 0]);
        count("Recovered") > recovered
    });
}

#[test]
fn the_lease_goes_with_the_installation() {
    let plane = ControlPlane::with_garbage_collector(&nodes(1, 0));
    plane.install_accounts();
    let leases = || plane.list("coordination.k8s.io/v1", "Lease", "elbowroom").len();
    let server = plane.replica(&BRISK);
    wait_until("it leads", || leases() == 1);
    drop(server);
    plane.delete(&in_namespace(object("v1", "ConfigMap", "elbowroom-audit"), "elbowroom"));
    wait_until("the Lease has gone", || leases() == 0);
}

#[test]
fn a_snapshot_gives_a_gauge_for_each_trouble_and_for_nothing_else() {
    let stuck = |name: &str| deployment(name, 4).apart(HOST);
    let huge = |name: &str| job(name).cpu("100");
    let owner = json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "controller": true}]);
    let refused = json!({"status": {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "no"}]}});
    let workloads = [
        deployment("sound", 2),
        stuck("stuck"),
        stuck("off").annotated("elbowroom.dev/mode", "off"),
        stuck("waived").annotated("elbowroom.dev/waive", "replicas-unplaceable"),
        deployment("scaled", 1).apart(HOST),
        autoscaler("scaled", 9),
        deployment("refused", 1).with(refused),
        foreign("foreign"),
        huge("once"),
        huge("nightly-1").with(json!({"metadata": {"ownerReferences": owner}})),
    ];
    let audited = |flags: &[&str]| {
        let server = Server::on_objects(&[&nodes(3, 0), &workloads[..]].concat(), flags);
        wait_until("a pass has ended", || server.metric("audit_passes_total") == Some(1.0));
        server
    };
    let expected = [
        "foreign not-judged",
        "once no-node-fits",
        "refused stuck-reported",
        "scaled hpa-exceeds-room",
        "stuck replicas-unplaceable",
    ];
    let (fixed, elastic) = (audited(&["--audit=on"]), audited(&["--audit=on", "--elastic=yes"]));
    wait_until("there are gauges", || !gauges(&fixed).is_empty() && !gauges(&elastic).is_empty());
    assert_eq!(gauges(&fixed), expected);
    assert_eq!(gauges(&elastic), expected[..3]);
}

#[test]
fn an_operators_pod_a_finished_pod_that_stays_and_a_failing_budget_are_told_of() {
    let plane = ControlPlane::start(&nodes(3, 0));
    plane.serve_reports(OLDER);
    let server = plane.install(&BRISK);
    let owner = json!({"apiVersion": "core.strimzi.io/v1beta2", "kind": "StrimziPodSet", "name": "queue", "uid": "queue-uid", "controller": true});
    let owned = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": null}, "status": null});
    let mut broker = pod("queue-0", "queue", 0).with(owned);
    broker["spec"]["containers"][0]["resources"] = json!({"requests": {"memory": "40Gi"}});
    plane.put(&broker);
    plane.put(&disruption_budget("queue", json!({"maxUnavailable": 1})));

    let db = stateful_set("db", 1);
    plane.roll_out(&db);
    let held = object("v1", "Pod", "db-0");
    plane.patch(&held, json!({"metadata": {"finalizers": ["example.test/backup"]}}));
    // A finished pod's deadline is the moment of its deletion, so only another time can put that in the past.
    plane.must("PATCH", &format!("{}/status", path_of(&held)), &json!({"status": {"phase": "Succeeded"}}));
    plane.delete(&held);
    let later = Timestamp::now() + Duration::from_secs(3600);
    let heartbeat = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": format!("{later:.0}")}]}});
    plane.must("PATCH", &format!("{}/status", path_of(&node(0))), &heartbeat);

    let all = ["db stuck-reported", "queue budget-never-allows", "queue stuck-reported"];
    wait_until("all are told of", || {
        gauges(&server) == all && plane.told_of("queue").len() == 2 && plane.reports(OLDER).len() == 3
    });
    let mut reasons = plane.told_of("queue");
    reasons.sort();
    assert_eq!(reasons, ["Warning BlocksDrains", "Warning StuckNow"]);
    let scopes: Vec<_> = plane.reports(OLDER).into_iter().map(|mut report| report["scope"].take()).collect();
    assert!(scopes.iter().any(|scope| scope["kind"] == "StrimziPodSet" && scope["uid"] == "queue-uid"), "{scopes:?}");

    plane.patch(&held, json!({"metadata": {"finalizers": null}}));
    plane.delete(&broker);
    wait_until("all clear", || {
        gauges(&server).is_empty() && plane.told_of("db") == ["Warning StuckNow", "Normal Recovered"]
    });
}
