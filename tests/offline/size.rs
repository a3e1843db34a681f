//! `size`: the counts, and what limits them.

use serde_json::{Value, json};

use crate::support::control_plane::Output;
use crate::support::objects::*;
use crate::support::{in_repository, items, text};
use crate::{assert_text, run, run_on};

pub fn on(nodes: Vec<Value>, others: impl IntoIterator<Item = Vec<Value>>) -> Vec<Value> {
    nodes.into_iter().chain(others.into_iter().flatten()).collect()
}

/// One pod on each of the first nodes, in turn.
pub fn dealt(deployment: &Value, nodes: usize) -> Vec<Value> {
    let replicas = deployment["spec"]["replicas"].as_u64().unwrap() as usize;
    running(deployment, "h1", &Vec::from_iter((0..nodes).cycle().take(replicas)))
}

pub fn size(cluster: &[Value], flags: &str) -> Value {
    let flags = if flags.contains("--pool") { flags.into() } else { format!("--pool= {flags}") };
    answer(run_on(cluster, &format!("size -o json {flags}")))
}

fn answer(output: Output) -> Value {
    let size = output.json()["size"].take();
    assert_eq!(output.code, Some(size["nodes"].is_null().into()), "{output:?}");
    if let Some(nodes) = size["nodes"].as_u64() {
        assert_eq!(size["zones"].as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(), nodes);
    }
    size
}

fn with_input(cluster: &[Value], input: &[Value], flags: &str) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, list(input).to_string()).unwrap();
    size(cluster, &format!("{flags} -f {}", file.path().display()))
}

fn new_cluster(input: &[Value], flags: &str) -> Value {
    answer(run(&format!("size -o json -f - {flags}"), list(input).to_string().as_bytes()))
}

/// To run, to roll, to survive a node and to survive a zone.
fn counts(size: &Value) -> Vec<u64> {
    items(&size["counts"]).map(|count| count["nodes"].as_u64().unwrap()).collect()
}

#[track_caller]
pub fn assert_says(findings: &Value, code: &str, phrases: &[&str]) {
    let says = |it: &Value| it["code"] == code && phrases.iter().all(|phrase| text(&it["message"]).contains(phrase));
    assert!(items(findings).any(says), "no {code} with {phrases:?} in {findings:#}");
}

fn one_each(name: &str, replicas: u32, cpu: &str) -> Value {
    deployment(name, replicas).cpu(cpu).unavailable(1)
}

#[test]
fn each_goal_has_its_count_and_the_limit_names_the_workload_and_the_rule_or_the_resource() {
    let cases = [
        (classic(), [3, 4, 5, 6], "rollout-deadlock", "podAntiAffinity on kubernetes.io/hostname"),
        (classic().unavailable(1), [3, 3, 4, 5], "pod-stranded", "anti-affinity on kubernetes.io/hostname"),
        (one_each("web", 12, "1"), [3, 3, 4, 5], "pod-stranded", "2 lack cpu. It requests 1 cpu."),
        (deployment("web", 12).cpu("1").unavailable(0), [3, 4, 5, 6], "rollout-deadlock", "requests 1 cpu"),
        (one_each("web", 4, "0").host_port(80), [4, 4, 5, 6], "pod-stranded", "host port 80"),
    ];
    for (web, expected, code, cause) in cases {
        let cluster = on(nodes(8, 3), [dealt(&web, 8)]);
        let size = size(&cluster, "");
        assert_eq!((counts(&size), &size["nodes"], &size["today"]), (expected.into(), &json!(expected[1]), &json!(8)));
        assert_says(
            &size["limitedBy"],
            code,
            &[&format!("With {} nodes", expected[1] - 1), "Deployment shop/web", cause],
        );
        assert_eq!(items(&size["remove"]).count() as u64, 8 - expected[1]);
        for (loss, count) in [("node", expected[2]), ("zone", expected[3])] {
            let survives = self::size(&cluster, &format!("--survive {loss}"));
            assert_eq!((&survives["nodes"], &survives["counts"]), (&json!(count), &size["counts"]));
            assert!(text(&survives["limitedBy"][0]["message"]).contains("after the loss of"), "{survives:#}");
        }
    }
}

