//! Which nodes a selector chooses, whether they are alike, and what could be typed instead.

use std::collections::BTreeMap;

use crate::autoscaler::GROUP_KEYS;
use crate::cluster::fields::resources::{Resources, is_extended};
use crate::cluster::{Cluster, HOST_KEY, NODE_POOL_KEY, Node, NodeId, OS_KEY, Selector, Text, ZONE_KEY};
use crate::findings::wording::rehearsals::size::machine;
use crate::scheduler::filters::taint_toleration::is_passing;

/// Machines of one type differ a little in memory. Cluster Autoscaler allows as much between groups that it balances.
const ALIKE_WITHIN_PERCENT: i64 = 5;
const PLATFORM_KEYS: [&str; 2] = [OS_KEY, "kubernetes.io/arch"];

/// Nodes that could be sized together.
pub struct Alike {
    pub selector: String,
    pub count: usize,
    /// Their size and their taints, in words.
    pub machine: String,
}

pub enum Mismatch {
    NoNode,
    Unlike,
}

/// With `room`, they need only be alike in what that leaves as it is.
pub fn select(cluster: &Cluster, selector: &Selector, room: Option<&Resources>) -> Result<Vec<NodeId>, Mismatch> {
    let chosen: Vec<_> = cluster.nodes.iter().filter(|(_, node)| selector.matches(&node.labels)).collect();
    let is_given = |name: &str| room.is_some_and(|room| room.contains(name));
    match chosen.first() {
        None => Err(Mismatch::NoNode),
        Some((_, first)) if chosen.iter().all(|(_, node)| are_alike(cluster, first, node, is_given)) => {
            Ok(chosen.into_iter().map(|(id, _)| id).collect())
        }
        Some(_) => Err(Mismatch::Unlike),
    }
}

fn are_alike(cluster: &Cluster, a: &Node, b: &Node, is_ignored: impl Fn(&str) -> bool) -> bool {
    let has_the_taints_of =
        |a: &Node, b: &Node| b.taints.iter().all(|taint| is_passing(cluster, taint) || a.taints.contains(taint));
    let is_near = |name: &str| {
        let [a, b] = [a, b].map(|node| node.allocatable.amount(name));
        a.abs_diff(b) as i64 <= a.max(b) / 100 * ALIKE_WITHIN_PERCENT
    };
    // A dead node's plugins report no devices.
    let devices = [a, b].into_iter().filter(|_| !a.dead && !b.dead).flat_map(|node| node.allocatable.iter());
    let devices = devices.map(|(name, _)| name.as_str()).filter(|name| is_extended(name));
    has_the_taints_of(a, b)
        && has_the_taints_of(b, a)
        && PLATFORM_KEYS.iter().all(|key| a.labels.get(key) == b.labels.get(key))
        && ["cpu", "memory"].into_iter().chain(devices).all(|name| is_ignored(name) || is_near(name))
}

/// Those of the whole cluster. A label that was `typed` is taken to name pools.
pub fn pools(cluster: &Cluster, typed: &Selector) -> Vec<Alike> {
    let mut all: Vec<_> = cluster.nodes.iter().collect();
    all.sort_by_key(|&(id, _)| cluster.nodes.name(id));
    let mut by_label = BTreeMap::<_, Vec<Vec<&Node>>>::new();
    for (_, node) in all {
        let sorts = by_label.entry(pool_label(node, typed)).or_default();
        match sorts.iter_mut().find(|sort| are_alike(cluster, sort[0], node, |_| false)) {
            Some(sort) => sort.push(node),
            None => sorts.push(vec![node]),
        }
    }
    let mut pools = Vec::new();
    for (label, sorts) in &by_label {
        let is_in_the_pool = |node: &&Node| label.is_none_or(|(key, value)| node.labels.get(key) == Some(value));
        let pool: Vec<_> = cluster.nodes.iter().map(|(_, node)| node).filter(is_in_the_pool).collect();
        for sort in sorts {
            let further = (pool.len() > sort.len()).then(|| telling_apart(sort, &pool));
            let parts: Vec<_> = label.map(|(key, value)| format!("{key}={value}")).into_iter().chain(further).collect();
            let taints = sort[0].taints.iter().filter(|taint| !is_passing(cluster, taint));
            let machine = machine(sort[0], taints);
            pools.push(Alike { selector: parts.join(","), count: sort.len(), machine });
        }
    }
    pools
}

fn pool_label<'n>(node: &'n Node, typed: &Selector) -> Option<(&'n Text, &'n Text)> {
    let rank = |key: &Text| match key.as_str() {
        NODE_POOL_KEY => Some(0),
        key if GROUP_KEYS.contains(&key) => Some(0),
        key if key.contains("pool") => Some(1),
        key if typed.mentions(key) && key != HOST_KEY && key != ZONE_KEY => Some(2),
        _ => None,
    };
    node.labels.iter().filter_map(|pair| Some((rank(pair.0)?, pair))).min().map(|(_, pair)| pair)
}

/// A requirement that, of the pool, only this sort meets.
fn telling_apart(sort: &[&Node], pool: &[&Node]) -> String {
    let count = |nodes: &[&Node], key: &Text, value| nodes.iter().filter(|it| it.labels.get(key) == value).count();
    let tells = |key: &Text, value| count(sort, key, value) == sort.len() && count(pool, key, value) == sort.len();
    let pairs = sort[0].labels.iter().filter(|&(key, value)| tells(key, Some(value)));
    // A size is better told by an instance type than by a place that happens to coincide with it.
    let by_pair = pairs.min_by_key(|(key, _)| (*key == HOST_KEY, *key == ZONE_KEY, !key.contains("instance-type")));
    let by_absence = || pool.iter().flat_map(|node| node.labels.iter()).find(|(key, _)| tells(key, None));
    let by_name = || {
        let names: Vec<_> = sort.iter().filter_map(|node| Some(node.labels.get(HOST_KEY)?.as_str())).collect();
        format!("{HOST_KEY} in ({})", names.join(","))
    };
    let by_pair = by_pair.map(|(key, value)| format!("{key}={value}"));
    by_pair.or_else(|| by_absence().map(|(key, _)| format!("!{key}"))).unwrap_or_else(by_name)
}
