//! A cluster that is described on the spot, as a chart's author needs.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::cluster::records::limits::PriorityClass;
use crate::cluster::{Cluster, HOST_KEY, Kind, LARGEST, Node, PodSpec, Quantity, Record, Template, Text, ZONE_KEY};

#[derive(clap::Args)]
pub struct Description {
    /// Judge on this many empty, alike nodes instead of a real cluster
    #[arg(long, value_name = "COUNT", conflicts_with_all = ["snapshot", "context", "kubeconfig"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub nodes: Option<u16>,

    /// Deal them out over this many zones. Without it they have no zone label
    #[arg(long, value_name = "COUNT", requires = "nodes", value_parser = clap::value_parser!(u16).range(1..))]
    pub zones: Option<u16>,

    /// Give each this label. Repeat it for several
    #[arg(long, value_name = "KEY=VALUE", requires = "nodes", value_parser = pair)]
    pub node_label: Vec<(Text, Text)>,

    /// Give each only this much, such as cpu=4. Other resources are ample, and pods is 110
    #[arg(long, value_name = "RESOURCE=AMOUNT", requires = "nodes", value_parser = amount)]
    pub node_room: Vec<(Text, i64)>,
}

pub fn pair(text: &str) -> Result<(Text, Text), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it has no `=`")
}

pub fn amount(text: &str) -> Result<(Text, i64), &'static str> {
    let (name, quantity) = pair(text)?;
    Ok((name.clone(), Quantity::parse(&quantity).ok_or("that is not a quantity such as 500m or 1Gi")?.amount_of(&name)))
}

impl Description {
    /// It has whatever resources and classes the workloads name, since the description cannot tell.
    pub fn cluster<'a>(&self, count: u16, workloads: impl Iterator<Item = &'a Value>) -> Result<Cluster> {
        ensure!(self.zones.is_none_or(|zones| zones <= count), "there are more --zones than --nodes");
        let mut cluster = Cluster::default();
        let mut room = [&self.node_room[..], &[("pods".into(), 110)]].concat();
        room.extend(["cpu", "memory", "ephemeral-storage"].map(|name| (name.into(), LARGEST)));
        for Template { spec, .. } in workloads.filter_map(|workload| {
            let spec = workload.pointer("/spec/jobTemplate/spec").unwrap_or(&workload["spec"]);
            Template::decode(&spec["template"].to_string()).ok()
        }) {
            let asked = spec.all_containers().flat_map(|(_, container)| {
                container.resources.requests.iter().chain(container.resources.limits.iter())
            });
            room.extend(asked.map(|(name, _)| (name.clone(), LARGEST)));
            let priority = class_that_suits(&spec, cluster.priority_classes.named(&spec.priority_class_name));
            for (kind, name, class) in [
                (Kind::PriorityClass, spec.priority_class_name, Record::PriorityClass(priority)),
                (Kind::RuntimeClass, spec.runtime_class_name, Record::RuntimeClass(Default::default())),
            ] {
                if !name.is_empty() {
                    cluster.set(kind, &Text::default(), &name, Some(class));
                }
            }
        }
        for index in 0..count {
            let name = Text::from(format!("node-{}", index + 1));
            let zone = self.zones.map(|zones| (ZONE_KEY, format!("zone-{}", index % zones + 1).into()));
            let usual = [
                (HOST_KEY, name.clone()),
                ("kubernetes.io/os", "linux".into()),
                ("kubernetes.io/arch", "amd64".into()),
            ];
            let usual = usual.into_iter().chain(zone).map(|(key, value)| (key.into(), value));
            let labels = self.node_label.iter().cloned().chain(usual).collect();
            cluster.nodes.put(&name, Node { labels, allocatable: room.iter().cloned().collect(), ..Node::default() });
        }
        Ok(cluster)
    }
}

/// A template may repeat its class's value and policy. `known` is what earlier templates have told of that class.
fn class_that_suits(spec: &PodSpec, known: Option<&PriorityClass>) -> PriorityClass {
    let mut class = known.cloned().unwrap_or_default();
    class.value = spec.priority.unwrap_or(class.value);
    if !spec.preemption_policy.is_empty() {
        class.preemption_policy = Text::clone(&spec.preemption_policy);
    }
    class
}
