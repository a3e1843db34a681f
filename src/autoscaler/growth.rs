//! The cluster's nodes, with those that every group and pool offers.

use smol_str::format_smolstr;

use super::need::Need;
use super::new_node::NewNode;
use super::node_labels::is_pinned_to_groups;
use super::node_pools::BlindSpot;
use super::offer::{Misfit, Obstacle, Offer, Uncertainty};
use super::places::NewNodeCounts;
use super::sources::{Elastic, statuses};
use super::{node_groups, node_pools, unknown_nodes};
use crate::cluster::{Labels, NODE_POOL_KEY, NodeId, NodePool, NodeSelector, Nodes, Requirement, Text, ZONE_KEY};
use crate::scheduler::work::cost;

/// No more new nodes than this are simulated for one pool.
const MOST_NEW_NODES: usize = 1024;

#[derive(Default)]
pub struct Growth {
    /// The cluster's nodes and the new ones. `None` if none can be counted on.
    pub nodes: Option<Nodes>,
    /// More nodes could come than were simulated, so a stall that remains proves nothing.
    pub truncated: bool,
    pub misfits: Vec<Misfit>,
    /// What withholds further nodes, with the first source for each uncertainty. They are sorted.
    pub obstacles: Vec<Obstacle>,
    /// A group that may suit the pods is getting nodes now.
    pub is_under_way: bool,
    /// Each with its copies.
    sorts: Vec<(NewNode, Vec<NodeId>)>,
    added: usize,
    places: NewNodeCounts,
}

impl Growth {
    /// A status counts only in the `trusted` namespaces.
    pub fn new(need: Need, elastic: Elastic, trusted: &[Text]) -> Self {
        let mut growth = Self { places: NewNodeCounts::for_pod(need), ..Self::default() };
        match elastic {
            Elastic::No => {}
            Elastic::Yes => growth.ask(need, &Text::default(), cost::NODE_COPIED * need.nodes.count(), |_| {
                Offer::of(node_groups::copies(need, need.nodes.all()), usize::MAX)
            }),
            Elastic::Auto => {
                let volumes = need.volume_places();
                growth.ask_karpenter(need, &volumes);
                growth.ask_cluster_autoscaler(need, &volumes, trusted);
            }
        }
        growth.obstacles.retain(|obstacle| !need.lifts(obstacle.why));
        growth.obstacles.sort_by_key(|obstacle| obstacle.why);
        growth.obstacles.dedup_by_key(|obstacle| obstacle.why);
        growth
    }

    /// Whether new nodes can be counted on.
    pub fn is_coming(&self) -> bool {
        self.nodes.is_some()
    }

    /// Sizes are inferred and obstacles may pass, so neither proves that no node can be added.
    pub fn is_possible(&self) -> bool {
        self.is_coming() || self.truncated || !self.misfits.is_empty() || !self.obstacles.is_empty()
    }

    /// What one of the new nodes is a copy of.
    pub fn sort_of(&self, node: NodeId) -> Option<&NewNode> {
        self.sorts.iter().find(|(_, copies)| copies.contains(&node)).map(|(sort, _)| sort)
    }

    fn ask_karpenter(&mut self, need: Need, volumes: &[Requirement]) {
        let Need { cluster, nodes, pod, most_pods, .. } = need;
        let steps = cost::node_pool(pod.spec.required_nodes().map_or(0, NodeSelector::values));
        let has_unseen_pools = nodes.topology(NODE_POOL_KEY).is_some() && cluster.node_pools.values().next().is_none();
        if has_unseen_pools && !is_pinned_to_groups(pod) {
            self.ask_for_any_node(need, volumes, Uncertainty::UnseenPools);
        }
        let is_ruled_out = |pool: &NodePool| {
            pod.node_selector.iter().any(|(key, wanted)| pool.labels.get(key).is_some_and(|value| value != wanted))
                || pool
                    .headroom
                    .iter()
                    .any(|(name, &left)| left <= 0 && matches!(name.as_str(), "cpu" | "memory" | "nodes"))
        };
        let blind_spot = BlindSpot::find(need, volumes);
        for (name, pool) in cluster.node_pools.within("").filter(|(_, pool)| pool.can_grow && !is_ruled_out(pool)) {
            self.ask(need, name, steps, |places| {
                let sets = node_pools::labels_for(need, volumes, name, pool);
                if sets.iter().all(|labels| places.is_served(labels, most_pods)) {
                    return Offer::default();
                }
                node_pools::offer(need, name, pool, sets, blind_spot.as_ref())
            });
        }
    }

