//! Which of the feasible nodes the scheduler picks: `pkg/scheduler/schedule_one.go`.

use std::cell::OnceCell;

use super::PlacementModel;
use super::constraints::PodTypeId;
use super::scores::score::{OwnPlacement, Score, ScoreContext};
use super::scores::{PLUGINS, Plugin, inter_pod_affinity, node_affinity, pod_topology_spread};
use crate::cluster::{NodeId, NodeSet, Selector, ids};

/// A sort of soft rule that an author can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preference {
    Nodes,
    NearPods,
    ApartFromPods,
    Spread,
}

impl Preference {
    pub fn plugin(self) -> Plugin {
        match self {
            Self::Nodes => Plugin::NodeAffinity,
            Self::NearPods | Self::ApartFromPods => Plugin::InterPodAffinity,
            Self::Spread => Plugin::PodTopologySpread,
        }
    }
}

/// Weighted scores of some nodes.
#[derive(Clone, Default)]
pub struct Ranking {
    pub nodes: Vec<NodeId>,
    /// In the order of the nodes. A plugin that skipped the cycle is left out.
    pub by_plugin: Vec<(Plugin, Vec<i64>)>,
    pub totals: Vec<i64>,
}

/// A pick that went against a preference, though a node that suited it better had room.
#[derive(Clone, Copy, Debug)]
pub struct MissedPreference {
    pub preference: Preference,
    pub picked: NodeId,
    pub passed_over: NodeId,
    /// `None` if no such node was among those that the scheduler looked at.
    pub margin: Option<Margin>,
}

#[derive(Clone, Copy, Debug)]
pub struct Margin {
    /// What the preference's plugin gave the node passed over, beyond the picked one.
    pub for_preference: i64,
    /// The plugin that did most for the picked node, and by how much.
    pub winner: Plugin,
    pub for_winner: i64,
}

