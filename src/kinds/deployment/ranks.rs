//! The deletion costs with which a ReplicaSet of any smaller size is as even as its pods allow.
//!
//! The pods are put in the order in which they are to be kept: each next one comes from the emptiest domain. Its cost
//! tells only how full its own domains were by then. So a pod that comes or goes leaves most other costs as they are.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use crate::cluster::{DomainId, HOST_KEY, Labels, NodeId, Nodes, PodSpec, Topology, Unsatisfiable};

/// That of the pods that are kept longest. All are above 0, so that a pod without a cost yet goes first. Karpenter adds
/// a cost over 2^27 to the 1 that it charges for evicting a pod, so these move that by under 1%.
const HIGHEST: i32 = 1_000_000;
/// For each pod before it in its widest domain. Each one before it on its node takes 1 more.
const STEP: i32 = 100;
/// Besides the node. Further keys are left out.
const MOST_KEYS: usize = 3;
/// Each pod takes a look at each combination of domains that has one. Past so many looks the narrowest key is left out.
const MOST_LOOKS: usize = 1_000_000;

/// One number for each key, widest first, and then for the node.
type ByKey<T> = SmallVec<[T; MOST_KEYS + 1]>;

/// The keys that a pod's spread constraints name. The node is always the last, as it is for a ReplicaSet without costs.
pub struct Spread<'n> {
    wide: Vec<&'n Topology>,
    /// Of the `DoNotSchedule` constraints.
    max_skews: ByKey<Option<u32>>,
}

impl<'n> Spread<'n> {
    /// `None` if no constraint counts the pod itself.
    pub fn of(nodes: &'n Nodes, spec: &PodSpec, labels: &Labels, pods: usize) -> Option<Self> {
        let constraints = spec.topology_spread_constraints.iter();
        let own: Vec<_> =
            constraints.filter(|it| it.selector_for(labels).is_some_and(|it| it.matches(labels))).collect();
        own.first()?;
        let is_on_every_node = |topology: &Topology| topology.carriers().count_ones(..) == nodes.count();
        let mut wide: Vec<_> = own.iter().filter_map(|it| nodes.topology(&it.topology_key)).collect();
        wide.retain(|it| it.key != HOST_KEY && !(it.domain_count() == 1 && is_on_every_node(it)));
        wide.sort_by_key(|topology| (topology.domain_count(), &topology.key));
        wide.dedup_by_key(|topology| &topology.key);
        wide.truncate(MOST_KEYS);
        let cells = |wide: &[&Topology]| wide.iter().fold(1, |cells, it| pods.min(cells * it.domain_count()));
        while !wide.is_empty() && pods * cells(&wide) > MOST_LOOKS {
            wide.pop();
        }
        let max_skew = |key: &str| {
            let hard = own.iter().filter(|it| it.when_unsatisfiable == Unsatisfiable::DoNotSchedule);
            hard.filter(|it| it.topology_key == key).map(|it| it.max_skew).min()
        };
        let max_skews = wide.iter().map(|topology| topology.key.as_str()).chain([HOST_KEY]).map(max_skew).collect();
        Some(Self { wide, max_skews })
    }

    /// A cost for each pod, given its node and its cost now. Where several answers are right, pods keep their costs.
    pub fn costs(&self, pods: &[(NodeId, Option<i32>)]) -> Vec<i32> {
        let mut hosts = BTreeMap::<_, Host>::new();
        for (index, &(node, cost)) in pods.iter().enumerate() {
            hosts.entry(node).or_default().pods.push((cost, index));
        }
        let mut cells = BTreeMap::<_, Cell>::new();
        for (&node, host) in &mut hosts {
            host.pods.sort_unstable_by(|a, b| b.cmp(a));
            let cell = cells.entry(self.wide.iter().map(|key| key.domain_of(node)).collect()).or_default();
            cell.held.extend(host.pods.iter().filter_map(|&(cost, _)| Some((cost?, node))));
            cell.queue.extend(host.in_the_queue(node));
        }
        self.order(cells.into_iter().collect(), &mut hosts);
        let mut costs = vec![0; pods.len()];
        hosts.into_values().for_each(|host| host.share_out(&mut costs));
        costs
    }

    /// Gives each node as many costs as it has pods. The nodes without a key count as one more domain of it.
    fn order(&self, mut cells: Vec<(ByKey<Option<DomainId>>, Cell)>, hosts: &mut BTreeMap<NodeId, Host>) {
        let mut kept = BTreeMap::<(usize, Option<DomainId>), u32>::new();
        let mut last: Option<(ByKey<u32>, i32)> = None;
        loop {
            let fullness = |(domains, cell): &(ByKey<_>, Cell)| {
                let wide = domains.iter().copied().enumerate().map(|domain| kept.get(&domain).copied().unwrap_or(0));
                wide.chain(cell.queue.first().map(|&(kept, ..)| kept)).collect()
            };
            let all: Vec<ByKey<u32>> = cells.iter().map(fullness).collect();
            let Some(emptiest) = self.emptiest(&all) else { return };
            let cost = cost_after(last.as_ref(), emptiest);
            let offers = cells.iter().enumerate().filter(|&(index, _)| all[index] == *emptiest);
            let offers = offers.filter_map(|(index, (_, cell))| Some((cell.offer(cost, hosts)?, index)));
            let Some(((.., node), index)) = offers.min() else { return };

            let (domains, cell) = &mut cells[index];
            domains.iter().copied().enumerate().for_each(|domain| *kept.entry(domain).or_default() += 1);
            cell.keep(node, hosts.entry(node).or_default(), cost);
            if cell.queue.is_empty() {
                cells.swap_remove(index);
            }
            last = Some((emptiest.clone(), cost));
        }
    }

