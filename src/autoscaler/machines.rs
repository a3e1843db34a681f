//! The machines that a NodePool buys for a pod: how large they are, what is left of them for pods, and how many lie
//! within its limits. No API lists them, so they are told from its requirements and from today's nodes.

use super::need::Need;
use super::new_node::{Daemon, has_room};
use super::node_sizes::{CORE, GIB, Size, nominal_capacity};
use super::offer::Misfit;
use crate::cluster::fields::resources::Resources;
use crate::cluster::{LARGEST, Labels, NODE_POOL_KEY, Node, NodeId, NodePool, NodeSet, Text, ids};
use crate::scheduler::usable::selected_nodes;

/// So many nodes of one size.
pub struct Purchase {
    pub capacity: Resources,
    pub allocatable: Resources,
    /// Within the pool's limits, other than that of `nodes`.
    pub count: usize,
}

pub struct Machines<'a> {
    need: Need<'a>,
    name: &'a Text,
    pool: &'a NodePool,
    /// A node that the pool has bought, and so can buy again.
    own: Option<&'a Node>,
    /// That or any other, which shows what the system reserves.
    example: Option<&'a Node>,
    pub daemons: Vec<Daemon>,
}

/// The smallest that could hold the pod, or else the largest.
fn nearest_in_size(Need { cluster, nodes, pod, .. }: Need, among: &NodeSet) -> Option<NodeId> {
    let asked = ["cpu", "memory"].map(|name| pod.shape.requests.amount(name));
    let asks_for_more = pod.shape.requests.iter().any(|(name, _)| !matches!(name.as_str(), "cpu" | "memory"));
    let rank = |&id: &NodeId| {
        let [(cpu, _), (memory, _)] = nodes.cpu_and_memory(id);
        let has_the_rest = || nodes.get(id).is_some_and(|node| has_room(cluster, &node.allocatable, &[], pod));
        let fits = cpu >= asked[0] && memory >= asked[1] && (!asks_for_more || has_the_rest());
        if fits { (0, cpu, memory) } else { (1, -cpu, -memory) }
    };
    let among: NodeSet = among.difference(nodes.imagined()).collect();
    let best = ids(&among).map(|id| rank(&id)).min()?;
    ids(&among).filter(|id| rank(id) == best).min_by_key(|&id| nodes.name(id))
}

impl<'a> Machines<'a> {
    /// For nodes with these labels.
    pub fn of(need: Need<'a>, name: &'a Text, pool: &'a NodePool, labels: &Labels) -> Self {
        let Need { cluster, nodes, pod, .. } = need;
        let pools = nodes.topology(NODE_POOL_KEY);
        let mut members = nodes.none();
        pools.and_then(|pools| pools.with_value(name)).into_iter().for_each(|pool| pool.add_to(&mut members));
        members.intersect_with(&selected_nodes(nodes, pod));
        let own = nearest_in_size(need, &members);
        let example = own.or_else(|| nearest_in_size(need, pools.map_or(nodes.all(), |it| it.carriers())));
        let daemons = Daemon::all_for(cluster, nodes, labels, &pool.taints, own);
        let [own, example] = [own, example].map(|id| nodes.get(id?));
        Self { need, name, pool, own, example, daemons }
    }

    /// For one pod and the daemons.
    fn wanted(&self, resource: &str) -> i64 {
        let own = if resource == "pods" { 1 } else { self.need.pod.shape.requests.amount(resource) };
        own + Daemon::requests_of(&self.daemons, resource)
    }

    fn size(&self, resource: &str, for_pods: i64) -> Size {
        Size::of(self.need.nodes, self.pool, self.need.pod, resource, for_pods)
    }

    /// The least and the most that the system keeps of this capacity. That grows with a machine, but not as fast.
    fn reserve(&self, resource: &str, capacity: i64) -> (i64, i64) {
        let Some(example) = self.example.filter(|_| matches!(resource, "cpu" | "memory")) else { return (0, 0) };
        let whole = nominal_capacity(example, resource).max(1);
        let kept = (whole - example.allocatable.amount(resource)).max(0);
        let in_proportion = (i128::from(kept) * i128::from(capacity) / i128::from(whole)) as i64;
        (kept.min(in_proportion), kept.max(in_proportion))
    }

    fn left(&self, resource: &str) -> Option<i64> {
        Some(self.pool.headroom.get(resource)? - self.need.launched_by(self.name, resource))
    }

    pub fn nodes_left(&self) -> usize {
        self.left("nodes").map_or(usize::MAX, |left| left.max(0) as usize)
    }

