//! `--keep-spread`, with the rights and the policy that the chart gives it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::install::rendered;
use crate::recipes::{CAPACITY, on_demand_and_spot, recipe};
use crate::support::control_plane::{ControlPlane, path_of};
use crate::support::landings::soft_spread;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{items, setting, text, wait_until};

const SERVER: &str = "system:serviceaccount:elbowroom:elbowroom";
const OPT_OUT: &str = "elbowroom.dev/spread";
const WRITTEN: &str = r#"deletion_cost_writes_total{result="written"}"#;
const FAILED: &str = r#"deletion_cost_writes_total{result="failed"}"#;

struct Installed {
    plane: ControlPlane,
    chart: Vec<Value>,
}

impl Installed {
    /// Without the audit, and with a pod `probe` on which the policy is seen to act.
    fn on(nodes: &[Value]) -> Self {
        let chart = rendered("keepSpread.enabled=true,audit.enabled=false");
        let plane = ControlPlane::start(&[nodes, &[namespace("elbowroom"), pod("probe", "probe", 0)]].concat());
        let is_needed = |object: &&Value| object["kind"] != "Deployment" && !text(&object["kind"]).contains("Webhook");
        chart.iter().filter(is_needed).for_each(|object| plane.put(object));
        let installed = Self { plane, chart };
        wait_until("the policy acts", || {
            let path = "/api/v1/namespaces/shop/pods/probe?dryRun=All";
            installed
                .plane
                .patch_as(SERVER, path, &json!({"metadata": {"labels": {"a": "b"}}}))
                .body
                .contains("may not change")
        });
        installed
    }

    fn replica(&self) -> Server {
        Server::start(self.plane.command_of(&self.chart).arg("--audit-lease-seconds=3")).ready()
    }

    fn is_led_by(&self, server: &Server) -> bool {
        let lease = self.plane.list("coordination.k8s.io/v1", "Lease", "elbowroom").pop();
        lease.is_some_and(|lease| server.log().contains(text(&lease["spec"]["holderIdentity"])))
    }

    /// By pod.
    fn costs(&self, workload: &Value) -> BTreeMap<String, Option<i32>> {
        let cost = |pod: &Value| pod["metadata"]["annotations"][COST].as_str().map(|cost| cost.parse().unwrap());
        self.plane.pods_of(workload).iter().map(|pod| (text(&pod["metadata"]["name"]).into(), cost(pod))).collect()
    }

    /// Until each pod has a cost, and those of each domain go down in steps of a hundred.
    fn await_costs(&self, workload: &Value, key: &str) -> Duration {
        let (began, nodes) = (Instant::now(), self.plane.list("v1", "Node", ""));
        wait_until("the costs are current", || {
            let mut by_domain = BTreeMap::<_, Vec<_>>::new();
            for pod in self.plane.pods_of(workload) {
                let node = nodes.iter().find(|node| node["metadata"]["name"] == pod["spec"]["nodeName"]).unwrap();
                let cost = text(&pod["metadata"]["annotations"][COST]).parse::<usize>().unwrap_or(0);
                by_domain.entry(text(&node["metadata"]["labels"][key])).or_default().push((1_000_000 - cost) / 100);
            }
            by_domain.into_values().all(|steps| (0..steps.len()).all(|step| steps.contains(&step)))
        });
        began.elapsed()
    }

    fn await_no_costs(&self, workload: &Value) {
        wait_until("our costs are off", || self.costs(workload).values().all(Option::is_none));
    }
}

fn sized(workload: &Value, replicas: usize) -> Value {
    workload.clone().spec(json!({"replicas": replicas}))
}