#[test]
fn the_text_is_a_table_with_the_limit_and_the_commands() {
    let agent = running_set(&workload("DaemonSet", "agent").cpu("200m"), &[0, 1, 2, 3, 4, 5, 6]);
    let api = one_each("api", 7, "1").container(json!({"resources": {"requests": {"memory": "3Gi"}}}));
    let nodes = nodes(7, 3).into_iter().map(|node| node.labelled("pool", "blue")).collect();
    let cluster = on(nodes, [dealt(&classic().cpu("500m"), 3), dealt(&api, 7), agent]);
    let outputs =
        ["", "--survive zone --node-room cpu=2"].map(|it| run_on(&cluster, &format!("size --pool pool=blue {it}")));
    let [today, other_machines] = outputs.map(|output| output.succeeded().stdout);
    assert_text("size.txt", &format!("{today}\n{other_machines}"));
    let table = today.split("\n\n").nth(1).unwrap();
    for (page, shown) in [("README.md", table), ("docs/size.md", &today)] {
        assert!(std::fs::read_to_string(in_repository(page)).unwrap().contains(shown), "{page}");
    }
}

#[test]
fn a_count_is_only_likely_if_it_rests_on_the_scores() {
    let full = size(&on(nodes(2, 0), [dealt(&one_each("web", 8, "1"), 2)]), "");
    assert_eq!([&full["nodes"], &full["runs"], &full["onlyLikely"]], [&json!(2), &json!(24), &Value::Null]);
    assert_eq!(full["zones"], json!({"": 2}));
    // Packed, the small pods would fill one node and leave too few for the large ones.
    let likely = new_cluster(&[one_each("small", 4, "1"), one_each("large", 4, "3")], "--node-room cpu=4");
    assert!(likely["nodes"] == 4 && text(&likely["onlyLikely"]).contains("scores"), "{likely:#}");
}

#[test]
fn todays_count_does_not_do_if_one_rollout_takes_the_room_of_the_next() {
    // Each rolls by itself. But the small one then spreads over two nodes, and none is empty.
    let small = running(&deployment("small", 2).cpu("1"), "h1", &[0, 0]);
    let large = running(&deployment("large", 1).cpu("4"), "h1", &[1]);
    let size = size(&on(nodes(3, 0), [small, large]), "");
    assert_eq!((&size["nodes"], &size["add"]), (&json!(4), &json!({"": 1})));
    assert_says(&size["limitedBy"], "rollout-blocked", &["once other workloads have rolled", "Deployment shop/large"]);
}

#[test]
fn the_packing_is_the_one_that_the_scheduler_reaches() {
    let (small, large) = (one_each("small", 4, "1"), one_each("large", 1, "4"));
    // Two nodes could hold them, but the small pods are spread over every node that there is.
    assert_eq!(new_cluster(&[small.clone(), large.clone()], "--node-room cpu=4")["nodes"], 5);
    let lucky = new_cluster(&[large, small.clone()], "--node-room cpu=4");
    assert!(lucky["nodes"] == 2 && text(&lucky["onlyLikely"]).contains("order"), "{lucky:#}");
    // Only its first pod comes before the small ones.
    assert_eq!(new_cluster(&[stateful_set("large", 2).cpu("4"), small], "--node-room cpu=4")["nodes"], 6);
}

#[test]
fn new_nodes_carry_their_daemons_and_their_reserve() {
    let web = dealt(&one_each("web", 16, "1"), 8);
    let agent = running_set(&workload("DaemonSet", "agent").cpu("500m"), &Vec::from_iter(0..8));
    let reserving = || nodes(8, 0).into_iter().map(|it| it.with(json!({"status": {"capacity": {"cpu": "4750m"}}})));
    let cases = [
        (on(nodes(8, 0), [web.clone()]), 2),
        (on(nodes(8, 0), [web.clone(), agent.clone()]), 3),
        (on(reserving().collect(), [web.clone()]), 3),
    ];
    for (cluster, expected) in &cases {
        let size = size(cluster, "--node-room cpu=8");
        assert_eq!((&size["nodes"], &size["remove"]), (&json!(expected), &json!([])));
    }
    let both = on(reserving().collect(), [web, agent]);
    assert_eq!(size(&both, "--node-room cpu=3")["nodes"], 16);
    assert_says(
        &size(&both, "--node-room cpu=2")["limitedBy"],
        "pod-stranded",
        &["With any number", "a new one lacks cpu"],
    );
    assert_says(&size(&both, "--node-room cpu=1")["limitedBy"], "no-node-fits", &["250m cpu", "take 500m"]);
}

