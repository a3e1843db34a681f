//! Each recipe in `docs/placement.md` does what the page says.

use serde_json::{Value, json};

use crate::guarded;
use crate::spread::with_a_busy_zone;
use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::{in_repository, read_yaml};

pub const CAPACITY: &str = "karpenter.sh/capacity-type";

pub fn recipe(name: &str) -> Vec<Value> {
    let documents = read_yaml(in_repository("examples/recipes").join(name));
    documents.into_iter().map(|it| it.with(json!({"metadata": {"namespace": NAMESPACE}}))).collect()
}

/// Installs it and rolls it thrice, with no concern raised and the pods in these places each time.
fn holds_through_rollouts(plane: &ControlPlane, workload: &Value, key: &str, places: &[&str]) {
    for release in 1..=4 {
        let output = plane.roll_out(&workload.clone().image(&release.to_string()));
        assert!(output.codes().iter().all(|code| *code == "spread-injected"), "{output:?}");
        assert_eq!(plane.places_of(workload, key), places);
    }
}

#[test]
fn one_replica_per_node() {
    let (plane, _server) = guarded(&nodes(3, 0));
    holds_through_rollouts(&plane, &recipe("one-per-node.yaml")[0], HOST, &["node-0", "node-1", "node-2"]);
}

#[test]
fn one_replica_per_zone_also_after_rollouts() {
    let (plane, _server) = guarded(&with_a_busy_zone());
    holds_through_rollouts(&plane, &recipe("one-per-zone.yaml")[0], ZONE, &["zone-a", "zone-b", "zone-c"]);
}

pub fn on_demand_and_spot() -> Vec<Value> {
    let capacities = ["on-demand", "on-demand", "spot", "spot", "spot", "spot"];
    nodes(6, 3).into_iter().zip(capacities).map(|(node, it)| node.labelled(CAPACITY, it)).collect()
}

#[test]
fn one_on_demand_and_the_rest_on_spot_at_any_size() {
    let (plane, _server) = guarded(&on_demand_and_spot());
    let [base, rest, _] = &recipe("base-and-rest.yaml")[..] else { panic!("two Deployments and their autoscaler") };
    holds_through_rollouts(&plane, base, CAPACITY, &["on-demand"]);
    for replicas in [1, 19, 1] {
        plane.roll_out(&rest.clone().spec(json!({"replicas": replicas})));
        assert_eq!(plane.places_of(rest, CAPACITY), vec!["spot"; replicas]);
    }
    assert_eq!(plane.places_of(base, CAPACITY), ["on-demand"]);
}

#[test]
fn one_on_demand_and_the_rest_on_spot() {
    let (plane, _server) = guarded(&on_demand_and_spot());
    let places = ["on-demand", "spot", "spot", "spot", "spot"];
    holds_through_rollouts(&plane, &recipe("on-demand-and-spot.yaml")[0], CAPACITY, &places);
}

#[test]
fn a_restart_evens_out_replicas_that_piled_up() {
    let plane = ControlPlane::from_pool(&nodes(1, 3));
    let web = deployment("web", 3).cpu("100m");
    plane.roll_out(&web);
    with_a_busy_zone().iter().for_each(|object| plane.put(object));
    let _server = plane.install(&[]);
    assert_eq!(plane.places_of(&web, ZONE), ["zone-a"; 3]);
    plane.restarts_to_the_end(&web);
    assert_eq!(plane.places_of(&web, ZONE), ["zone-a", "zone-b", "zone-c"]);
}
