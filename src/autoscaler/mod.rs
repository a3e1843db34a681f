//! The nodes that an autoscaler could add for a workload's pods.

mod group_names;
mod node_groups;
mod node_pools;
mod node_sizes;
mod places;

use smol_str::format_smolstr;

use group_names::{GKE_POOL_KEY, members};
use node_groups::{copies, is_pinned_to_groups};
use node_pools::{auto_provisioned_pool, is_auto_provisioned, label_sets, label_sets_in_unseen_zones};
use node_sizes::Size;
use places::NewNodeCounts;

use crate::cluster::records::autoscalers::AutoscalerStatus;
use crate::cluster::{
    Cluster, Hindrance, LARGEST, Labels, NODE_POOL_KEY, Node, NodeGroup, NodePool, NodeSelector, NodeSet, Nodes, Text,
    ZONE_KEY,
};
use crate::scheduler::usable::usable_nodes;
use crate::scheduler::work::cost;
use crate::scheduler::{AdmittedPod, WorkLimit};

/// Whether the nodes can grow in number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Elastic {
    /// Ask Karpenter's NodePools and Cluster Autoscaler's status
    #[default]
    Auto,
    /// Any node can be multiplied without limit
    Yes,
    /// The nodes are fixed
    No,
}

/// No more new nodes than this are simulated for one pool.
const MOST_NEW_NODES: usize = 1024;

/// Why nodes that would suit the pods cannot be counted on.
#[derive(Clone, Debug)]
pub enum Obstacle {
    Group(Text, Hindrance),
    UnreadyPool(Text),
    UnseenZones(Text),
}

/// Why a NodePool that suits the pods launches no node for them.
#[derive(Clone, Debug)]
pub enum PoolMismatch {
    TooSmall { pool: Text, resource: Text, largest: i64 },
    OverLimit { pool: Text },
}

#[derive(Default)]
pub struct Growth {
    /// The cluster's nodes and the new ones. `None` if no pool that the pods can use is known to grow.
    pub nodes: Option<Nodes>,
    /// Some pool or group can grow, but what its new nodes look like is unknown.
    pub adds_unknown_nodes: bool,
    /// More nodes could come than were simulated, so a stall that remains proves nothing.
    pub truncated: bool,
    pub misfits: Vec<PoolMismatch>,
    /// The growth once every hindered group and pool works again, with the first of them.
    recovered: Option<Box<(Obstacle, Growth)>>,
    /// The same with zones that have no node yet.
    widened: Option<Box<(Obstacle, Growth)>>,
    added: usize,
    places: NewNodeCounts,
}

/// What new nodes are wanted for.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub cluster: &'a Cluster,
    pub nodes: &'a Nodes,
    pub namespace: &'a str,
    pub pod: &'a AdmittedPod<'a>,
    /// How many the workload runs at its peak.
    pub most_pods: usize,
    /// Its pods get claims from templates.
    pub has_own_volumes: bool,
    /// No node comes in these.
    pub lost_zones: &'a [Text],
    pub work: &'a WorkLimit,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Pool(&'a Text, &'a NodePool),
    UnseenZones(&'a Text, &'a NodePool),
    Group(&'a NodeGroup),
}

impl Source<'_> {
    fn obstacle(self) -> Option<Obstacle> {
        match self {
            Self::Pool(name, pool) => (!pool.is_ready).then(|| Obstacle::UnreadyPool(name.clone())),
            Self::UnseenZones(name, _) => Some(Obstacle::UnseenZones(name.clone())),
            Self::Group(group) => group.hindrance.map(|why| Obstacle::Group(group.name.clone(), why)),
        }
    }
}

impl Growth {
    /// A status counts only in the `trusted` namespaces.
    pub fn new(need: Need, elastic: Elastic, trusted: &[Text]) -> Self {
        let places = NewNodeCounts::for_pod(need.cluster, need.namespace, need.pod, need.has_own_volumes, need.work);
        let mut growth = Self { places, ..Self::default() };
        match elastic {
            Elastic::No => {}
            Elastic::Yes => growth.add_copies(need, need.nodes.all(), usize::MAX),
            Elastic::Auto => growth.ask_autoscalers(need, trusted),
        }
        growth
    }

    /// Charges the work limit. Once that is reached, the result is marked as truncated.
    fn affords(&mut self, need: Need, steps: usize) -> bool {
        let is_paid = need.work.spend(steps).is_ok();
        self.truncated |= !is_paid;
        is_paid
    }

