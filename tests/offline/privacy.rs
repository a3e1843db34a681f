//! The server names only objects of the asker's namespace. The commands name everything.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::{engine, respond};

/// What the webhook answers, and what `check` prints.
fn said(objects: &[Value], workload: &Value, stored: Option<&Value>) -> [String; 2] {
    let engine = engine(objects, &[]);
    [respond(&engine, "/validate", workload, stored), engine.check(workload, stored).unwrap()].map(|it| it.to_string())
}

#[test]
fn a_pending_pod_is_named_only_to_its_own_namespace() {
    let web = deployment("web", 2).cpu("3").unavailable(1);
    let beside_a_rival_in = |namespace: &str| {
        let rival = unschedulable(pod("payroll-7", "payroll", 0).cpu("3"), "2 Insufficient cpu");
        let objects = [nodes(2, 0), running(&web, "h1", &[0, 1]), vec![in_namespace(rival, namespace)]].concat();
        said(&objects, &web.clone().image("2"), Some(&web))
    };
    let [answer, checked] = beside_a_rival_in("finance");
    assert!(answer.contains("a Pending pod of another namespace"), "{answer}");
    assert!(!answer.contains("payroll") && !answer.contains("finance"), "{answer}");
    assert!(checked.contains("finance/payroll-7"), "{checked}");
    assert!(beside_a_rival_in(NAMESPACE)[0].contains("shop/payroll-7"));
}

#[test]
fn the_holder_of_a_host_port_is_named_only_to_its_own_namespace() {
    let payroll = running_set(&in_namespace(workload("DaemonSet", "payroll"), "finance").host_port(80), &[0]);
    let [answer, checked] = said(&[nodes(1, 0), payroll].concat(), &deployment("web", 1).host_port(80), None);
    assert!(answer.contains("held by 1 workload of another namespace") && !answer.contains("payroll"), "{answer}");
    assert!(checked.contains("held by DaemonSet finance/payroll"), "{checked}");
}

#[test]
fn nodes_pools_and_classes_are_named_only_by_the_commands() {
    let unready = with_condition(object("karpenter.sh/v1", "NodePool", "pool-of-finance"), "Ready", "False", "", "");
    let on_a_typo = deployment("web", 1).pod(json!({"nodeSelector": {HOST: "nod-1"}}));
    let classes = [storage_class("class-of-finance", DRIVER), unbound_claim("data", Some("missing"))];
    for (objects, workload, name) in [
        (vec![node(0), node(1).cordoned()], deployment("web", 1).apart(HOST), "node-1"),
        (nodes(2, 0), on_a_typo, "node-1"),
        ([nodes(3, 0), vec![unready]].concat(), classic().unavailable(0), "pool-of-finance"),
        ([nodes(1, 0), classes.into()].concat(), deployment("web", 1).claim("data"), "class-of-finance"),
    ] {
        let [answer, checked] = said(&objects, &workload, None);
        assert!(answer.contains("elbowroom: ") && !answer.contains(name), "{answer}");
        assert!(checked.contains(name), "{checked}");
    }
}
