//! `cargo run --example demo [-- --keep]`: a rollout that hangs without elbowroom and finishes with it.

#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};
use support::control_plane::{ControlPlane, PROGRAMS};
use support::objects::{Edit, NAMESPACE, ZONE, patched, review};
use support::server::Server;
use support::{in_repository, items, programs, read_yaml, text};
use tokio::signal::unix::{SignalKind, signal};

const EXAMPLES: [(&str, &str); 4] = [
    ("1-deadlock.yaml", "3 replicas that need 3 different nodes, on the default strategy"),
    ("2-written-zero.yaml", "The same with maxUnavailable: 0 written out"),
    ("3-too-many.yaml", "4 such replicas on 3 nodes"),
    ("4-plain.yaml", "A plain Deployment"),
];

fn file(name: &str) -> PathBuf {
    in_repository("examples/demo").join(name)
}

fn manifest(name: &str) -> Value {
    read_yaml(file(name)).remove(0).with(json!({"metadata": {"namespace": NAMESPACE}}))
}

fn main() -> ExitCode {
    let keep = match std::env::args().nth(1).as_deref() {
        // The demo starts itself as the server, since Cargo builds no other program for an example.
        Some("serve" | "certs") => return elbowroom::run(std::env::args_os()),
        Some("--keep") => true,
        None => false,
        Some(_) => {
            eprintln!("usage: cargo run --example demo [-- --keep]");
            return ExitCode::from(2);
        }
    };
    match PROGRAMS.into_iter().find_map(|name| programs::find(name).err()) {
        None => on_a_control_plane(keep),
        Some(why) => {
            println!("No control plane ({why}), so the examples go straight to the server over HTTPS.");
            on_a_snapshot();
        }
    }
    ExitCode::SUCCESS
}

fn show(command: &str, output: &str) {
    println!("$ {command}");
    output.lines().for_each(|line| println!("  {line}"));
}

fn kubectl(plane: &ControlPlane, arguments: &str) {
    let output = plane.kubectl(arguments);
    show(&format!("kubectl {arguments}"), &(output.stderr + &output.stdout));
}

fn apply(plane: &ControlPlane, name: &str) {
    let output = plane.apply(&manifest(name));
    show(&format!("kubectl apply -f examples/demo/{name}"), &(output.stderr + &output.stdout));
}

fn show_pods(plane: &ControlPlane, app: &str) {
    let columns = "NAME:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName";
    show(
        &format!("kubectl get pods -l app={app}"),
        &plane.kubectl(&format!("get pods -l app={app} -o custom-columns={columns}")).stdout,
    );
}

fn apply_and_restart(plane: &ControlPlane) {
    let web = manifest(EXAMPLES[0].0);
    apply(plane, EXAMPLES[0].0);
    assert!(plane.settles(&web), "the first rollout always finishes");
    kubectl(plane, "rollout restart deployment/web");
    let finished = plane.settles(&web);
    show_pods(plane, "web");
    println!(
        "{}",
        if finished {
            "The rollout finished."
        } else {
            "The rollout hangs: the new pod has no node, and no old pod may stop."
        }
    );
}

fn on_a_control_plane(keep: bool) {
    println!("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler, with 3 simulated nodes.");
    let nodes: Vec<_> = items(&read_yaml(file("cluster.yaml"))[0]["items"]).cloned().collect();
    let plane = ControlPlane::start(&nodes);
    println!("\n== Without elbowroom: {}", EXAMPLES[0].1);
    apply_and_restart(&plane);
    plane.clear();
    nodes.iter().for_each(|node| plane.put(node));

    let _server = plane.install(&[]);
    println!("\n== With elbowroom: the same manifest");
    apply_and_restart(&plane);
    for (name, about) in &EXAMPLES[1..] {
        println!("\n== {about}");
        apply(&plane, name);
    }
    assert!(plane.settles(&manifest(EXAMPLES[3].0)));
    show_pods(&plane, "plain");
    println!("Each node is a {ZONE} of its own.");
    if keep {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let [mut interrupt, mut terminate] =
                [SignalKind::interrupt(), SignalKind::terminate()].map(|kind| signal(kind).unwrap());
            println!("\nIt stays up until Ctrl-C. kubectl is {}.", programs::find("kubectl").unwrap().display());
            println!("export KUBECONFIG={}", plane.kubeconfig().display());
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        });
    }
}

fn on_a_snapshot() {
    let server = Server::on_snapshot(&file("cluster.yaml"), &[]);
    for (name, about) in EXAMPLES {
        let submitted = manifest(name);
        let mutation = server.review("/mutate", &review(&submitted, None));
        let ruling = server.review("/validate", &review(&patched(&submitted, &mutation), None));
        let warnings =
            items(&mutation["warnings"]).chain(items(&ruling["warnings"])).map(|it| format!("Warning: {}\n", text(it)));
        let verdict = ruling["status"]["message"].as_str().map_or("Admitted.".into(), |why| format!("Denied: {why}"));
        println!("\n== {about}");
        show(
            &format!("POST /mutate and /validate with examples/demo/{name}"),
            &(warnings.collect::<String>() + &verdict),
        );
    }
}