    fn ask_autoscalers(&mut self, need: Need, trusted: &[Text]) {
        let Need { cluster, nodes, pod, .. } = need;
        let has_unseen_pools = nodes.topology(NODE_POOL_KEY).is_some() && cluster.node_pools.values().next().is_none();
        self.adds_unknown_nodes |= has_unseen_pools && !is_pinned_to_groups(pod);
        let mut groups = Vec::new();
        for status in statuses(cluster, trusted) {
            self.adds_unknown_nodes |= status.0.is_none();
            groups.extend(status.0.iter().flatten());
        }
        groups.sort_by_key(|group| &group.name);
        if is_auto_provisioned(nodes, &groups) {
            let pool = auto_provisioned_pool(pod);
            self.add_from_pool(need, &Text::default(), &pool, label_sets(nodes, &pool, pod));
        }
        let is_ruled_out = |pool: &NodePool| {
            pod.node_selector.iter().any(|(key, wanted)| pool.labels.get(key).is_some_and(|value| value != wanted))
        };
        let pools = || cluster.node_pools.within("").filter(|(_, pool)| pool.can_grow && !is_ruled_out(pool));
        let groups = groups.into_iter().filter(|group| group.headroom > 0).map(Source::Group);
        let sources = pools().map(|(name, pool)| Source::Pool(name, pool)).chain(groups);
        let (working, hindered): (Vec<_>, Vec<_>) = sources.partition(|source| source.obstacle().is_none());
        working.into_iter().for_each(|source| self.add_from_source(need, source));
        if self.places.are_all_served(need.most_pods) {
            return;
        }
        self.recovered = self.with_blocked_sources(need, hindered.into_iter());
        self.widened =
            self.recovered().with_blocked_sources(need, pools().map(|(name, pool)| Source::UnseenZones(name, pool)));
    }

