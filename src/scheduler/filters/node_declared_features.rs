//! NodeDeclaredFeatures: `pkg/scheduler/framework/plugins/nodedeclaredfeatures`. A pod that needs a feature of the
//! kubelet goes only to nodes that declare it. That matters while kubelets lag behind the control plane.

use crate::cluster::{NodeSet, Nodes, Origin};
use crate::scheduler::constraints::{Exclusions, FilterContext};
use crate::scheduler::{AdmittedPod, Refusal};

/// It is on from 1.36, and wherever a node declares anything.
pub fn applies(nodes: &Nodes) -> bool {
    nodes.minor_version() >= 36 || nodes.iter().any(|(_, node)| !node.declared_features.is_empty())
}

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    let Some(feature) = pod.spec.required_feature().filter(|_| context.can_afford(context.nodes.count())) else {
        return;
    };
    let having = context.nodes.iter().filter(|(_, node)| {
        node.origin == Origin::Imagined || node.declared_features.iter().any(|declared| declared == feature)
    });
    exclusions.keep_only(&having.map(|(id, _)| id as usize).collect::<NodeSet>(), Refusal::LacksFeature(feature));
}
