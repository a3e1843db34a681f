//! How to get back the nodes that are down.

use super::lists::some_of;
use crate::assessment::{Context, DownNodes};
use crate::cluster::{NodeSet, ids};

pub fn restore(context: Context, down: &DownNodes) -> String {
    let which = |nodes: &NodeSet, sort: &str| {
        let mut names: Vec<_> = ids(nodes).map(|id| context.cluster.nodes.name(id).to_string()).collect();
        names.sort_unstable();
        let unnamed = match names.len() {
            1 => format!("the {sort} node"),
            count => format!("the {count} {sort} nodes"),
        };
        context.settings.named_or(some_of(names.into_iter(), 3), unnamed)
    };
    let mut steps = Vec::new();
    if !down.not_ready.is_clear() {
        steps.push(format!("restore {} to Ready", which(&down.not_ready, "failed")));
    }
    if !down.cordoned.is_clear() {
        steps.push(format!("uncordon {}", which(&down.cordoned, "cordoned")));
    }
    if !down.tainted.is_clear() {
        steps.push(format!("restore {}, held back by {}", which(&down.tainted, "tainted"), down.taint));
    }
    steps.join(" and ")
}