    /// This growth and what the sources would add, if they would add anything.
    fn with_blocked_sources<'a>(
        &self,
        need: Need,
        sources: impl Iterator<Item = Source<'a>>,
    ) -> Option<Box<(Obstacle, Self)>> {
        let helps = |&source: &Source| {
            let mut alone = Self::default();
            alone.add_from_source(Need { most_pods: 1, ..need }, source);
            alone.is_coming() || alone.truncated
        };
        let sources: Vec<_> = sources.filter(helps).collect();
        let obstacle = sources.first()?.obstacle()?;
        let Self { adds_unknown_nodes, truncated, added, .. } = *self;
        let mut contingent = Self {
            nodes: self.nodes.clone(),
            adds_unknown_nodes,
            truncated,
            added,
            places: self.places.clone(),
            ..Self::default()
        };
        sources.into_iter().for_each(|source| contingent.add_from_source(need, source));
        Some(Box::new((obstacle, contingent)))
    }

    fn add_from_source(&mut self, need: Need, source: Source) {
        let Need { nodes, pod, most_pods, .. } = need;
        let steps = match source {
            Source::Pool(..) | Source::UnseenZones(..) => {
                cost::node_pool(pod.spec.required_nodes().map_or(0, NodeSelector::values))
            }
            Source::Group(_) => cost::NODE_GROUPED * nodes.all().len(),
        };
        if self.places.are_all_served(most_pods) || !self.affords(need, steps) {
            return;
        }
        match source {
            Source::Pool(name, pool) => {
                let label_sets = label_sets(nodes, pool, pod);
                // If the pool's nodes suit the pod all the same, its provider sets a label that we do not know.
                let launched = nodes.topology(NODE_POOL_KEY).and_then(|pools| pools.with_value(name));
                self.adds_unknown_nodes |=
                    label_sets.is_empty() && launched.is_some_and(|members| members.meets(&usable_nodes(nodes, pod)));
                self.add_from_pool(need, name, pool, label_sets);
            }
            Source::UnseenZones(name, pool) => {
                self.add_from_pool(need, name, pool, label_sets_in_unseen_zones(nodes, pool, pod, most_pods));
            }
            Source::Group(group) => {
                let members = members(nodes, group);
                self.adds_unknown_nodes |= members.is_clear();
                self.add_copies(need, &members, group.headroom as usize);
            }
        }
    }

    /// Whether new nodes can be counted on.
    pub fn is_coming(&self) -> bool {
        self.nodes.is_some() || self.adds_unknown_nodes
    }

    /// Sizes are inferred and obstacles may pass, so neither proves that no node can be added.
    pub fn is_possible(&self) -> bool {
        self.is_coming() || self.truncated || !self.misfits.is_empty() || self.contingencies().next().is_some()
    }

    /// With every back-off over, and every group and pool healthy.
    pub fn recovered(&self) -> &Self {
        self.recovered.as_ref().map_or(self, |contingency| &contingency.1)
    }

    /// Each obstacle, with the growth that would be possible without it.
    pub fn contingencies(&self) -> impl Iterator<Item = &(Obstacle, Self)> {
        self.recovered.as_deref().into_iter().chain(self.widened.as_deref())
    }

    fn add_copies(&mut self, need: Need, members: &NodeSet, headroom: usize) {
        if self.affords(need, cost::NODE_COPIED * members.count_ones(..)) {
            self.add(need, &copies(need.cluster, need.nodes, need.pod, members), headroom);
        }
    }

    /// Adds up to `headroom` nodes, from each template in turn. No topology domain gets more nodes than there are pods.
    fn add(&mut self, need: Need, templates: &[Node], headroom: usize) {
        let is_lost = |node: &Node| node.labels.get(ZONE_KEY).is_some_and(|zone| need.lost_zones.contains(zone));
        let possible = templates.iter().enumerate().filter(|(_, template)| !is_lost(template));
        let mut open: Vec<_> = possible.map(|(index, template)| (index, self.places.of(&template.labels))).collect();
        let mut left = headroom.min(MOST_NEW_NODES);
        let mut copies = Vec::new();
        while !open.is_empty() {
            open.retain(|&(template, place)| {
                let is_wanted = self.places.nodes_in(place) < need.most_pods;
                self.truncated |= is_wanted && left == 0 && headroom > MOST_NEW_NODES;
                let comes = is_wanted && left > 0 && self.affords(need, cost::NODE_IMAGINED);
                if comes {
                    (left, self.added) = (left - 1, self.added + 1);
                    self.places.add_node(place);
                    copies.push((format_smolstr!("<new {}>", self.added), template));
                }
                comes
            });
        }
        if !copies.is_empty() {
            self.nodes.get_or_insert_with(|| need.nodes.clone()).add_copies(templates, &copies);
        }
    }

    /// Karpenter sizes a node to fit, within the pool's limits and the sizes that it may use.
    fn add_from_pool(&mut self, need: Need, name: &Text, pool: &NodePool, label_sets: Vec<Labels>) {
        let Need { nodes, pod, most_pods, .. } = need;
        if label_sets.iter().all(|labels| self.places.is_served(labels, most_pods)) {
            return;
        }
        let requests = &pod.shape.requests;
        let size = |resource: &str| Size::of(nodes, pool, pod, resource);
        let is_too_much = |(resource, amount): &(Text, i64)| *amount > size(resource).for_pods;
        if let Some((resource, _)) = requests.entries().find(is_too_much) {
            return self.misfits.push(PoolMismatch::TooSmall {
                pool: name.clone(),
                largest: size(&resource).most,
                resource,
            });
        }
        let for_the_pod = |resource: &str| {
            requests.amount(resource).max(match resource {
                "cpu" => 1000,
                "nodes" | "memory" => 1,
                _ => 0,
            })
        };
        let within_limits = |each: &dyn Fn(&str) -> i64| {
            let counts = pool.headroom.iter().filter_map(|(resource, left)| left.max(&0).checked_div(each(resource)));
            counts.min().map_or(usize::MAX, |count| count as usize)
        };
        let count = within_limits(&|resource| for_the_pod(resource).max(size(resource).least));
        if count == 0 && within_limits(&for_the_pod) > 0 {
            return self.misfits.push(PoolMismatch::OverLimit { pool: name.clone() });
        }
        let count = count.min(most_pods.saturating_mul(label_sets.len()));
        let share = |resource: Text| {
            let share = pool.headroom.get(&resource).map_or(LARGEST, |left| left / count.max(1) as i64);
            let amount = share.min(size(&resource).for_pods);
            (resource, amount)
        };
        let names = requests.entries().map(|(name, _)| name).chain(["pods".into()]);
        let sized = Node { allocatable: names.map(share).collect(), taints: pool.taints.clone(), ..Node::default() };
        let templates: Vec<_> = label_sets.into_iter().map(|labels| Node { labels, ..sized.clone() }).collect();
        self.add(need, &templates, count);
    }
}

/// Whether Karpenter has a pool that the pod can use.
pub fn is_under_karpenter(cluster: &Cluster, pod: &AdmittedPod) -> bool {
    cluster.node_pools.values().any(|pool| !label_sets(&cluster.nodes, pool, pod).is_empty())
}

fn statuses<'a>(cluster: &'a Cluster, trusted: &'a [Text]) -> impl Iterator<Item = &'a AutoscalerStatus> {
    trusted.iter().flat_map(|namespace| cluster.autoscaler_statuses.within(namespace)).map(|(_, status)| status)
}

/// On an autoscaled GKE cluster, nothing shows auto-provisioning until it has made its first pool.
pub fn may_auto_provision(cluster: &Cluster, trusted: &[Text], pod: &AdmittedPod) -> bool {
    cluster.nodes.topology(GKE_POOL_KEY).is_some()
        && statuses(cluster, trusted).next().is_some()
        && !is_pinned_to_groups(pod)
}