#[test]
fn pending_pods_get_room_unless_they_wait_for_something_else() {
    let pending = |pod: Value| {
        let mut objects = running(&one_each("late", 2, "3").pod(pod), "h1", &[0, 0]);
        objects.extend(dealt(&one_each("web", 8, "1"), 2));
        let is_late = |pod: &Value| pod["metadata"]["labels"]["app"] == "late";
        let objects = with_pods_changed(objects, |it| if is_late(&it) { unschedulable(it, "no") } else { it });
        on(nodes(2, 2), [objects])
    };
    let grown = size(&pending(json!({})), "");
    assert_eq!((&grown["nodes"], &grown["add"]), (&json!(4), &json!({"zone-a": 1, "zone-b": 1})));
    let elsewhere = size(&pending(json!({"nodeSelector": {"pool": "gpu"}})), "");
    assert_eq!(elsewhere["nodes"], 2);
    assert_says(&elsewhere["findings"], "left-out", &["Pending pods", "Deployment shop/late"]);
    let too_large = pending(json!({"overhead": {"cpu": "2"}}));
    let hopeless = size(&too_large, "");
    assert_says(&hopeless["limitedBy"], "pod-stranded", &["Deployment shop/late", "It requests 5 cpu."]);
    assert_eq!(
        (&hopeless["counts"][1]["nodes"], &hopeless["counts"][1]["except"][0]["name"]),
        (&json!(2), &json!("late"))
    );
    assert_eq!(size(&too_large, "--waive pod-stranded=late")["nodes"], 2);
}

#[test]
fn a_rollout_that_stalls_today_is_named_and_held_to_only_as_an_input() {
    let cluster = on(nodes(3, 0), [dealt(&classic(), 3)]);
    let today = size(&cluster, "");
    assert_eq!(today["nodes"], 3);
    assert_says(&today["findings"], "left-out", &["stall today", "Deployment shop/web"]);
    assert_eq!(with_input(&cluster, &[classic()], "")["nodes"], 4);
    assert_eq!(with_input(&cluster, &[classic().image("2")], "")["nodes"], 4);
}

#[test]
fn an_autoscaler_of_nodes_adds_none_and_what_rolls_by_its_help_gets_room() {
    let roomy = on(nodes(6, 0), [dealt(&one_each("web", 12, "1"), 6)]);
    assert_eq!(size(&roomy, "--elastic yes")["nodes"], 3);
    assert_eq!(size(&on(nodes(3, 0), [dealt(&classic(), 3)]), "--elastic yes")["nodes"], 4);
}

#[test]
fn peak_input_machine_and_loss_combine() {
    let cluster = on(nodes(6, 3), [dealt(&one_each("web", 4, "1"), 4), vec![autoscaler("web", 16)]]);
    let input = [one_each("api", 2, "1"), autoscaler("api", 8)];
    assert_eq!(size(&cluster, "")["nodes"], 1);
    assert_eq!(size(&cluster, "--at-peak")["nodes"], 4);
    assert_eq!(with_input(&cluster, &input, "")["nodes"], 2);
    assert_eq!(with_input(&cluster, &input, "--at-peak")["nodes"], 6);
    assert_eq!(with_input(&cluster, &input, "--at-peak --node-room cpu=8")["nodes"], 3);
    assert_eq!(with_input(&cluster, &input, "--at-peak --node-room cpu=8 --survive zone")["nodes"], 5);
    // An update takes the place of what is stored.
    assert_eq!(with_input(&cluster, &[one_each("web", 4, "2")], "")["nodes"], 2);
}

#[test]
fn a_peak_must_also_roll_and_may_be_beyond_any_count() {
    let peaking = |web: Value| on(nodes(6, 3), [dealt(&web, 2), vec![autoscaler("web", 4)]]);
    let web = deployment("web", 2).unavailable(0);
    assert_eq!(counts(&size(&peaking(web.clone().apart(HOST)), "--at-peak"))[..2], [4, 5]);
    let by_zone = size(&peaking(web.apart(ZONE)), "--at-peak");
    assert!(by_zone["nodes"].is_null());
    assert_says(&by_zone["limitedBy"], "replicas-unplaceable", &["With any number", ZONE]);
}

