//! `why` and `audit` on what real kubelets report.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{items, text, wait_up_to};

/// Our own image, waiting for input, since the pause image has no program for a probe.
fn idle(cluster: &Cluster, workload: Value) -> Value {
    let image = format!("{}:{}", cluster.image_name, cluster.image_tag);
    let container = json!({"image": image, "args": ["check", "-f", "-", "--nodes", "1"], "stdin": true});
    workload.container(container).pod(json!({"terminationGracePeriodSeconds": 5}))
}

#[track_caller]
fn becomes_stuck(cluster: &Cluster, seconds: u64, subject: &str, words: &str) -> Value {
    wait_up_to(seconds, &format!("{subject} is stuck on {words:?}"), || {
        std::thread::sleep(Duration::from_secs(1));
        let answer = cluster.why(subject);
        answer["stuck"] == true && answer["findings"][0]["message"].to_string().contains(words)
    });
    let answer = cluster.why(subject);
    println!("{subject}: {answer:#}");
    answer
}

#[test]
fn it_is_right_about_a_bad_image_a_failing_probe_and_a_stopped_kubelet_and_patient_with_a_slow_rollout() {
    let cluster = Cluster::take();
    let apply = |workload: &Value| _ = cluster.apply(workload, "none").succeeded();
    let never_ready = json!({"readinessProbe": {"tcpSocket": {"port": 9}, "periodSeconds": 2}});
    apply(&idle(&cluster, stateful_set("unready", 1)).container(never_ready.clone()));

    let warming_up = json!({"startupProbe": {"exec": {"command": ["/elbowroom", "--version"]}, "initialDelaySeconds": 25, "timeoutSeconds": 10},
        "lifecycle": {"preStop": {"sleep": {"seconds": 4}}}});
    let slow = idle(&cluster, deployment("slow", 3).apart(HOST).unavailable(1)).container(warming_up);
    for revision in [slow.clone(), crate::restarted(&slow)] {
        apply(&revision);
        let (began, mut asked) = (Instant::now(), 0);
        while cluster.kubectl("rollout status --timeout=1s deployment slow").code != Some(0) {
            let pods = cluster.names("pods -l app=slow").into_iter().map(|pod| format!("pod/{pod}"));
            for answer in pods.chain(["deployment/slow".into()]).map(|subject| cluster.why(&subject)) {
                assert!(answer["stuck"] != true && began.elapsed().as_secs() < 400, "{answer:#}");
                asked += 1;
            }
        }
        println!("not stuck in {asked} answers over {:?}", began.elapsed());
    }
    assert_eq!(cluster.why("statefulset/unready")["stuck"], false);

    let web = idle(&cluster, classic().unavailable(1));
    let (agent, db) = (idle(&cluster, workload("DaemonSet", "agent")), idle(&cluster, stateful_set("db", 1)));
    [&web, &agent, &db].into_iter().for_each(apply);
    ["deployment/web", "daemonset/agent"]
        .iter()
        .for_each(|it| _ = cluster.kubectl(&format!("rollout status {it}")).succeeded());
    let missing = json!({"image": "localhost/missing:1"});
    apply(&web.clone().container(missing.clone()));
    apply(&agent.clone().container(missing));
    for subject in ["deployment/web", "daemonset/agent"] {
        let answer = becomes_stuck(&cluster, 120, subject, "cannot pull the image");
        assert!(!answer.to_string().contains("affinity"), "{answer:#}");
    }
    apply(&agent.clone().container(json!({"args": ["nonsense"]})));
    becomes_stuck(&cluster, 180, "daemonset/agent", "exit code 2");
    apply(&web.container(never_ready).spec(json!({"progressDeadlineSeconds": 20})));
    becomes_stuck(&cluster, 120, "deployment/web", "the readiness probe of container main does not pass");
    cluster.kubectl("delete deployment/web deployment/slow daemonset/agent").succeeded();

    let pods = cluster.get("pods")["items"].take();
    let node_of =
        |name: &str| text(&items(&pods).find(|it| it["metadata"]["name"] == name).unwrap()["spec"]["nodeName"]);
    becomes_stuck(&cluster, 700, "statefulset/unready", "the readiness probe of container main does not pass");
    let node = node_of("db-0");
    cluster.tell_kubelet("stop", node);
    becomes_stuck(&cluster, 180, "db-0", &format!("is on node {node}, which is not Ready"));
    cluster.kubectl("delete pod db-0 --wait=false").succeeded();
    becomes_stuck(&cluster, 30, "statefulset/db", "db-0 is Terminating");
    assert_eq!(cluster.severity_of("db"), "stuck-now");
    cluster.tell_kubelet("start", node);
    wait_up_to(180, "it runs again", || cluster.why("db-0")["state"].to_string().contains("is ready"));
    cluster.kubectl("delete namespace shop").succeeded();
}
