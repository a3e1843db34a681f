//! A denial or a repair rests on what the API server says then, whatever the watches have brought. Each asks once.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::faults::{callable_as_shipped, strict_answer};
use crate::support::control_plane::{ControlPlane, free_port};
use crate::support::objects::*;
use crate::support::proxy::{Link, Proxy};
use crate::support::server::Server;
use crate::support::{Process, items, programs, wait_until};

/// `kubectl proxy` takes the TLS off, so that our own proxy can tell a watch from a list.
fn with_deaf_watches(plane: &ControlPlane) -> (Server, Proxy, Process) {
    plane.install_accounts();
    let (account, port) = (plane.file("proxy.kubeconfig"), free_port().to_string());
    std::fs::copy(plane.shipped_kubeconfig(), &account).unwrap();
    let mut kubectl = plane.command(&programs::find("kubectl").unwrap());
    kubectl.env("KUBECONFIG", account).args(["proxy", "--port", &port]).stdout(Stdio::null());
    let (kubectl, address) = (Process(kubectl.spawn().unwrap()), format!("127.0.0.1:{port}"));
    wait_until("kubectl listens", || std::net::TcpStream::connect(&address).is_ok());
    let proxy = Proxy::to(&address);
    let server = callable_as_shipped(plane, &format!("http://{}", proxy.address));
    proxy.set(Link::DeafWatches);
    (server, proxy, kubectl)
}

fn is_repaired(server: &Server) -> bool {
    !server.review("/mutate", &review(&classic(), None))["auditAnnotations"]["repaired"].is_null()
}

#[track_caller]
fn assert_judged_and_allowed(response: &Value) {
    assert!(response["allowed"] == true && response["auditAnnotations"]["apply"].is_string(), "{response}");
}

#[test]
fn what_no_watch_has_brought_still_counts() {
    let names = ["labelled", "scaled", "returning"];
    let plane = ControlPlane::from_pool(&[nodes(3, 0), names.map(namespace).into()].concat());
    let strict = |namespace| in_namespace(classic().unavailable(0), namespace);
    let stored = strict("returning");
    plane.roll_out(&stored);
    let (server, proxy, _kubectl) = with_deaf_watches(&plane);
    let answer = |workload: &Value, old| server.review("/validate", &review(workload, old));
    assert!(strict_answer(&server)["allowed"] == false && is_repaired(&server));

    plane.put(&namespace("new"));
    assert_eq!(answer(&strict("new"), None)["allowed"], false);
    plane.put(&namespace("labelled").labelled("elbowroom.dev/mode", "warn"));
    assert_judged_and_allowed(&answer(&strict("labelled"), None));
    plane.put(&in_namespace(autoscaler("web", 2), "scaled"));
    assert_judged_and_allowed(&answer(&strict("scaled"), None));

    // The cache has not seen this revision, and so would not know the way back to it.
    let before = plane.get(&stored);
    plane.put(&stored.clone().image("2"));
    wait_until("it has a ReplicaSet", || plane.list("apps/v1", "ReplicaSet", "returning").len() == 2);
    assert_judged_and_allowed(&answer(&plane.get(&stored), Some(&before)));

    // More nodes than are fetched one by one, of which one is of use.
    (4..20).for_each(|index| plane.put(&node(index).tainted("example.test/reserved")));
    plane.put(&node(3));
    assert!(!is_repaired(&server));
    assert_judged_and_allowed(&strict_answer(&server));

    // The watch then replays a node that a confirmation has seen come and go.
    plane.delete(&node(4));
    assert_eq!(answer(&deployment("web", 4).apart(HOST).unavailable(0), None)["allowed"], false);
    let nodes = || server.metric(r#"cache_objects{kind="Node"}"#);
    assert_eq!(nodes(), Some(19.0));
    plane.delete(&node(5));
    proxy.set(Link::Open);
    wait_until("the watch has caught up", || {
        let nodes = nodes();
        assert!(nodes <= Some(19.0));
        nodes == Some(18.0)
    });
}

#[test]
fn a_denial_costs_a_few_reads_and_those_who_ask_together_share_them() {
    let plane = ControlPlane::start(&nodes(3, 0));
    plane.install_accounts();
    let server = callable_as_shipped(&plane, &plane.url);
    let before = plane.requests_by_the_server();
    (0..20).for_each(|_| assert_eq!(strict_answer(&server)["allowed"], false));
    let each = (plane.requests_by_the_server() - before) / 20;
    assert!((8..=9).contains(&each), "{each} requests for each");

    // With the API server held, all of them ask during the first one's reads.
    let before = plane.requests_by_the_server();
    plane.signal_api_server("STOP");
    std::thread::scope(|scope| {
        (0..20).for_each(|_| _ = scope.spawn(|| assert_eq!(strict_answer(&server)["allowed"], false)));
        std::thread::sleep(std::time::Duration::from_millis(500));
        plane.signal_api_server("CONT");
    });
    let together = plane.requests_by_the_server() - before;
    assert!(together <= 80, "{together} requests");
}

#[test]
fn it_denies_while_other_service_accounts_get_no_seat() {
    let plane = ControlPlane::start(&nodes(3, 0));
    plane.install_accounts();
    let server = callable_as_shipped(&plane, &plane.url);
    let flow_control = |kind| object("flowcontrol.apiserver.k8s.io/v1", kind, "saturated");
    let no_seat =
        json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    plane.put(&flow_control("PriorityLevelConfiguration").spec(json!({"type": "Limited", "limited": no_seat})));
    let mut stock = plane.get(&object("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "service-accounts"));
    let ahead_of_it = json!({"matchingPrecedence": 8999, "priorityLevelConfiguration": {"name": "saturated"}});
    plane.put(&flow_control("FlowSchema").spec(stock["spec"].take()).spec(ahead_of_it));
    plane.put(&object("v1", "ServiceAccount", "other"));
    let token = plane.kubectl("create token other").succeeded().stdout;
    // Even such a level serves one request at a time. This one never finishes its body.
    let mut holder = plane.command(&programs::find("kubectl").unwrap());
    holder.env("KUBECONFIG", plane.write_kubeconfig("other", token.trim())).stdin(Stdio::piped());
    holder.args(["create", "--raw", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "-f", "-"]);
    wait_until("the schema is in use", || plane.get(&flow_control("FlowSchema"))["status"]["conditions"].is_array());
    let _holder = Process(holder.spawn().unwrap());
    let executing =
        r#"apiserver_flowcontrol_current_executing_requests{flow_schema="saturated",priority_level="saturated"} 1"#;
    wait_until("its seat is taken", || plane.call("GET", "/metrics", &Value::Null).body.contains(executing));
    assert!(strict_answer(&server)["allowed"] == false && is_repaired(&server));
}

impl ControlPlane {
    fn install_karpenter(&self) {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "nodepools.karpenter.sh");
        self.put(&definition.spec(json!({
            "group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodePool", "plural": "nodepools"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]})));
        let pool = object("karpenter.sh/v1", "NodePool", "general");
        wait_until("the NodePool is stored", || self.try_put(&pool).is_ok());
    }

    /// Puts back every right, or all but this one.
    fn withhold(&self, resource: &str, probe: &str) {
        self.install_accounts();
        let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "elbowroom");
        let rules = self.get(&role)["rules"].take();
        let kept: Vec<_> = items(&rules).filter(|rule| rule["resources"][0] != resource).collect();
        self.patch(&role, json!({"rules": kept}));
        let can_list = format!("auth can-i list {probe} -A --as system:serviceaccount:elbowroom:elbowroom");
        wait_until("the role counts", || self.kubectl(&can_list).stdout.starts_with("yes") == resource.is_empty());
    }
}