#[test]
fn every_kind_of_input_takes_its_room() {
    let db = with_claims(stateful_set("db", 3), None).cpu("3");
    let canary = json!({"blueGreen": {"activeService": "web"}});
    let cases = [
        (vec![db.clone()], 3),
        (vec![workload("DaemonSet", "agent").cpu("1"), one_each("web", 6, "1")], 2),
        (vec![one_each("web", 4, "1"), job("migrate").cpu("1")], 2),
        (vec![argo_rollout(deployment("web", 4).cpu("1"), canary)], 2),
        (vec![object("v1", "Pod", "one").spec(db["spec"]["template"]["spec"].clone()), db], 4),
        (vec![workload("DaemonSet", "agent")], 1),
    ];
    for (input, expected) in cases {
        let size = new_cluster(&input, "--node-room cpu=4");
        assert_eq!(
            (&size["nodes"], &size["today"], &size["findings"]),
            (&json!(expected), &json!(0), &json!([])),
            "{size:#}"
        );
    }
}

#[test]
fn what_only_may_stall_at_any_count_is_told_and_rules_out_none() {
    let size = new_cluster(&[deployment("web", 1).claim("data"), unbound_claim("data", None)], "");
    assert_eq!(size["nodes"], 1);
    assert_says(&size["findings"], "single-node-volume", &["may hang"]);
}

#[test]
fn a_new_cluster_is_sized_without_a_pool_or_without_a_kubeconfig() {
    let on_spot = classic().pod(json!({"nodeSelector": {"capacity": "spot"}}));
    assert_eq!(new_cluster(&[classic()], "--zones 2")["zones"], json!({"zone-1": 2, "zone-2": 2}));
    let described = new_cluster(&[classic()], "--nodes 3");
    assert_eq!((&described["today"], &described["zones"]), (&json!(3), &json!({"": 4})));
    assert_eq!(new_cluster(std::slice::from_ref(&on_spot), "--pool capacity=spot")["nodes"], 4);
    assert_eq!(new_cluster(std::slice::from_ref(&on_spot), "--node-label capacity=spot")["nodes"], 4);
    assert_says(&new_cluster(&[on_spot], "")["limitedBy"], "no-node-fits", &["With any number", "node selector"]);
}

#[test]
fn no_count_survives_a_loss_if_the_lost_pods_are_not_created_again() {
    let web = one_each("web", 3, "1");
    let refused = with_condition(web.clone(), "ReplicaFailure", "True", "FailedCreate", "violates PodSecurity");
    let over_quota = [dealt(&web, 3), vec![quota(json!({"pods": "2"}))]].concat();
    for (objects, why) in [(dealt(&refused, 3), "the API server refuses"), (over_quota, "ResourceQuota budget")] {
        let size = size(&on(nodes(3, 3), [objects]), "--survive node");
        assert!(size["nodes"].is_null() && !size.to_string().contains("tied to"), "{size:#}");
        assert_says(&size["limitedBy"], "pod-stranded", &["With any number", "after the loss", "shop/web", why]);
    }
    // Lost pods do not count against a quota that is just enough.
    let just_enough = on(nodes(3, 3), [dealt(&web, 3), vec![quota(json!({"pods": "3"}))]]);
    let size = size(&just_enough, "--survive node");
    assert_eq!((&size["nodes"], &size["findings"]), (&json!(2), &json!([])));
}

