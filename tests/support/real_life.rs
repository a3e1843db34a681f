//! Seeded random cases with sidecars, unbound claims, Jobs and releases of several workloads.

use serde_json::{Value, json};

use super::mesh::meshed;
use super::objects::*;
use super::random::{Dice, Draw};

pub struct RealDraw {
    pub sort: &'static str,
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

fn renamed(workload: Value, name: &str) -> Value {
    let labels = json!({"app": name});
    workload
        .with(json!({"metadata": {"name": name}}))
        .spec(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}))
}

impl Dice {
    /// The sorts take turns by `number`, so that even a few cases have each.
    pub fn real_life(&mut self, number: u64) -> RealDraw {
        let alone = |sort, draw| RealDraw { sort, draw, followers: Vec::new() };
        match number % 6 {
            0 => alone("sidecar", self.with_a_sidecar()),
            1 => alone("claims", self.with_storage()),
            2 => alone("job", self.job()),
            3 => self.release(),
            _ => alone("plain", self.anything()),
        }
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
        for node in
            draw.cluster.iter_mut().filter(|it| it["kind"] == "Node" && it["metadata"]["labels"][ZONE].is_null())
        {
            *node = node.take().labelled(ZONE, "zone-a");
        }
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
        RealDraw { sort: "release", draw, followers }
    }
}