struct Profile<'s> {
    plugins: Vec<(Plugin, i64, Score<'s>)>,
    /// Each by itself.
    preferences: OnceCell<Vec<(Preference, Score<'s>)>>,
}

pub struct Scorer<'s, 'a> {
    pub model: &'s PlacementModel<'a>,
    /// By type of pod.
    pub owner_selectors: &'s [Selector],
    profiles: Vec<OnceCell<Profile<'s>>>,
}

/// `minFeasibleNodesToFind`
pub const SMALLEST_SAMPLE: usize = 100;

/// `numFeasibleNodesToFind`
pub fn sample_size(nodes: usize) -> usize {
    let percent = 50_usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(SMALLEST_SAMPLE).min(nodes)
}

impl<'s, 'a> Scorer<'s, 'a> {
    pub fn new(model: &'s PlacementModel<'a>, owner_selectors: &'s [Selector]) -> Self {
        let profiles = owner_selectors.iter().map(|_| OnceCell::new()).collect();
        Self { model, owner_selectors, profiles }
    }

    fn scoring(&self, pod_type: PodTypeId) -> ScoreContext<'s, 'a> {
        ScoreContext { model: self.model, pod_type, owner_selector: &self.owner_selectors[pod_type as usize] }
    }

    fn profile(&self, pod: PodTypeId) -> &Profile<'s> {
        self.profiles[pod as usize].get_or_init(|| {
            let compiled = PLUGINS
                .iter()
                .filter_map(|&(plugin, weight, compile)| Some((plugin, weight, compile(self.scoring(pod))?)));
            Profile { plugins: compiled.collect(), preferences: OnceCell::new() }
        })
    }

    /// The feasible nodes that one cycle finds, until it has `enough`. It starts at `cursor`, and leaves that where the next one starts.
    pub fn sample(&self, feasible: &NodeSet, enough: usize, cursor: &mut usize) -> Vec<NodeId> {
        let order = self.model.context.nodes.zone_by_zone();
        let (behind, ahead) = order.split_at(*cursor % order.len().max(1));
        let mut found = Vec::with_capacity(enough.min(order.len()));
        for &node in ahead.iter().chain(behind) {
            if found.len() == enough {
                break;
            }
            *cursor += 1;
            found.extend(feasible.contains(node as usize).then_some(node));
        }
        found
    }

    pub fn rank(&self, pod: PodTypeId, own: &OwnPlacement, nodes: Vec<NodeId>) -> Ranking {
        let mut ranking = Ranking { totals: vec![0; nodes.len()], by_plugin: Vec::new(), nodes };
        for (plugin, weight, compiled) in &self.profile(pod).plugins {
            let Some(mut scores) = compiled(own, &ranking.nodes) else { continue };
            for (score, total) in scores.iter_mut().zip(&mut ranking.totals) {
                *score *= weight;
                *total += *score;
            }
            ranking.by_plugin.push((*plugin, scores));
        }
        ranking
    }

    fn preferences(&self, pod: PodTypeId) -> &[(Preference, Score<'s>)] {
        self.profile(pod).preferences.get_or_init(|| {
            let scoring = self.scoring(pod);
            let spread = scoring.pod().spec.soft_spread().next().and_then(|_| pod_topology_spread::compile(scoring));
            let all = [
                (Preference::Nodes, node_affinity::compile(scoring)),
                (Preference::NearPods, inter_pod_affinity::compile_only(scoring, i32::is_positive)),
                (Preference::ApartFromPods, inter_pod_affinity::compile_only(scoring, i32::is_negative)),
                (Preference::Spread, spread),
            ];
            all.into_iter().filter_map(|(preference, score)| Some((preference, score?))).collect()
        })
    }

    /// Adds the preferences that the pick of `ranking.nodes[picked]` goes against, unless they are `known` already.
    pub fn note_missed_preferences(
        &self,
        pod: PodTypeId,
        own: &OwnPlacement,
        feasible: &NodeSet,
        ranking: &Ranking,
        picked: usize,
        known: &mut Vec<MissedPreference>,
    ) {
        for (preference, rule) in self.preferences(pod) {
            if known.iter().any(|missed_preference| missed_preference.preference == *preference) {
                continue;
            }
            let feasible: Vec<_> = ids(feasible).collect();
            let Some(liking) = rule(own, &feasible) else { continue };
            let liking_of = |node: NodeId| feasible.binary_search(&node).map_or(0, |index| liking[index]);
            let picked_liking = liking_of(ranking.nodes[picked]);
            let Some(first_better) = liking.iter().position(|&liking| liking > picked_liking) else { continue };
            let better = (0..ranking.nodes.len()).filter(|&index| liking_of(ranking.nodes[index]) > picked_liking);
            let rival = better.max_by_key(|&index| ranking.totals[index]);
            known.push(MissedPreference {
                preference: *preference,
                picked: ranking.nodes[picked],
                passed_over: rival.map_or(feasible[first_better], |rival| ranking.nodes[rival]),
                margin: rival.and_then(|rival| ranking.margin(preference.plugin(), picked, rival)),
            });
        }
    }
}

impl Ranking {
    /// The index of a node with the highest total. Ties are drawn at random.
    pub fn pick(&self, random: &mut fastrand::Rng) -> Option<usize> {
        let best = *self.totals.iter().max()?;
        let mut tied = (0..self.totals.len()).filter(|&index| self.totals[index] == best);
        let count = tied.clone().count() as u32;
        tied.nth(random.u32(..count) as usize)
    }

    fn margin(&self, preferring: Plugin, picked: usize, rival: usize) -> Option<Margin> {
        let leads = self.by_plugin.iter().map(|(plugin, scores)| (*plugin, scores[picked] - scores[rival]));
        let for_preference = leads.clone().find(|&(plugin, _)| plugin == preferring).map_or(0, |(_, lead)| -lead);
        let (winner, for_winner) = leads.max_by_key(|&(_, lead)| lead)?;
        Some(Margin { for_preference, winner, for_winner })
    }
}

#[cfg(test)]
mod tests {
    use super::sample_size;

    #[test]
    fn the_sample_is_a_shrinking_share_of_a_growing_cluster() {
        assert_eq!([3, 99, 100, 200, 1000, 5000, 6000].map(sample_size), [3, 99, 100, 100, 420, 500, 300]);
    }
}
