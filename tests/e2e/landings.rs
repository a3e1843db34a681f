//! Landings, `place` and the commands that even out a pile, against the real scheduler.

use serde_json::{Value, json};

use crate::support::control_plane::ControlPlane;
use crate::support::landings::{Accuracy, busy_and_idle, by_node, draw, preferred_pods};
use crate::support::objects::*;
use crate::support::{items, setting, text, wait_until, yaml_documents};
use crate::tools::elbowroom;

impl ControlPlane {
    /// The pods for each value of a node label, in the order of `values`.
    fn pods_by(&self, workload: &Value, key: &str, values: &[&str]) -> Vec<usize> {
        let places = self.places_of(workload, key);
        values.iter().map(|value| places.iter().filter(|place| place == value).count()).collect()
    }

    /// Unlike kubectl, this need not wait for the next second.
    fn roll_again(&self, workload: &Value, round: usize) {
        self.patch(
            workload,
            json!({"spec": {"template": {"metadata": {"annotations": {"test/round": round.to_string()}}}}}),
        );
        assert!(self.settles(workload), "rollout {round} stalled");
    }
}

#[test]
fn each_wish_holds_after_the_apply_and_five_restarts() {
    type Holds = fn(&[usize]) -> bool;
    let zones = &["zone-a", "zone-b", "zone-c"][..];
    let hosts = &["node-0", "node-1", "node-2", "node-3", "node-4", "node-5"][..];
    let prices = &["normal", "spot"][..];
    let is_even: Holds = |counts| counts.iter().all(|count| (1..=2).contains(count));
    let wishes: [(Value, &str, &str, &[&str], Holds); 6] = [
        (deployment("web", 6), "--one-per node", HOST, hosts, |counts| counts == [1; 6]),
        (deployment("web", 4), "--even-over zone", ZONE, zones, is_even),
        (stateful_set("web", 4), "--even-over zone", ZONE, zones, is_even),
        (deployment("web", 4), "--prefer capacity=spot", "capacity", prices, |counts| counts == [0, 4]),
        (deployment("web", 4), "--at-least 2:capacity=spot", "capacity", prices, |counts| counts[1] >= 2),
        (deployment("web", 5), "--prefer capacity=spot --at-least 1:capacity=normal", "capacity", prices, |counts| {
            counts == [1, 4]
        }),
    ];
    let plane = ControlPlane::from_pool(&[]);
    for (workload, wish, key, values, holds) in wishes {
        plane.clear();
        plane.load(&busy_and_idle());
        let output = elbowroom(&plane, &format!("place -f - {wish}"), &workload.cpu("100m")).succeeded();
        let placed = yaml_documents(&output.stdout).remove(0);
        plane.roll_out(&placed);
        for round in 0..=5 {
            if round > 0 {
                plane.roll_again(&placed, round);
            }
            let counts = plane.pods_by(&placed, key, values);
            assert!(holds(&counts), "{wish} gave {counts:?} after {round} restarts");
        }
    }
}

#[test]
fn the_printed_evictions_even_out_a_pile_under_a_budget() {
    let all_at_once = json!({"strategy": {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}});
    let web = deployment("web", 4).spec(all_at_once).pod(preferred_pods("podAntiAffinity", "web", HOST));
    let web = web.pod(json!({"topologySpreadConstraints": [hard_spread("web", HOST)]}));
    let plane = ControlPlane::from_pool(&[node(0), disruption_budget("web", json!({"maxUnavailable": 1}))]);
    plane.roll_out(&web);
    plane.put(&node(1));
    wait_until("the budget allows a disruption", || {
        plane.list("policy/v1", "PodDisruptionBudget", NAMESPACE)[0]["status"]["disruptionsAllowed"] == 1
    });
    let commands = plane.shell("elbowroom audit -o json").json()["workloads"][0]["evenOut"].take();
    assert_eq!(items(&commands).count(), 2, "{commands}");
    for command in items(&commands) {
        plane.shell(text(command)).succeeded();
    }
    assert!(plane.settles(&web));
    assert_eq!(plane.pods_by(&web, HOST, &["node-0", "node-1"]), [2, 2]);
}

/// `just differential` sets `LANDINGS` and `SEED`.
#[test]
fn random_landings_lie_within_their_forecast() {
    let first = setting("SEED", 1);
    let cases = setting("LANDINGS", 8);
    let plane = ControlPlane::from_pool(&[]);
    let mut phases = [Accuracy::default(), Accuracy::default()];
    for seed in first..first + cases {
        let (cluster, workload) = draw(seed);
        plane.clear();
        plane.load(&cluster);
        let report = elbowroom(&plane, "check -f - --landing -o json", &workload);
        let landing = report.json()["workloads"][0]["landing"].take();
        plane.roll_out(&workload);
        for (accuracy, phase) in phases.iter_mut().zip(["apply", "nextRollout"]) {
            if phase == "nextRollout" {
                plane.roll_again(&workload, 1);
            }
            let observed = by_node(&plane.pods_of(&workload));
            if !accuracy.add(&landing[phase]["nodes"], &json!([observed])) {
                println!("seed {seed}, {phase}: {observed} is outside {}", landing[phase]["nodes"]);
            }
        }
    }
    println!("seeds {first} to {}\napply: {}\nnext rollout: {}", first + cases - 1, phases[0], phases[1]);
    // Loose, since a short run must not fail by chance.
    assert!(phases[0].in_range() + phases[1].in_range() >= 1.5);
}