    /// By the widest key first, but never against a `DoNotSchedule` constraint while there is a choice.
    fn emptiest<'f>(&self, all: &'f [ByKey<u32>]) -> Option<&'f ByKey<u32>> {
        let least = |key: usize| all.iter().map(|fullness| fullness[key]).min().unwrap_or(0);
        let limits = self.max_skews.iter().enumerate().map(|(key, skew)| Some(least(key).saturating_add((*skew)?)));
        let limits: ByKey<_> = limits.collect();
        all.iter().min_by_key(|&fullness| {
            let breaks = fullness.iter().zip(&limits).map(|(&pods, limit)| limit.is_some_and(|limit| pods >= limit));
            (breaks.collect::<ByKey<_>>(), fullness)
        })
    }
}

/// Pods that find their domains equally full share none of them, so either may go first.
fn cost_after(last: Option<&(ByKey<u32>, i32)>, fullness: &ByKey<u32>) -> i32 {
    let on_its_node = if let [_, .., pods] = fullness[..] { (pods as i32).min(STEP / 2) } else { 0 };
    let usual = HIGHEST - STEP * fullness[0] as i32 - on_its_node;
    match last {
        Some((alike, cost)) if alike == fullness => *cost,
        Some((_, cost)) => usual.min(cost - 1),
        None => usual,
    }
}

/// One node.
#[derive(Default)]
struct Host {
    /// Each one's cost now and its index, dearest first.
    pods: Vec<(Option<i32>, usize)>,
    /// The costs that its pods are to have, highest first.
    due: Vec<i32>,
}

/// How many of a node's pods are kept so far, the cost now of its next dearest, and the node.
type Queued = (u32, Option<i32>, NodeId);

impl Host {
    fn in_the_queue(&self, node: NodeId) -> Option<Queued> {
        self.pods.get(self.due.len()).map(|&(cost, _)| (self.due.len() as u32, cost, node))
    }

    /// A pod that has one of the costs keeps it.
    fn share_out(self, costs: &mut [i32]) {
        let mut left = BTreeSet::from_iter(self.due);
        let mut changed = Vec::new();
        for (cost, index) in self.pods {
            match cost.filter(|cost| left.remove(cost)) {
                Some(cost) => costs[index] = cost,
                None => changed.push(index),
            }
        }
        changed.into_iter().zip(left.into_iter().rev()).for_each(|(index, cost)| costs[index] = cost);
    }
}

/// The nodes that are in the same domain of every wide key.
#[derive(Default)]
struct Cell {
    /// Those with pods left.
    queue: BTreeSet<Queued>,
    /// The costs that their pods have now.
    held: BTreeSet<(i32, NodeId)>,
}

impl Cell {
    /// One of its emptiest nodes, and whether a cost there must change. If so it is the node whose pod would have gone
    /// first, since that leaves no gap.
    fn offer(&self, cost: i32, hosts: &BTreeMap<NodeId, Host>) -> Option<(bool, Option<i32>, NodeId)> {
        let &(fewest, cheapest, first) = self.queue.first()?;
        let is_as_empty = |node: &NodeId| hosts[node].in_the_queue(*node).is_some_and(|(kept, ..)| kept == fewest);
        let holder = self.held.range((cost, 0)..=(cost, NodeId::MAX)).map(|&(_, node)| node).find(is_as_empty);
        Some(holder.map_or((true, cheapest, first), |node| (false, None, node)))
    }