#[test]
fn after_a_loss_what_can_move_gets_room_and_the_rest_is_named() {
    // A StatefulSet's pod is held until its node is deleted, and then needs room.
    let db = stateful_set("db", 3).cpu("3");
    assert_eq!(counts(&new_cluster(std::slice::from_ref(&db), "--node-room cpu=4")), [3, 3, 4, 5]);
    // With a volume it stays in its zone.
    let zonal = new_cluster(&[with_claims(db, None)], "--node-room cpu=4 --survive zone");
    assert_eq!(counts(&zonal), [3, 3, 6, 6]);
    assert_says(&zonal["findings"], "left-out", &["tied to a node or a zone", "StatefulSet shop/db"]);

    let spread = size(&on(nodes(6, 3), [dealt(&even_over(one_each("web", 3, "1"), ZONE), 3)]), "--survive zone");
    assert_says(&spread["findings"], "left-out", &["until the lost nodes are deleted", "Deployment shop/web"]);
    let apart = size(&on(nodes(6, 3), [dealt(&one_each("web", 3, "1").apart(ZONE), 3)]), "--survive zone");
    assert!(apart["nodes"].is_null());
    assert_says(&apart["limitedBy"], "pod-stranded", &["after the loss of zone-", "Deployment shop/web", ZONE]);
    for (zones, code) in [(0, "unknown-topology-key"), (1, "no-node-fits")] {
        assert_says(
            &size(&on(nodes(3, zones), [dealt(&classic(), 3)]), "--survive zone")["limitedBy"],
            code,
            &["pool"],
        );
    }
}

#[test]
fn placeholder_pods_run_but_give_way_to_a_loss() {
    let headroom = one_each("headroom", 4, "1").class("low").pod(json!({"priority": -10}));
    let others = [dealt(&one_each("web", 8, "1"), 6), dealt(&headroom, 6), vec![priority_class("low", -10)]];
    assert_eq!(counts(&size(&on(nodes(6, 0), others), "")), [3, 3, 3]);
}

#[test]
fn only_the_pool_is_sized_and_its_pods_may_move_to_another() {
    let pooled = |taint: fn(Value) -> Value| {
        let node = |(index, it): (usize, Value)| {
            if index < 4 { it.labelled("pool", "blue") } else { taint(it.labelled("pool", "green")) }
        };
        on(nodes(6, 0).into_iter().enumerate().map(node).collect(), [dealt(&one_each("web", 8, "1"), 4)])
    };
    assert_eq!(size(&pooled(|node| node), "--pool pool=blue")["nodes"], 0);
    let apart = size(&pooled(|node| node.tainted("gpu")), "--pool pool=blue");
    assert_eq!((&apart["nodes"], &apart["today"]), (&json!(2), &json!(4)));
}

#[test]
fn a_selector_that_matches_no_node_or_unlike_ones_gets_the_pools() {
    let large = |index| sized(node(index), json!({"cpu": "8"})).labelled("node.kubernetes.io/instance-type", "large");
    let cluster = [
        node(0).labelled("pool", "blue"),
        sized(node(1), json!({"memory": "16300Mi"})).labelled("pool", "blue").cordoned(),
        node(2).labelled("pool", "green"),
        large(3).labelled("pool", "green"),
        pod("bare", "bare", 0),
        node(4).labelled("node-role.kubernetes.io/control-plane", "").tainted("node-role.kubernetes.io/control-plane"),
    ];
    let flags = ["--pool pool=bleu", "--pool pool=green", "", "--pool pool=blue --node-room cpus=8"];
    let outputs = flags.map(|flags| run_on(&cluster, &format!("size {flags}")));
    assert!(outputs.iter().all(|output| output.code == Some(2) && output.stdout.is_empty()), "{outputs:?}");
    assert_text("size-pools.txt", &outputs.map(|output| output.stderr).join("\n"));
    assert_eq!(size(&cluster, "--pool pool=blue")["today"], 2);
    assert_eq!(size(&cluster, "--pool pool=green --node-room cpu=2")["today"], 2);
}

#[test]
fn more_replicas_than_are_played_are_refused() {
    let cluster = on(nodes(3, 0), [dealt(&one_each("web", 3, "1"), 3), vec![autoscaler("web", 5001)]]);
    let output = run_on(&cluster, "size --pool= --at-peak");
    assert!(output.code == Some(2) && output.stderr.contains("shop/web would have 5001 replicas"), "{output:?}");
}

#[test]
fn the_order_of_a_snapshot_changes_nothing() {
    let mut cluster = on(nodes(7, 3), [dealt(&classic().cpu("1500m"), 3), dealt(&one_each("api", 9, "700m"), 7)]);
    let first = size(&cluster, "--survive node");
    cluster.reverse();
    assert_eq!(size(&cluster, "--survive node"), first);
}