#[test]
fn karpenter_counts_from_the_moment_it_is_installed_and_through_any_refusal() {
    let mut plane = ControlPlane::start(&nodes(3, 0));
    plane.install_accounts();
    let server = callable_as_shipped(&plane, &plane.url);
    assert_eq!(strict_answer(&server)["allowed"], false);
    plane.install_karpenter();
    assert_judged_and_allowed(&strict_answer(&server));
    assert!(!is_repaired(&server));

    // The restart ends the watch, and then every list of NodePools is refused.
    plane.withhold("nodepools", "nodepools.karpenter.sh");
    plane.kill_api_server();
    plane.start_api_server();
    wait_until("it has listed the rest again", || {
        assert!(!is_repaired(&server));
        assert_eq!(server.metric(r#"cache_objects{kind="NodePool"}"#), Some(1.0));
        server.metric("cache_fresh") == Some(1.0)
    });
    assert!(!is_repaired(&server));
    assert_eq!(server.metric(r#"missing_rights{resource="nodepools.karpenter.sh"}"#), Some(1.0));
}

#[test]
fn a_missing_right_is_named_and_is_used_once_it_is_granted() {
    const STATUS: &str = "configmaps/cluster-autoscaler-status";
    let plane = ControlPlane::start(&nodes(3, 0));
    // The cluster does not serve NodePools, so it has none.
    plane.withhold("nodepools", "nodepools.karpenter.sh");
    let server = callable_as_shipped(&plane, &plane.url);
    assert_eq!(strict_answer(&server)["allowed"], false);
    assert!(!server.log().contains("WARN"), "{}", server.log());

    plane.withhold("configmaps", STATUS);
    let response = strict_answer(&server);
    assert_judged_and_allowed(&response);
    assert!(response["warnings"].to_string().contains("elbowroom may not list configmaps"), "{response}");
    assert_eq!(server.metric(r#"missing_rights{resource="configmaps"}"#), Some(1.0));
    wait_until("it is logged", || server.log().contains("may not list and watch configmaps"));
    plane.withhold("", STATUS);
    assert_eq!(strict_answer(&server)["allowed"], false);

    plane.withhold("priorityclasses", "priorityclasses");
    let starting = Server::start(&mut plane.shipped_command());
    wait_until("the probe tells", || starting.admin("/readyz").body.contains("may not list priorityclasses"));
}