    /// How many whole machines lie within the limits, where each has so much. One that is exceeded stops them all.
    fn within_limits(&self, each: impl Fn(&str) -> i64) -> usize {
        let count = |(resource, _): (&Text, _)| match self.left(resource)? {
            ..0 => Some(0),
            0 if resource == "nodes" => Some(0),
            _ if resource == "nodes" => None,
            left => left.checked_div(each(resource)),
        };
        self.pool.headroom.iter().filter_map(count).min().map_or(usize::MAX, |count| count as usize)
    }

    fn resources(&self) -> impl Iterator<Item = Text> {
        let asked = self.need.pod.shape.requests.entries().filter(|(_, amount)| *amount > 0).map(|(name, _)| name);
        let common = ["cpu", "memory", "pods"].map(Text::new_static);
        asked.filter(|name| !matches!(name.as_str(), "cpu" | "memory" | "pods")).chain(common)
    }

    /// The cheapest that surely holds a pod. Cloud machines double from one size to the next.
    pub fn cheapest(&self) -> Purchase {
        let sized = |resource: Text| {
            let wanted = self.wanted(&resource);
            let size = self.size(&resource, wanted);
            let seen = self.own.map(|own| nominal_capacity(own, &resource)).filter(|&seen| seen > 0);
            let mut capacity = match resource.as_str() {
                "cpu" if size.least > 0 => (size.least as u64).div_ceil(CORE as u64).next_power_of_two() as i64 * CORE,
                _ if size.least > 0 => (size.least as u64).next_power_of_two() as i64,
                "cpu" => seen.unwrap_or(2 * CORE),
                "memory" => seen.unwrap_or(4 * GIB),
                "pods" => seen.unwrap_or(110),
                _ => seen.unwrap_or(wanted),
            };
            let allocatable = |capacity: i64| (capacity - self.reserve(&resource, capacity).1).min(size.for_pods);
            // The disk is the node class's, whatever the machine.
            while allocatable(capacity) < wanted && capacity < size.most && resource != "ephemeral-storage" {
                capacity *= 2;
            }
            capacity = capacity.min(size.most);
            ((resource.clone(), capacity), (resource.clone(), allocatable(capacity)))
        };
        let (capacity, allocatable): (Vec<_>, Vec<_>) = self.resources().map(sized).unzip();
        let (capacity, allocatable) = (Resources::from_iter(capacity), Resources::from_iter(allocatable));
        let each = |resource: &str| capacity.get(resource).copied().unwrap_or_else(|| self.size(resource, 0).least);
        let count = if has_room(self.need.cluster, &allocatable, &self.daemons, self.need.pod) {
            self.within_limits(each)
        } else {
            0
        };
        Purchase { capacity, allocatable, count }
    }

    /// No machines that the pool could buy hold more pods than these. They share what is left of its limits.
    pub fn at_best(&self) -> Result<Purchase, Misfit> {
        let Need { pod, most_pods, .. } = self.need;
        let smallest = |resource: &str| match resource {
            "cpu" => self.wanted(resource).max(CORE),
            "memory" => self.wanted(resource).max(1),
            _ => self.wanted(resource),
        };
        let mut largest = Vec::new();
        for resource in self.resources() {
            let size = self.size(&resource, 0);
            let kept = if size.most < LARGEST { self.reserve(&resource, size.most).0 } else { 0 };
            let allocatable = (size.most - kept).min(size.for_pods);
            if self.wanted(&resource) > allocatable && pod.shape.requests.amount(&resource) > 0 {
                let left = (allocatable - Daemon::requests_of(&self.daemons, &resource)).max(0);
                return Err(Misfit::TooSmall { pool: self.name.clone(), resource, largest: size.most, left });
            }
            largest.push((resource, allocatable));
        }
        let count = self.within_limits(|it| smallest(it).max(self.size(it, self.wanted(it)).least)).min(most_pods);
        if count == 0 && self.within_limits(smallest) > 0 {
            return Err(Misfit::OverLimit { pool: self.name.clone() });
        }
        // Pods that must be together are best off on one large machine.
        let sharers = if pod.spec.required_affinity().is_empty() { count.max(1) as i64 } else { 1 };
        let share = |resource: &Text| self.left(resource).map_or(LARGEST, |left| left.max(0) / sharers);
        let room = |(resource, most): &(Text, i64)| {
            // Rounded up to whole pods, since fewer and larger machines would waste less.
            let each = pod.shape.requests.amount(resource).max(1) as u64;
            let whole_pods = (share(resource) as u64).next_multiple_of(each) as i64;
            (resource.clone(), (whole_pods + Daemon::requests_of(&self.daemons, resource)).min(*most))
        };
        let capacity = largest.iter().map(|(resource, most)| (resource.clone(), share(resource).min(*most))).collect();
        Ok(Purchase { capacity, allocatable: largest.iter().map(room).collect(), count })
    }
}
