//! Whose pods a refusal is due to.

use super::constraints::{FilterContext, Scope};
use super::filters::inter_pod_affinity::other_matches;
use super::filters::volume_restrictions::other_users;
use super::pod_admission::AdmittedPod;
use super::refusal::Refusal;
use crate::cluster::{Group, Text};

/// The groups of other pods, each with how far one of its pods closes nodes. A lack of room is due to no rule, and has
/// none.
pub fn behind<'g>(
    context: &'g FilterContext,
    pod: &'g AdmittedPod,
    refusal: &'g Refusal,
) -> Vec<(&'g Group, Scope<'g>)> {
    let (pods, shape) = (&context.cluster.pods, &pod.shape);
    let within = |key: &Text| context.nodes.topology(key).map_or(Scope::Node, Scope::Domain);
    match refusal {
        Refusal::PortTaken(port) => {
            let users = context.others(pods.on_host_port(*port), |_| true);
            let clashing = users.filter(|group| shape.clashing_port(&group.shape).is_some());
            clashing.map(|group| (group, Scope::Node)).collect()
        }
        Refusal::ClaimInUse(claim) => other_users(context, claim).map(|group| (group, Scope::Cluster)).collect(),
        Refusal::Avoided(key) => {
            let terms = shape.repels.iter().filter(|term| term.topology_key == *key);
            terms.flat_map(|term| other_matches(context, term)).map(|group| (group, within(key))).collect()
        }
        Refusal::Repelled => {
            let repellers = context.others(pods.possible_repellers(context.namespace, &shape.labels), |_| true);
            let terms = repellers.flat_map(|group| group.shape.repels.iter().map(move |term| (group, term)));
            let matching = terms.filter(|(group, term)| {
                term.selects(&shape.labels)
                    && term.reaches(&group.namespace, context.namespace, &context.namespace_labels)
            });
            matching.map(|(group, term)| (group, within(&term.topology_key))).collect()
        }
        Refusal::Skewed(key) => {
            let selectors = pod
                .spec
                .hard_spread()
                .filter(|it| it.topology_key == *key)
                .filter_map(|it| it.selector_for(&shape.labels));
            let counted = selectors.flat_map(|selector| Vec::from_iter(pods.matching(context.namespace, &selector)));
            counted.map(|group| (group, within(key))).collect()
        }
        _ => Vec::new(),
    }
}
