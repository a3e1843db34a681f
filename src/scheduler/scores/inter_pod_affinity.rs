//! InterPodAffinity: `pkg/scheduler/framework/plugins/interpodaffinity/scoring.go`. The pod's preferred terms count, and
//! so do those of running pods that match it. Terminating pods count too.

use super::score::{MAX_SCORE, OwnPlacement, Score, ScoreContext};
use crate::cluster::{NodeId, Nodes, PodTerm, Topology};
use crate::scheduler::filters::inter_pod_affinity::other_matches;
use crate::scheduler::work::cost;

/// The weights that gather in the domains of one key.
struct Weights<'s> {
    topology: &'s Topology,
    /// From other workloads' pods. Empty while none counts.
    by_domain: Vec<i64>,
    /// What one of the workload's pods adds to its domain. `None` if no term joins the two.
    by_type: Vec<Option<i64>>,
}

struct InterPodAffinity<'s> {
    nodes: &'s Nodes,
    keys: Vec<Weights<'s>>,
    types: usize,
}

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Score<'s>> {
    let mut plugin = of_own_terms(scoring, |_| true);
    let context = &scoring.model.context;
    let labels = &scoring.pod().shape.labels;
    let weighted_groups = context.others(context.cluster.pods.possible_swayers(context.namespace), |_| true);
    for group in weighted_groups.take_while(|group| context.can_afford(cost::TERM_MATCH * group.shape.sways.len())) {
        for (weight, term) in &group.shape.sways {
            if term.selects(labels) && term.reaches(&group.namespace, context.namespace, &context.namespace_labels) {
                plugin.add_others(term, *weight, group.active_nodes());
            }
        }
    }
    for (pod_type, pod) in scoring.model.own.types.iter().enumerate() {
        for (weight, term) in pod.shape.sways.iter().filter(|(_, term)| context.matches_own(term, labels)) {
            plugin.add_own(term, *weight, pod_type);
        }
    }
    Some(Box::new(move |own, nodes| plugin.score(own, nodes)))
}

/// What the plugin would say if it knew only the pod's own terms with such weights.
pub fn compile_only<'s>(scoring: ScoreContext<'s, '_>, counts: fn(i32) -> bool) -> Option<Score<'s>> {
    let plugin = of_own_terms(scoring, counts);
    if plugin.keys.is_empty() { None } else { Some(Box::new(move |own, nodes| plugin.score(own, nodes))) }
}

fn of_own_terms<'s>(scoring: ScoreContext<'s, '_>, counts: fn(i32) -> bool) -> InterPodAffinity<'s> {
    let context = &scoring.model.context;
    let types = &scoring.model.own.types;
    let pod = scoring.pod();
    let mut plugin = InterPodAffinity { nodes: context.nodes, keys: Vec::new(), types: types.len() };
    for (weight, term) in context.affordable(pod.spec.weighted_terms().filter(|&(weight, _)| counts(weight))) {
        let term = term.for_pod(&pod.shape.labels);
        if !context.can_afford_a_scan(&term) {
            break;
        }
        for group in other_matches(context, &term) {
            plugin.add_others(&term, weight, group.active_nodes());
        }
        for (pod_type, _) in
            types.iter().enumerate().filter(|(_, other)| context.matches_own(&term, &other.shape.labels))
        {
            plugin.add_own(&term, weight, pod_type);
        }
    }
    plugin
}

impl<'s> InterPodAffinity<'s> {
    fn weights(&mut self, term: &PodTerm) -> Option<&mut Weights<'s>> {
        let topology = self.nodes.topology(&term.topology_key)?;
        if self.keys.iter().all(|known| known.topology.key != topology.key) {
            self.keys.push(Weights { topology, by_domain: Vec::new(), by_type: vec![None; self.types] });
        }
        self.keys.iter_mut().find(|known| known.topology.key == topology.key)
    }

    fn add_others(&mut self, term: &PodTerm, weight: i32, hosts: impl Iterator<Item = NodeId>) {
        if let Some(Weights { topology, by_domain, .. }) = self.weights(term) {
            hosts.for_each(|node| add(topology, by_domain, node, weight.into()));
        }
    }

    fn add_own(&mut self, term: &PodTerm, weight: i32, pod_type: usize) {
        if let Some(weights) = self.weights(term) {
            *weights.by_type[pod_type].get_or_insert(0) += i64::from(weight);
        }
    }

    fn score(&self, own: &OwnPlacement, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let mut sums = None;
        for Weights { topology, by_domain, by_type } in &self.keys {
            let mut by_domain = by_domain.clone();
            for pod in &own.present {
                by_type[pod.pod_type as usize]
                    .into_iter()
                    .for_each(|weight| add(topology, &mut by_domain, pod.node, weight));
            }
            if !by_domain.is_empty() {
                for (sum, &node) in sums.get_or_insert_with(|| vec![0; nodes.len()]).iter_mut().zip(nodes) {
                    *sum += topology.domain_of(node).map_or(0, |domain| by_domain[domain as usize]);
                }
            }
        }
        let sums: Vec<i64> = sums?;
        let least = *sums.iter().min()?;
        let range = (sums.iter().max()? - least).max(1) as f64;
        Some(sums.into_iter().map(|sum| (MAX_SCORE as f64 * ((sum - least) as f64 / range)) as i64).collect())
    }
}

fn add(topology: &Topology, by_domain: &mut Vec<i64>, node: NodeId, weight: i64) {
    if let Some(domain) = topology.domain_of(node) {
        by_domain.resize(topology.id_bound(), 0);
        by_domain[domain as usize] += weight;
    }
}
