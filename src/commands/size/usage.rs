//! How full a pool is.

use serde::Serialize;

use crate::cluster::{Cluster, LARGEST, Text};

/// What pods request of the pool's nodes, in percent. `None` of a resource that is ample.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Usage {
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
}

impl Usage {
    pub fn of<'n>(cluster: &Cluster, names: impl Iterator<Item = &'n Text>) -> Self {
        let nodes = &cluster.nodes;
        let live = names.filter_map(|name| nodes.id_of(name)).filter(|&node| !nodes.is_dead(node));
        let stocks: Vec<_> = live.map(|node| nodes.cpu_and_memory(node)).collect();
        let [cpu, memory] = [0, 1].map(|resource| {
            let (all, used) = stocks
                .iter()
                .map(|stock| stock[resource])
                .fold((0.0, 0.0), |sum, (all, used)| (sum.0 + all as f64, sum.1 + used as f64));
            let is_ample = stocks.iter().any(|stock| stock[resource].0 >= LARGEST);
            (all > 0.0 && !is_ample).then(|| (100.0 * used / all).round() as u32)
        });
        Self { cpu, memory }
    }
}