fn renamed(workload: &Value, name: &str) -> Value {
    serde_json::from_str(&workload.to_string().replace(r#""web""#, &format!("{name:?}"))).unwrap()
}

/// With `ROUNDS=20` this gives the figures in `docs/scaling.md`. Each workload has a twin that opts out.
#[test]
fn each_wish_holds_through_scale_downs_also_after_a_rollout_and_with_the_leader_killed() {
    let installed = Installed::on(&on_demand_and_spot());
    let plane = &installed.plane;
    let zonal = even_over(deployment("web", 0).cpu("10m"), ZONE);
    let mut on_spot = recipe("on-demand-and-spot.yaml").remove(0).cpu("10m");
    on_spot["spec"]["template"]["spec"]["topologySpreadConstraints"][0]["maxSkew"] = 5.into();
    let wishes = [
        ("twelve", &zonal, ZONE, 12, vec!["zone-a", "zone-b", "zone-c"]),
        ("nine", &zonal, ZONE, 9, vec!["zone-a", "zone-a", "zone-b", "zone-b", "zone-c", "zone-c"]),
        ("steady", &on_spot, CAPACITY, 6, vec!["on-demand", "spot"]),
    ];
    let leads = |server: &Server| installed.is_led_by(server);
    let mut replicas = vec![installed.replica(), installed.replica()];
    let (rounds, mut slowest, mut twins_held) = (setting("ROUNDS", 1), Duration::ZERO, [0; 3]);
    for (round, moment) in (0..rounds).flat_map(|round| ["at rest", "rolled", "killed"].map(|moment| (round, moment))) {
        for (index, (name, workload, key, from, places)) in wishes.iter().enumerate() {
            let workload = renamed(workload, name).image(&(round + u64::from(moment != "at rest")).to_string());
            let twin = renamed(wishes[index].1, &format!("twin-{name}")).annotated(OPT_OUT, "off");
            let twin = twin.image(&format!("{round}-{moment}").replace(' ', "-"));
            if moment == "rolled" {
                plane.put(&sized(&workload.clone().image(&round.to_string()), *from));
                assert!(plane.settles(&workload));
            }
            [&twin, &workload].iter().for_each(|it| plane.put(&sized(it, *from)));
            assert!(plane.settles(&workload));
            let has_a_leader = replicas.iter().any(leads);
            let waited = installed.await_costs(&workload, key);
            slowest = if has_a_leader { slowest.max(waited) } else { slowest };
            wait_until("one replica leads", || replicas.iter().any(leads));
            let before = installed.costs(&workload);
            // The next workload's pods then come while no replica leads.
            if moment == "killed" {
                replicas.retain(|server| !leads(server));
                assert_eq!(replicas.len(), 1);
            }
            plane.put(&sized(&workload, places.len()));
            assert!(plane.settles(&workload));
            assert_eq!(plane.places_of(&workload, key), *places, "{name}, {moment}, round {round}");
            assert!(installed.costs(&workload).keys().all(|pod| before.contains_key(pod)), "a pod was replaced");

            assert!(plane.settles(&twin) && installed.costs(&twin).values().all(Option::is_none));
            plane.put(&sized(&twin, places.len()));
            assert!(plane.settles(&twin));
            twins_held[index] += usize::from(plane.places_of(&twin, key) == *places);
            replicas.resize_with(2, || installed.replica());
        }
    }
    println!(
        "Each held in {} scale-downs, and its twin in {twins_held:?}. Longest wait for a leader's costs: {slowest:?}",
        3 * rounds
    );
}

#[test]
fn it_writes_only_what_changes_and_takes_its_costs_off_for_whoever_opts_out_or_writes_their_own() {
    let installed = Installed::on(&nodes(6, 3));
    let (plane, server) = (&installed.plane, installed.replica());
    plane.register(&server.address, json!({}));
    // Its spread is injected. The others have none, are excluded, or have a cost in their template.
    let web = deployment("web", 6);
    let priced = json!({"template": {"metadata": {"annotations": {COST: "7"}}}});
    let left_alone = [
        deployment("pinned", 2).pod(json!({"nodeName": "node-0"})),
        in_namespace(even_over(deployment("system", 2), ZONE), "kube-system"),
        even_over(deployment("priced", 2), ZONE).spec(priced),
        stateful_set("db", 2).pod(json!({"topologySpreadConstraints": [hard_spread("db", ZONE)]})),
    ];
    left_alone.iter().chain([&web]).for_each(|workload| _ = plane.roll_out(workload));
    installed.await_costs(&web, ZONE);
    let costs = left_alone.each_ref().map(|workload| installed.costs(workload).into_values().collect::<Vec<_>>());
    assert_eq!(costs, [[None; 2], [None; 2], [Some(7); 2], [None; 2]]);

    for (opt_out, opt_in) in [
        ("annotate deployment web elbowroom.dev/spread=off", "annotate deployment web elbowroom.dev/spread-"),
        ("label namespace shop elbowroom.dev/spread=off", "label namespace shop elbowroom.dev/spread-"),
        ("label namespace shop elbowroom.dev/mode=off", "label namespace shop elbowroom.dev/mode-"),
    ] {
        plane.kubectl(opt_out).succeeded();
        installed.await_no_costs(&web);
        plane.kubectl(opt_in).succeeded();
        installed.await_costs(&web, ZONE);
    }

    // A successor finds nothing to write, until a pod is singled out by hand.
    let before = installed.costs(&web);
    drop(server);
    let successor = installed.replica();
    wait_until("it leads", || installed.is_led_by(&successor));
    let marker = even_over(deployment("marker", 1), ZONE);
    plane.roll_out(&marker);
    installed.await_costs(&marker, ZONE);
    wait_until("it has looked at all", || {
        successor.metric("deletion_cost_backlog") == Some(0.0) && successor.metric(WRITTEN) > Some(0.0)
    });
    assert_eq!((successor.metric(WRITTEN), installed.costs(&web)), (Some(1.0), before.clone()));

    let chosen = before.keys().next().unwrap();
    plane.kubectl(&format!("annotate pod {chosen} --overwrite {COST}=5")).succeeded();
    let only_that = |(pod, cost): (&String, &Option<i32>)| *cost == (pod == chosen).then_some(5);
    wait_until("only that cost is left", || installed.costs(&web).iter().all(only_that));
    plane.kubectl("scale deployment web --replicas=1").succeeded();
    assert!(plane.settles(&web));
    assert_eq!(Vec::from_iter(installed.costs(&web)), [(chosen.clone(), Some(5))]);
    assert_eq!(successor.metric(FAILED), Some(0.0), "{}", successor.log());
}

#[test]
fn the_costs_follow_a_relabelled_node_an_adoption_and_a_pod_that_is_not_ready() {
    let installed = Installed::on(&nodes(6, 3));
    let (plane, _server) = (&installed.plane, installed.replica());
    let spread = [HOST, ZONE].map(|key| soft_spread("web", key));
    let web = deployment("web", 12).pod(json!({"topologySpreadConstraints": spread}));
    plane.roll_out(&web);
    installed.await_costs(&web, ZONE);
    plane.kubectl(&format!("label node node-0 --overwrite {ZONE}=zone-b")).succeeded();
    installed.await_costs(&web, ZONE);

    plane.delete(&web);
    installed.await_no_costs(&web);
    let heir = web.clone().with(json!({"metadata": {"name": "heir"}}));
    plane.patch(&plane.replica_sets_of(&web)[0], json!({"metadata": {"ownerReferences": null}}));
    plane.put(&heir);
    wait_until("the heir has the pods", || {
        plane.replica_sets_of(&heir).len() == 1 && plane.replica_sets_of(&web).is_empty()
    });
    installed.await_costs(&web, ZONE);

    // It goes first whatever it costs, so another of its zone must take its rank.
    let cost = |pod: &Value| text(&pod["metadata"]["annotations"][COST]) == "1000000";
    let failing = plane.pods_of(&web).into_iter().find(cost).unwrap();
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    plane.must("PATCH", &format!("{}/status", path_of(&failing)), &unready);
    wait_until("another has its cost", || plane.pods_of(&web).into_iter().filter(cost).count() == 4);
    plane.kubectl("scale deployment heir --replicas=3").succeeded();
    wait_until("nine have gone", || plane.pods_of(&web).len() == 3);
    assert_eq!(plane.places_of(&web, ZONE), ["zone-a", "zone-b", "zone-c"]);
}

#[test]
fn without_its_right_it_says_so_and_starts_once_that_is_granted() {
    let installed = Installed::on(&nodes(3, 3));
    let is_the_grant = |it: &&Value| it["kind"] == "ClusterRoleBinding" && it["metadata"]["name"] != "elbowroom";
    let grant = installed.chart.iter().find(is_the_grant).unwrap();
    installed.plane.delete(grant);
    let (server, web) = (installed.replica(), even_over(deployment("web", 3), ZONE));
    installed.plane.roll_out(&web);
    wait_until("it has tried again", || server.metric(FAILED) > Some(3.0));
    let complaints: Vec<_> = server.log().lines().filter(|it| it.contains("could not set")).map(String::from).collect();
    assert!(matches!(&complaints[..], [only] if only.contains("cannot patch resource")), "{complaints:?}");
    installed.plane.put(grant);
    installed.await_costs(&web, ZONE);
}

#[test]
fn the_service_account_can_change_nothing_else_of_a_pod() {
    let installed = Installed::on(&nodes(1, 0));
    let plane = &installed.plane;
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "node-0", "uid": "1"});
    let busy = pod("busy", "busy", 0).annotated("note", "kept").with(json!({"metadata": {"finalizers": ["test/a"]}}));
    let gated = pod("gated", "gated", 0).spec(json!({"nodeName": null, "schedulingGates": [{"name": "test/wait"}]}));
    [busy.clone(), gated, pod("priced", "priced", 0).annotated(COST, "1")].iter().for_each(|pod| plane.put(pod));
    wait_until("it runs", || plane.get(&busy)["status"]["phase"] == "Running");
    let patch = |pod: &str, change: &Value| {
        plane.patch_as(SERVER, &format!("/api/v1/namespaces/shop/pods/{pod}?fieldManager=elbowroom"), change)
    };
    let can = |what: String| plane.kubectl(&format!("auth can-i {what} --as={SERVER}")).stdout;
    let annotations = |annotations: Value| json!({"metadata": {"annotations": annotations}});
    for (pod, cost) in
        ["probe", "busy"].into_iter().flat_map(|pod| [json!("1"), json!("2"), Value::Null].map(|it| (pod, it)))
    {
        let reply = patch(pod, &annotations(json!({COST: cost})));
        assert!(reply.is_ok(), "{pod} {cost}: {reply:?}");
    }

    let before = plane.get(&busy);
    let containers = json!([{"name": "main", "image": "example.test/other:1"}]);
    for (pod, change) in [
        ("busy", annotations(json!({"note": "changed"}))),
        ("busy", annotations(json!({"note": null}))),
        ("busy", annotations(Value::Null)),
        ("probe", annotations(json!({"new": "one", COST: "1"}))),
        ("priced", annotations(json!({COST: "2"}))),
        ("priced", annotations(json!({COST: null}))),
        ("busy", json!({"metadata": {"labels": {"app": "other"}}})),
        ("busy", json!({"metadata": {"labels": null}})),
        ("busy", json!({"metadata": {"finalizers": null}})),
        ("probe", json!({"metadata": {"finalizers": ["test/a"]}})),
        ("busy", json!({"metadata": {"ownerReferences": [owner]}})),
        ("busy", json!({"metadata": {"generateName": "other-"}})),
        ("busy", json!({"metadata": {"managedFields": [{}]}})),
        ("busy", json!({"spec": {"containers": containers}})),
        ("busy", json!({"spec": {"activeDeadlineSeconds": 1}})),
        ("gated", json!({"spec": {"schedulingGates": null}})),
    ] {
        let reply = patch(pod, &change);
        assert!(reply.status == 422 && reply.body.contains("elbowroom may"), "{pod} {change}: {reply:?}");
    }
    // The API server ignores a status that is sent to the pod itself.
    assert!(patch("busy", &json!({"status": {"phase": "Failed"}})).is_ok());
    for subresource in ["status", "ephemeralcontainers", "resize", "eviction", "binding", "exec"] {
        for verb in ["patch", "update", "create"] {
            assert_eq!(can(format!("{verb} pods --subresource={subresource}")), "no\n", "{verb} {subresource}");
        }
    }
    assert_eq!(["create", "update", "delete"].map(|verb| can(format!("{verb} pods"))), ["no\n"; 3]);
    assert_eq!(plane.get(&busy), before);
    // It binds no one else.
    plane.must("PATCH", &path_of(&busy), &json!({"metadata": {"labels": {"app": "other"}}}));
}

#[test]
fn kubectl_scale_is_warned_of_the_skew_that_follows_and_audit_then_finds_it() {
    let (plane, _server) = crate::guarded(&nodes(5, 3));
    let web = even_over(deployment("web", 12), ZONE);
    plane.roll_out(&web);
    wait_until("the cache has every pod ready", || {
        plane.kubectl("scale deployment web --replicas=9 --dry-run=server").stderr.contains("will likely leave 4, 4, 1")
    });
    let scaled = plane.kubectl("scale deployment web --replicas=9").succeeded();
    assert!(scaled.codes() == ["scale-down-breaks-spread"] && scaled.stderr.contains("4, 4, 1 pods"), "{scaled:?}");
    assert!(plane.settles(&web));
    let entry = || plane.shell("elbowroom audit -o json").json()["workloads"][0].take();
    let broken = entry();
    assert!(text(&broken["findings"][0]["message"]).contains("4, 4, 1 pods per zone"), "{broken}");
    items(&broken["evenOut"]).for_each(|command| _ = plane.shell(text(command)).succeeded());
    assert!(plane.settles(&web));
    assert_eq!(entry()["findings"], json!([]));
}
