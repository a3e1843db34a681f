//! Seeded random cases with sidecars, unbound claims, devices, storage capacity, Jobs and releases of several workloads.

use serde_json::{Value, json};

use super::mesh::meshed;
use super::objects::*;
use super::random::{Dice, Draw};

/// They take turns, so that even a few cases have each.
pub const SORTS: [&str; 8] = ["sidecar", "claims", "job", "release", "plain", "plain", "devices", "capacity"];

pub struct RealDraw {
    pub draw: Draw,
    /// The documents that follow the workload in one input.
    pub followers: Vec<Value>,
}

fn node_count(draw: &Draw) -> usize {
    draw.cluster.iter().filter(|object| object["kind"] == "Node").count()
}

fn with_both(mut draw: Draw, change: impl Fn(Value) -> Value) -> Draw {
    (draw.earlier, draw.workload) = (draw.earlier.map(&change), change(draw.workload));
    draw
}

fn put_all_in_zones(draw: &mut Draw) {
    for node in draw.cluster.iter_mut().filter(|it| it["kind"] == "Node" && it["metadata"]["labels"][ZONE].is_null()) {
        *node = node.take().labelled(ZONE, "zone-a");
    }
}

fn renamed(workload: Value, name: &str) -> Value {
    let labels = json!({"app": name});
    workload
        .with(json!({"metadata": {"name": name}}))
        .spec(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}))
}

impl Dice {
    pub fn real_life(&mut self, sort: &str) -> RealDraw {
        let draw = match sort {
            "sidecar" => self.with_a_sidecar(),
            "claims" => self.with_storage(),
            "job" => self.job(),
            "release" => return self.release(),
            "plain" => self.anything(),
            "devices" => self.with_devices(),
            "capacity" => self.with_storage_capacity(),
            _ => panic!("{sort} is not among {SORTS:?}"),
        };
        RealDraw { draw, followers: Vec::new() }
    }

    fn with_a_sidecar(&mut self) -> Draw {
        let (kind, cpu) =
            (self.pick(&["Deployment", "Deployment", "StatefulSet", "DaemonSet"]), self.pick(&["500m", "1", "1500m"]));
        let mut draw = self.draw(kind);
        if self.chance(25) {
            draw = with_both(draw, |workload| workload.cpu("500m"));
            draw.later.push(quota(json!({"requests.cpu": self.pick(&["4", "6", "9"])})));
        }
        with_both(draw, |workload| meshed(workload, cpu))
    }

    fn with_storage(&mut self) -> Draw {
        let is_shared = self.chance(20);
        let mut draw = self.draw(if is_shared { "Deployment" } else { "StatefulSet" });
        let nodes = node_count(&draw);
        put_all_in_zones(&mut draw);
        let zonal = storage_class("zonal", DRIVER).with(if self.chance(50) {
            allowed_zones(&["zone-a", "zone-b"][..self.pick(&[1, 2])])
        } else {
            json!({})
        });
        let zonal = if self.chance(60) {
            zonal.annotated("storageclass.kubernetes.io/is-default-class", "true")
        } else {
            zonal
        };
        let limit = self.chance(35).then(|| self.pick(&[1, 2]));
        draw.cluster.extend([zonal, storage_class("local", NO_PROVISIONER)]);
        draw.cluster.extend((0..nodes).map(|node| storage_node(node, limit)));
        for index in 0..self.rng.usize(1..8) {
            let node = format!("node-{}", self.rng.usize(..nodes));
            draw.cluster.push(
                free_volume(&format!("disk-{index}"), "local", (HOST, &node))
                    .spec(json!({"csi": null, "local": {"path": "/disk"}})),
            );
        }
        if self.chance(15) {
            let hard = self.pick(&[json!({"persistentvolumeclaims": "2"}), json!({"requests.storage": "3Gi"})]);
            draw.cluster.push(quota(hard).with(json!({"metadata": {"name": "storage"}})));
        }
        let class = self.pick(&[
            Some("local"),
            Some("local"),
            Some("local"),
            Some("zonal"),
            Some("zonal"),
            Some("zonal"),
            None,
            Some("absent"),
        ]);
        if is_shared {
            draw.cluster.push(unbound_claim("data", class).spec(json!({"accessModes": ["ReadWriteMany"]})));
        }
        with_both(draw, |workload| if is_shared { workload.claim("data") } else { with_claims(workload, class) })
    }

