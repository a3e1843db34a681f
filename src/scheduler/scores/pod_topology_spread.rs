//! PodTopologySpread for `ScheduleAnyway`: `pkg/scheduler/framework/plugins/podtopologyspread/scoring.go`. A pod without
//! any constraint gets the system's defaults from `plugin.go`.

use fixedbitset::FixedBitSet;

use super::score::{MAX_SCORE, OwnPlacement, Score, ScoreContext};
use crate::cluster::{HOST_KEY, NodeId, NodeSet, SpreadConstraint, Topology, Unsatisfiable, ZONE_KEY};
use crate::scheduler::DomainCounts;
use crate::scheduler::constraints::{PodTypeSet, Resident};
use crate::scheduler::filters::node_affinity::selected;
use crate::scheduler::filters::pod_topology_spread::eligible;

const SYSTEM_DEFAULTS: [(&str, u32); 2] = [(HOST_KEY, 3), (ZONE_KEY, 5)];

struct SoftSpread<'s> {
    topology: &'s Topology,
    max_skew: u32,
    /// The nodes whose pods count.
    eligible: NodeSet,
    others: DomainCounts,
    counted: PodTypeSet,
}

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Score<'s>> {
    let context = &scoring.model.context;
    let pod = scoring.pod();
    let is_defaulted = pod.spec.topology_spread_constraints.is_empty();
    let default = |(key, max_skew): (&str, u32)| SpreadConstraint {
        unknown: Default::default(),
        max_skew,
        topology_key: key.into(),
        when_unsatisfiable: Unsatisfiable::ScheduleAnyway,
        label_selector: Some(scoring.owner_selector.clone()),
        min_domains: None,
        node_affinity_policy: None,
        node_taints_policy: None,
        match_label_keys: Box::default(),
    };
    let written: Vec<_> =
        if is_defaulted { SYSTEM_DEFAULTS.map(default).into() } else { pod.spec.soft_spread().cloned().collect() };
    if written.is_empty() {
        return None;
    }
    // The rest score 0, for lack of a key. The system's defaults ask for none.
    let mut scored = context.nodes.all().clone();
    if !is_defaulted {
        for spread in &written {
            scored.intersect_with(
                context.nodes.topology(&spread.topology_key).map_or(&NodeSet::new(), Topology::carriers),
            );
        }
    }
    let selected = selected(context.nodes, pod);
    let constraints = context.affordable(&written).filter_map(|spread| {
        let topology = context.nodes.topology(&spread.topology_key)?;
        let eligible = eligible(context, pod, spread, &selected, scored.clone());
        let selector = spread.selector_for(&pod.shape.labels);
        let groups = selector.iter().flat_map(|selector| context.others_matching(selector));
        let mut others = DomainCounts::default();
        let hosts = groups.flat_map(|group| group.active_nodes());
        others.add_eligible(topology, &eligible, hosts);
        let counted = scoring
            .model
            .own
            .types_where(|shape| selector.as_ref().is_some_and(|selector| selector.matches(&shape.labels)));
        Some(SoftSpread { topology, max_skew: spread.max_skew, eligible, others, counted })
    });
    let constraints: Vec<_> = constraints.collect();
    Some(Box::new(move |own, nodes| Some(score(&constraints, &scored, own, nodes))))
}

impl SoftSpread<'_> {
    /// Nodes without the key count as one more domain.
    fn domains_among(&self, nodes: impl Iterator<Item = NodeId>) -> usize {
        if self.topology.key == HOST_KEY {
            return nodes.count();
        }
        let keyless = self.topology.id_bound();
        let mut seen = FixedBitSet::with_capacity(keyless + 1);
        nodes.for_each(|node| seen.insert(self.topology.domain_of(node).map_or(keyless, |domain| domain as usize)));
        seen.count_ones(..)
    }
}

fn score(constraints: &[SoftSpread], scored: &NodeSet, own: &OwnPlacement, nodes: &[NodeId]) -> Vec<i64> {
    let is_scored = |node: &NodeId| scored.contains(*node as usize);
    let mut crowding = vec![0.0; nodes.len()];
    for spread in constraints {
        let mut counts = spread.others.clone();
        let counted = Resident::nodes_of(&own.staying, spread.counted);
        counts.add_eligible(spread.topology, &spread.eligible, counted);
        let weight = ((spread.domains_among(nodes.iter().copied().filter(is_scored)) + 2) as f64).ln();
        for (sum, &node) in crowding.iter_mut().zip(nodes) {
            if let Some(domain) = spread.topology.domain_of(node) {
                *sum += counts.get(domain) as f64 * weight + (f64::from(spread.max_skew) - 1.0);
            }
        }
    }
    // The sums are not negative, so this rounds them.
    let raw: Vec<_> =
        crowding.iter().zip(nodes).map(|(sum, node)| is_scored(node).then_some((sum + 0.5) as i64)).collect();
    let least = raw.iter().flatten().copied().min().unwrap_or(0);
    let most = raw.iter().flatten().copied().max().unwrap_or(0);
    let normalized = |raw: i64| (MAX_SCORE * (most + least - raw)).checked_div(most).unwrap_or(MAX_SCORE);
    raw.into_iter().map(|raw| raw.map_or(0, normalized)).collect()
}
