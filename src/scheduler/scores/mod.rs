//! The default profile's score plugins. They forecast picks, and never bear on a verdict.

mod balanced_allocation;
mod image_locality;
pub mod inter_pod_affinity;
pub mod node_affinity;
mod node_resources_fit;
pub mod pod_topology_spread;
pub mod score;
mod taint_toleration;
mod usage;

use score::{Score, ScoreContext};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Plugin {
    TaintToleration,
    NodeAffinity,
    PodTopologySpread,
    InterPodAffinity,
    NodeResourcesFit,
    NodeResourcesBalancedAllocation,
    ImageLocality,
}

/// `None` where the plugin skips such a pod.
type Compile = for<'s, 'a> fn(ScoreContext<'s, 'a>) -> Option<Score<'s>>;

/// With the weights of `pkg/scheduler/apis/config/v1/default_plugins.go`.
pub const PLUGINS: [(Plugin, i64, Compile); 7] = [
    (Plugin::TaintToleration, 3, taint_toleration::compile),
    (Plugin::NodeAffinity, 2, node_affinity::compile),
    (Plugin::PodTopologySpread, 2, pod_topology_spread::compile),
    (Plugin::InterPodAffinity, 2, inter_pod_affinity::compile),
    (Plugin::NodeResourcesFit, 1, node_resources_fit::compile),
    (Plugin::NodeResourcesBalancedAllocation, 1, balanced_allocation::compile),
    (Plugin::ImageLocality, 1, image_locality::compile),
];