    fn keep(&mut self, node: NodeId, host: &mut Host, cost: i32) {
        host.in_the_queue(node).iter().for_each(|queued| _ = self.queue.remove(queued));
        self.held.remove(&(cost, node));
        host.due.push(cost);
        self.queue.extend(host.in_the_queue(node));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::{Cluster, Kind, Template, Text, ZONE_KEY};

    /// A node for each pair of a zone and a capacity type.
    fn cluster(places: &[(usize, usize)]) -> Cluster {
        let mut cluster = Cluster::default();
        for (index, (zone, capacity)) in places.iter().enumerate() {
            let labels =
                json!({HOST_KEY: index.to_string(), ZONE_KEY: zone.to_string(), "capacity": capacity.to_string()});
            let record = Kind::Node.decode(&json!({"metadata": {"labels": labels}}).to_string()).unwrap();
            cluster.set(Kind::Node, &Text::default(), &index.to_string().into(), record);
        }
        cluster
    }

    /// Each key is soft, or hard with this `maxSkew`.
    fn spread<'c>(cluster: &'c Cluster, keys: &[(&str, Option<u32>)]) -> Spread<'c> {
        let constraint = |(key, skew): &(&str, Option<u32>)| {
            let when = if skew.is_some() { "DoNotSchedule" } else { "ScheduleAnyway" };
            let selector = json!({"matchLabels": {"app": "web"}});
            json!({"topologyKey": key, "maxSkew": skew.unwrap_or(1), "whenUnsatisfiable": when, "labelSelector": selector})
        };
        let spec = json!({"topologySpreadConstraints": keys.iter().map(constraint).collect::<Vec<_>>()});
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": spec});
        let Template { labels, spec } = Template::decode(&template.to_string()).unwrap();
        Spread::of(&cluster.nodes, &spec, &labels, 100).unwrap()
    }

    fn ranked(spread: &Spread, hosts: &[NodeId]) -> Vec<(NodeId, Option<i32>)> {
        let costs = spread.costs(&hosts.iter().map(|&node| (node, None)).collect::<Vec<_>>());
        let mut pods: Vec<_> = hosts.iter().copied().zip(costs.into_iter().map(Some)).collect();
        pods.sort_by_key(|&(_, cost)| std::cmp::Reverse(cost));
        pods
    }

    fn writes(spread: &Spread, pods: &[(NodeId, Option<i32>)]) -> usize {
        pods.iter().zip(spread.costs(pods)).filter(|((_, held), due)| *held != Some(*due)).count()
    }

    /// The sum of the squares of the pods in each domain, which is least where they are evenest.
    fn unevenness(domains: impl Iterator<Item = usize>) -> usize {
        let mut counts = [0; 8];
        domains.for_each(|domain| counts[domain] += 1);
        counts.iter().map(|count| count * count).sum()
    }

    #[test]
    fn no_choice_of_as_many_pods_is_more_even_over_zones_and_then_nodes() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let places: Vec<_> = (0..random.usize(2..8)).map(|_| (random.usize(..3), 0)).collect();
            let mut hosts: Vec<_> = (0..random.usize(1..10)).map(|_| random.u32(..places.len() as u32)).collect();
            // Pods of one cost go in any order.
            random.shuffle(&mut hosts);
            let cluster = cluster(&places);
            let spread = spread(&cluster, &[(HOST_KEY, None), (ZONE_KEY, None)]);
            let pods = ranked(&spread, &hosts);
            let measure = |chosen: u32| {
                let kept = || (0..pods.len()).filter(|index| chosen >> index & 1 == 1).map(|it| pods[it].0 as usize);
                (unevenness(kept().map(|node| places[node].0)), unevenness(kept()))
            };
            for count in 1..=pods.len() {
                let choices = (0..1_u32 << pods.len()).filter(|chosen| chosen.count_ones() as usize == count);
                assert_eq!(Some(measure((1 << count) - 1)), choices.map(measure).min(), "seed {seed}, {count} kept");
                assert_eq!(writes(&spread, &pods[..count]), 0, "seed {seed}: a scale-down changes no cost");
            }
        }
    }

    #[test]
    fn a_lost_pod_changes_one_cost_and_its_successor_needs_one() {
        for nodes in [3, 30] {
            let cluster = cluster(&(0..nodes).map(|node| (node % 3, 0)).collect::<Vec<_>>());
            let spread = spread(&cluster, &[(ZONE_KEY, None)]);
            let hosts: Vec<_> = (0..30).map(|pod| pod % nodes as NodeId).collect();
            for lost in 0..30 {
                let mut pods = ranked(&spread, &hosts);
                let (node, _) = pods.remove(lost);
                assert!(writes(&spread, &pods) <= 1, "{nodes} nodes, pod {lost}");
                pods = pods.iter().zip(spread.costs(&pods)).map(|(&(node, _), cost)| (node, Some(cost))).collect();
                pods.push((node, None));
                assert_eq!(writes(&spread, &pods), 1, "{nodes} nodes, pod {lost}");
            }
        }
    }

    #[test]
    fn keys_that_cross_are_both_kept_even() {
        let cluster = cluster(&[(0, 0), (0, 1), (1, 1), (2, 1)]);
        let pods = ranked(&spread(&cluster, &[(ZONE_KEY, Some(1)), ("capacity", Some(4))]), &[1, 2, 2, 3, 3, 0]);
        let mut kept: Vec<_> = pods[..3].iter().map(|&(node, _)| node).collect();
        kept.sort_unstable();
        assert_eq!(kept, [0, 2, 3]);
    }

    #[test]
    fn a_soft_key_gives_way_to_a_hard_one() {
        let cluster = cluster(&[(0, 0), (1, 0), (1, 0), (1, 0)]);
        let kept = |host_skew| {
            let pods = ranked(&spread(&cluster, &[(ZONE_KEY, None), (HOST_KEY, host_skew)]), &[0, 0, 1, 1, 2, 2, 3, 3]);
            pods[..4].iter().filter(|&&(node, _)| node == 0).count()
        };
        assert_eq!((kept(None), kept(Some(1))), (2, 1));
    }
}