    fn with_devices(&mut self) -> Draw {
        let kind = self.pick(&["Deployment", "Deployment", "Deployment", "StatefulSet", "DaemonSet"]);
        let mut draw = self.draw(kind);
        for (class, counts) in [("gpu", [0, 1, 1, 2, 2, 4]), ("nic", [0, 1, 2, 2, 4, 4])] {
            draw.cluster.extend([device_class(class), device_template(class, 1), device_template(class, 2)]);
            for node in 0..node_count(&draw) {
                let count = self.pick(&counts);
                draw.cluster.extend((count > 0).then(|| device_slice(class, node, count)));
            }
        }
        if self.chance(35) {
            // It runs for sure, since it brings a device.
            let node = self.rng.usize(..node_count(&draw));
            let slice = device_slice("gpu", node, self.pick(&[1, 2]));
            draw.cluster.retain(|object| object["metadata"] != slice["metadata"]);
            let there =
                json!({"nodeSelector": {HOST: format!("node-{node}")}, "tolerations": [{"operator": "Exists"}]});
            draw.cluster.extend([slice, claiming(deployment("trainer", 1), &["gpu-1"]).pod(there)]);
        }
        let choices = [&["gpu-1"][..], &["gpu-1"], &["gpu-1"], &["gpu-2"], &["gpu-1", "gpu-1"], &["gpu-1", "nic-1"]];
        let (earlier, same) = (self.pick(&choices), self.chance(75));
        let changes_its_pods =
            draw.earlier.as_ref().is_none_or(|it| it["spec"]["template"] != draw.workload["spec"]["template"]);
        let now = if same || !changes_its_pods { earlier } else { self.pick(&choices) };
        Draw { earlier: draw.earlier.map(|it| claiming(it, earlier)), workload: claiming(draw.workload, now), ..draw }
    }

    fn with_storage_capacity(&mut self) -> Draw {
        let mut draw = self.draw("StatefulSet");
        put_all_in_zones(&mut draw);
        draw.cluster.extend([tracking_driver(), storage_class("zonal", DRIVER)]);
        draw.cluster.extend((0..node_count(&draw)).map(|node| storage_node(node, None)));
        for zone in ["zone-a", "zone-b", "zone-c"] {
            let place = storage_capacity("zonal", (ZONE, zone), self.pick(&["3Gi", "8Gi", "20Gi", "100Gi", "100Gi"]));
            let largest = self.chance(15).then(|| self.pick(&["2Gi", "5Gi"]));
            let is_published = zone == "zone-a" || self.chance(85);
            draw.cluster.extend(is_published.then(|| place.with(json!({"maximumVolumeSize": largest}))));
        }
        let sizes = self.pick(&[&["2Gi"][..], &["4Gi"], &["4Gi"], &["10Gi"], &["2Gi", "4Gi"]]);
        with_both(draw, |set| with_claims_of(set, "zonal", sizes))
    }

    /// It often has the labels of a workload that runs.
    fn job(&mut self) -> Draw {
        let draw = self.draw("Deployment");
        let mut template = self.workload("Deployment", node_count(&draw))["spec"]["template"].take();
        template["spec"]["restartPolicy"] = "Never".into();
        let job = job("migrate").spec(json!({"parallelism": self.pick(&[1, 1, 3]), "template": template}));
        let job = if self.chance(50) {
            job.spec(json!({"template": {"metadata": {"labels": {"app": "migrate"}}}}))
        } else {
            job
        };
        Draw { earlier: Some(draw.workload), workload: job, ..draw }
    }

    fn release(&mut self) -> RealDraw {
        let kind = self.pick(&["Deployment", "Deployment", "StatefulSet"]);
        let draw = self.draw(kind);
        let mut follower = |name| {
            let kind = self.pick(&["Deployment", "Deployment", "StatefulSet", "DaemonSet"]);
            renamed(self.workload(kind, node_count(&draw)), name)
        };
        let mut followers = vec![follower("api"), follower("worker")];
        followers.truncate(self.pick(&[1, 1, 2]));
        RealDraw { draw, followers }
    }
}
