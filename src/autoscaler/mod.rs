//! The nodes that an autoscaler could add for a workload's pods.

mod group_names;
mod growth;
mod machines;
mod need;
mod new_node;
mod node_groups;
mod node_labels;
mod node_pools;
mod node_sizes;
mod offer;
mod places;
mod sources;
mod unknown_nodes;

pub use group_names::GROUP_KEYS;
pub use growth::Growth;
pub use need::{Launched, Need};
pub use new_node::{Daemon, NewNode};
pub use offer::{Misfit, Obstacle, Uncertainty};
pub use sources::{Elastic, is_under_karpenter, may_auto_provision, may_keep_a_node_in_each_zone};