    fn ask_cluster_autoscaler(&mut self, need: Need, volumes: &[Requirement], trusted: &[Text]) {
        let Need { cluster, nodes, pod, .. } = need;
        let mut groups = Vec::new();
        for status in statuses(cluster, trusted) {
            let is_silent = status.is_silent_at(cluster.present);
            groups.extend(status.groups.iter().map(|group| (group, is_silent)));
            if status.groups.is_empty() {
                self.ask_for_any_node(need, volumes, Uncertainty::UnreadStatus);
            }
        }
        groups.sort_by_key(|(group, _)| &group.name);
        if node_pools::is_auto_provisioned(nodes, groups.iter().map(|(group, _)| *group)) {
            let steps = cost::node_pool(pod.spec.required_nodes().map_or(0, NodeSelector::values));
            self.ask(need, &Text::default(), steps, |_| node_pools::auto_provisioned(need, volumes));
        }
        for (group, is_silent) in groups.into_iter().filter(|(group, is_silent)| group.headroom > 0 || *is_silent) {
            let obstacles = self.obstacles.len();
            let steps = cost::NODE_GROUPED * nodes.all().len() + cost::NODE_COPIED * group.size.min(5000) as usize;
            self.ask(need, &group.name, steps, |_| node_groups::offer(need, volumes, group, is_silent));
            self.is_under_way |= group.is_growing && !is_silent && self.obstacles.len() > obstacles;
        }
    }

    fn ask_for_any_node(&mut self, need: Need, volumes: &[Requirement], why: Uncertainty) {
        let nameless = Text::default();
        self.ask(need, &nameless, cost::node_pool(0), |_| {
            unknown_nodes::offer(need, volumes, (why, &nameless), Labels::default(), usize::MAX)
        });
    }

    /// Takes a source's offer, unless each pod has a new node already.
    fn ask(&mut self, need: Need, source: &Text, steps: usize, offer: impl FnOnce(&NewNodeCounts) -> Offer) {
        if self.places.are_all_served(need.most_pods) || !self.affords(need, steps) {
            return;
        }
        let mut offer = offer(&self.places);
        if need.depends_on_drivers() {
            offer.withhold(Uncertainty::Drivers, source, need.lifted);
        }
        self.obstacles.append(&mut offer.obstacles);
        self.misfits.extend(offer.misfit.take().filter(|misfit| !self.misfits.contains(misfit)));
        let is_lost =
            |sort: &NewNode| sort.node.labels.get(ZONE_KEY).is_some_and(|zone| need.lost_zones.contains(zone));
        offer.sorts.retain(|sort| !is_lost(sort));
        offer.sorts.iter_mut().for_each(|sort| sort.source = source.clone());
        let copies = self.deal_out(need, &offer);
        if copies.is_empty() {
            return;
        }
        let nodes = self.nodes.get_or_insert_with(|| need.nodes.clone());
        let by_sort = nodes.add_copies(&offer.sorts.iter().map(|sort| &sort.node).collect::<Vec<_>>(), &copies);
        for (sort, copies) in offer.sorts.into_iter().zip(by_sort).filter(|(_, copies)| !copies.is_empty()) {
            sort.start_daemons(nodes, &copies);
            self.sorts.push((sort, copies));
        }
    }

    /// Names the nodes that come, of each sort in turn. No topology domain gets more nodes than there are pods.
    fn deal_out(&mut self, need: Need, offer: &Offer) -> Vec<(Text, usize)> {
        let mut open = Vec::new();
        for (index, sort) in offer.sorts.iter().enumerate() {
            let place = self.places.of(&sort.node.labels);
            open.push((
                index,
                place,
                self.places.nodes_in(place).saturating_add(offer.in_each_place).min(need.most_pods),
            ));
        }
        let mut left = offer.in_all.min(MOST_NEW_NODES);
        let mut copies = Vec::new();
        while !open.is_empty() {
            open.retain(|&(sort, place, most)| {
                let is_wanted = self.places.nodes_in(place) < most;
                self.truncated |= is_wanted && left == 0 && offer.in_all > MOST_NEW_NODES;
                let steps = cost::NODE_IMAGINED + cost::POD_MOVED * offer.sorts[sort].daemons.len();
                let comes = is_wanted && left > 0 && self.affords(need, steps);
                if comes {
                    (left, self.added) = (left - 1, self.added + 1);
                    self.places.add_node(place);
                    copies.push((format_smolstr!("<new {}>", self.added), sort));
                }
                comes
            });
        }
        copies
    }

    /// Charges the work limit. Once that is reached, the result is marked as truncated.
    fn affords(&mut self, need: Need, steps: usize) -> bool {
        let is_paid = need.work.spend(steps).is_ok();
        self.truncated |= !is_paid;
        is_paid
    }
}
