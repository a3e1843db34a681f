//! Karpenter and GKE's auto-provisioning, which make a node to suit the pod. It mirrors Karpenter's
//! `pkg/controllers/provisioning`.

use super::group_names::GKE_POOL_KEY;
use super::machines::{Machines, Purchase};
use super::need::Need;
use super::new_node::NewNode;
use super::node_groups::{copies, is_expendable};
use super::node_labels::{choices, in_unseen_domains, label_sets, lists_its_zones, names_a_zone, pool_offering};
use super::offer::{Misfit, Offer, Uncertainty};
use crate::cluster::fields::labels::Operator;
use crate::cluster::{
    HOST_KEY, Inclusion, Labels, NODE_POOL_KEY, Node, NodeGroup, NodePool, Nodes, Origin, Requirement, Resource,
    SpreadConstraint, Staying, Text,
};
use crate::scheduler::filters::taint_toleration::tolerates;
use crate::scheduler::usable::{selected_nodes, usable_nodes};

/// The labels that the pool can give the pods' nodes.
pub fn labels_for(need: Need, volumes: &[Requirement], name: &Text, pool: &NodePool) -> Vec<Labels> {
    let Need { nodes, pod, .. } = need;
    let sets = label_sets(nodes, pool, pod, volumes);
    let Some(launched) = nodes.topology(NODE_POOL_KEY).and_then(|pools| pools.with_value(name)) else { return sets };
    if !sets.is_empty() || !launched.meets(&usable_nodes(nodes, pod)) {
        return sets;
    }
    // Its nodes suit the pod all the same, so its provider sets a label that we do not know.
    let mut members = nodes.none();
    launched.add_to(&mut members);
    copies(need, &members).into_iter().map(|copy| copy.node.labels).collect()
}

/// `blind_spot` is the same for every pool.
pub fn offer(need: Need, name: &Text, pool: &NodePool, mut sets: Vec<Labels>, blind_spot: Option<&BlindSpot>) -> Offer {
    let Some(first) = sets.first() else { return Offer::default() };
    if let Some(misfit) = refusal(need) {
        return Offer::refused(misfit);
    }
    let may_be_anywhere = |key: &Text| names_a_zone(key) && !lists_its_zones(pool);
    let unseen = in_unseen_domains(first, may_be_anywhere, need.pod, need.most_pods);
    let has_unseen_zones = !unseen.is_empty();
    if need.lifts(Uncertainty::UnseenZones) {
        sets.extend(unseen);
    }
    let mut offer = made_to_order(need, name, pool, sets);
    if !offer.holds_promise() {
        return offer;
    }
    if has_unseen_zones {
        offer.note(Uncertainty::UnseenZones, name);
    }
    if let Some(blind_spot) = blind_spot.filter(|_| !need.lifts(Uncertainty::EmptyDomain)) {
        offer.sorts.retain(|sort| blind_spot.leaves_open(need, &sort.node.labels));
        offer.in_each_place = 1;
        offer.note(Uncertainty::EmptyDomain, blind_spot.pool);
    }
    if !pool.is_ready {
        offer.withhold(Uncertainty::UnreadyPool, name, need.lifted);
    }
    offer
}

/// Why Karpenter launches nothing for the pod, in any pool.
fn refusal(Need { cluster, namespace, pod, .. }: Need) -> Option<Misfit> {
    let mut terms = pod.spec.node_terms().iter();
    if terms.any(|term| !term.match_fields.is_empty() || term.match_expressions.iter().any(|it| it.key == HOST_KEY)) {
        return Some(Misfit::NamesHosts);
    }
    // It takes no DaemonSet's pod to be on a node that it has yet to launch.
    let mut by_host = pod.spec.required_affinity().iter().filter(|term| term.topology_key == HOST_KEY);
    let needs_another = by_host.any(|term| {
        !(term.selects(&pod.shape.labels) && term.reaches(namespace, namespace, &cluster.namespace_labels(namespace)))
    });
    needs_another.then_some(Misfit::NeedsACompanion)
}

/// The cheapest machines that can be told, or with luck any that the pool allows.
fn made_to_order(need: Need, name: &Text, pool: &NodePool, sets: Vec<Labels>) -> Offer {
    let Some(first) = sets.first() else { return Offer::default() };
    let machines = Machines::of(need, name, pool, first);
    let at_best = match machines.at_best() {
        Ok(purchase) if purchase.count > 0 => purchase,
        Ok(_) => return Offer::default(),
        Err(misfit) => return Offer::refused(misfit),
    };
    let sorts = |Purchase { capacity, allocatable, .. }| {
        let sized =
            Node { capacity, allocatable, taints: pool.taints.clone(), origin: Origin::Imagined, ..Node::default() };
        let sort = |labels: &Labels| NewNode {
            node: Node { labels: labels.clone(), ..sized.clone() },
            daemons: machines.daemons.clone(),
            ..NewNode::default()
        };
        sets.iter().map(sort).collect()
    };
    if need.lifts(Uncertainty::Sizes) {
        let count = at_best.count;
        return Offer::anywhere(sorts(at_best), count);
    }
    let cheapest = machines.cheapest();
    let nodes_left = machines.nodes_left();
    let count = if need.lifts(Uncertainty::NodeLimit) { cheapest.count } else { cheapest.count.min(nodes_left) };
    let is_held_by_the_count = nodes_left < cheapest.count;
    let mut offer = Offer::of(sorts(cheapest), count);
    if is_held_by_the_count {
        offer.note(Uncertainty::NodeLimit, name);
    }
    // Where each pod can have a node of its own, only pods that must be together gain by a larger one.
    if count < need.most_pods.saturating_mul(sets.len()) || !need.pod.spec.required_affinity().is_empty() {
        offer.note(Uncertainty::Sizes, name);
    }
    offer
}

