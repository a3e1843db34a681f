//! The tests that run on a real control plane, through kubectl. They fail if its programs cannot be found or installed.

#[path = "../support/mod.rs"]
mod support;

mod agreement;
mod certificates;
mod confirming;
mod deadlocks;
mod differential;
mod faults;
mod harm;
mod install;
mod keeping;
mod landings;
mod neighbours;
mod oversize;
mod preemptions;
mod reach;
mod real_life;
mod recipes;
mod rehearsals;
mod repairs;
mod scalars;
mod sizes;
mod spread;
mod tools;
mod watching;
mod why;
mod workloads;

use serde_json::Value;
use support::control_plane::{ControlPlane, Output};
use support::objects::classic;
use support::pool::BorrowedPlane;
use support::server::Server;
use support::text;

/// A control plane from the pool with these objects, and elbowroom installed as shipped.
fn guarded(objects: &[Value]) -> (BorrowedPlane, Server) {
    let plane = ControlPlane::from_pool(objects);
    let server = plane.install(&[]);
    (plane, server)
}

fn max_unavailable(stored: &Value) -> &Value {
    &stored["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"]
}

/// Any other failure, such as a webhook that cannot be reached, does not pass.
#[track_caller]
fn assert_denied(output: &Output, code: &str, phrases: &[&str]) {
    assert_eq!(output.code, Some(1), "{output:?}");
    let (denied, code) = (r#"admission webhook "validate.elbowroom.dev" denied the request"#, format!("[{code}]"));
    for phrase in [denied, &code].iter().chain(phrases) {
        assert!(output.stderr.contains(phrase), "no {phrase:?} in: {}", output.stderr);
    }
}

impl ControlPlane {
    /// Applies with kubectl and sees the rollout finish.
    #[track_caller]
    fn roll_out(&self, workload: &Value) -> Output {
        let output = self.apply(workload).succeeded();
        assert!(self.settles(workload), "it stalled after {output:?}");
        output
    }

    fn dry_run(&self, verb: &str, manifest: &Value) -> Output {
        self.kubectl_on(&format!("{verb} --dry-run=server"), manifest)
    }

    fn restart(&self, workload: &Value) -> Output {
        let before = self.get(workload)["metadata"]["generation"].take();
        let restart = format!("rollout restart {}/{}", text(&workload["kind"]), text(&workload["metadata"]["name"]));
        // kubectl stamps whole seconds, and refuses a second restart within one.
        let mut output = self.kubectl(&restart);
        while output.stderr.contains("within the past second") {
            output = self.kubectl(&restart);
        }
        assert!(output.code != Some(0) || self.get(workload)["metadata"]["generation"] != before);
        output
    }

    #[track_caller]
    fn restarts_to_the_end(&self, workload: &Value) {
        self.restart(workload).succeeded();
        assert!(self.settles(workload), "the restart stalled");
    }

    /// Runs Helm, with `CHART` standing for a chart that holds this manifest.
    fn helm(&self, arguments: &str, manifest: &Value) -> Output {
        let chart = self.file("chart");
        std::fs::create_dir_all(chart.join("templates")).unwrap();
        std::fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: web\nversion: 1.0.0\n").unwrap();
        std::fs::write(chart.join("templates/web.yaml"), serde_saphyr::to_string(manifest).unwrap()).unwrap();
        let arguments = arguments.replace("CHART", chart.to_str().unwrap());
        self.run("helm", &arguments.split(' ').collect::<Vec<_>>(), "")
    }

    /// Runs a line as its user would, with kubectl and our programs on PATH.
    fn shell(&self, line: &str) -> Output {
        let programs = [support::server::program(), support::programs::find("kubectl").unwrap()];
        let path =
            std::env::join_paths(programs.iter().map(|program| program.parent().unwrap()).chain(["/bin".as_ref()]))
                .unwrap();
        Output::of(self.command("/bin/sh".as_ref()).env("PATH", path).args(["-c", line]), b"")
    }

    /// The value of a node label under each of the workload's pods, sorted.
    fn places_of(&self, workload: &Value, key: &str) -> Vec<String> {
        let nodes = self.list("v1", "Node", "");
        let place = |pod: &Value| {
            let node = nodes.iter().find(|node| node["metadata"]["name"] == pod["spec"]["nodeName"])?;
            Some(text(&node["metadata"]["labels"][key]).to_owned())
        };
        let mut places: Vec<_> = self.pods_of(workload).iter().filter_map(place).collect();
        places.sort();
        places
    }

    /// Waits until the server's cache has as many objects of each kind as the cluster.
    fn let_it_catch_up(&self, server: &Server) {
        support::wait_until("the cache has caught up", || {
            [("v1", "Node"), ("v1", "Pod"), ("apps/v1", "ReplicaSet"), ("apps/v1", "Deployment")].iter().all(
                |(version, kind)| {
                    server.metric(&format!("cache_objects{{kind=\"{kind}\"}}"))
                        == Some(self.list(version, kind, "").len() as f64)
                },
            )
        });
    }
}