/// A domain of a hard spread that Karpenter counts and the scheduler does not: some pool has it, no node that counts is
/// in it, and the pods can get none there. To Karpenter the smallest count is then 0 for ever.
pub struct BlindSpot<'a> {
    pool: &'a Text,
    spread: &'a SpreadConstraint,
}

impl<'a> BlindSpot<'a> {
    pub fn find(need: Need<'a>, volumes: &[Requirement]) -> Option<Self> {
        let Need { cluster, nodes, pod, .. } = need;
        let pools = || cluster.node_pools.within("").filter(|(_, pool)| pool.is_ready && pool.can_grow);
        pools().next()?;
        for spread in pod.spec.hard_spread().filter(|spread| spread.topology_key != HOST_KEY) {
            let (key, selected, choices) = (&spread.topology_key, selected_nodes(nodes, pod), choices(pod));
            let is_wanted =
                |value| choices.iter().any(|choice| choice.iter().all(|it| it.key != *key || it.admits(Some(value))));
            let has_a_node =
                |value| nodes.topology(key).and_then(|it| it.with_value(value)).is_some_and(|it| it.meets(&selected));
            let can_get_one = |value: &Text| {
                pools().any(|(name, pool)| {
                    let sets = labels_for(need, volumes, name, pool);
                    let there = sets.into_iter().filter(|labels| labels.get(key) == Some(value)).collect();
                    !made_to_order(Need { lifted: Some(Uncertainty::Sizes), ..need }, name, pool, there).is_empty()
                })
            };
            let counts = |pool: &NodePool| {
                spread.node_taints_policy != Some(Inclusion::Honor) || pool.taints.iter().all(|it| tolerates(pod, it))
            };
            let mut seen = Vec::new();
            for (name, pool) in pools().filter(|(_, pool)| counts(pool)) {
                let listed = pool.requirements.iter().filter(|it| it.key == *key && it.operator == Operator::In);
                for value in listed.flat_map(|it| &it.values).chain(pool.labels.get(key)) {
                    if !seen.contains(&value) && is_wanted(value) && !has_a_node(value) && !can_get_one(value) {
                        return Some(Self { pool: name, spread });
                    }
                    seen.push(value);
                }
            }
        }
        None
    }

    /// Karpenter surely launches a node only where no pod is, and none can go without one.
    fn leaves_open(&self, Need { cluster, nodes, namespace, pod, .. }: Need, labels: &Labels) -> bool {
        let key = &self.spread.topology_key;
        let Some(domain) = labels.get(key).and_then(|value| nodes.topology(key)?.with_value(value)) else {
            return true;
        };
        let mut with_room = usable_nodes(nodes, pod);
        for (name, &amount) in pod.shape.requests.iter() {
            with_room.difference_with(&nodes.short_of(&Resource::named(name), amount, Staying::All, &with_room));
        }
        let selector = self.spread.selector_for(&pod.shape.labels);
        let counted = selector.iter().flat_map(|selector| cluster.pods.matching(namespace, selector));
        with_room.extend(counted.flat_map(|group| group.active_nodes()).map(|node| node as usize));
        !domain.meets(&with_room)
    }
}

/// Autopilot names its nodes `gk3-`, and auto-provisioning its pools `nap-`.
pub fn is_auto_provisioned<'g>(nodes: &Nodes, mut groups: impl Iterator<Item = &'g NodeGroup>) -> bool {
    let mut pools = nodes.topology(GKE_POOL_KEY).into_iter().flat_map(|pools| pools.domains());
    pools.any(|(_, pool)| pool.value.starts_with("nap-") || nodes.is_autopilots(pool.members()[0]))
        || groups.any(|group| group.name.contains("/gk3-") || group.name.contains("-nap-"))
        || nodes.is_autopilot()
}

/// From the pool that GKE would make. It has GKE's own labels, and any that the pod both selects and tolerates.
pub fn auto_provisioned(need: Need, volumes: &[Requirement]) -> Offer {
    let pod = need.pod;
    let is_offered = |key: &&Text| {
        let is_gke_s_own = key.starts_with("cloud.google.com/") || key.contains(".gke.io/");
        *key != GKE_POOL_KEY && (is_gke_s_own || pod.tolerations.iter().any(|toleration| toleration.key == **key))
    };
    let asked = choices(pod).concat();
    let pool = pool_offering(asked.iter().map(|requirement| &requirement.key).filter(is_offered));
    let sets = label_sets(need.nodes, &pool, pod, volumes);
    if is_expendable(&pod.shape) && !sets.is_empty() {
        return Offer::refused(Misfit::Expendable);
    }
    made_to_order(need, &Text::default(), &pool, sets)
}
