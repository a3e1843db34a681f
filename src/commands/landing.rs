//! A landing as the commands print it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::assessment::landing::{EXPLAINED_RUNS, RUNS};
use crate::assessment::{Assessor, Ending, Sample, Sampler};
use crate::cluster::{NodeId, NodeSet, Text, ZONE_KEY, ids};
use crate::findings::wording::landing as wording;
use crate::rollout::Phase;
use crate::scheduler::ranking::sample_size;
use crate::scheduler::{MissedPreference, Plugin, Ranking};

/// Up to this many, the places that could take a pod and get none are listed too.
const MOST_EMPTY: usize = 24;
/// The scores of no more nodes are listed.
const MOST_SCORED: usize = 100;
/// The runs of all the landings of an audit, each times the nodes that are scored for one pod.
const AUDIT_LOOKS: usize = 6_400_000;

#[derive(Clone, Copy)]
pub struct LandingRequest<'r> {
    /// The node labels to count by, besides the zone.
    by: &'r [Text],
    runs: usize,
}

impl<'r> LandingRequest<'r> {
    pub fn by(by: &'r [Text]) -> Self {
        Self { by, runs: RUNS }
    }

    /// Each landing costs more on a larger cluster, which also has more workloads. So each gets fewer runs.
    pub fn shared_among(self, workloads: usize, nodes: usize) -> Self {
        Self { runs: (AUDIT_LOOKS / (workloads * sample_size(nodes)).max(1)).clamp(EXPLAINED_RUNS, RUNS), ..self }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Landing {
    pub runs: usize,
    /// For the first new pod, on its best nodes.
    pub scores: BTreeMap<Text, BTreeMap<Plugin, i64>>,
    pub apply: Distribution,
    pub next_rollout: Option<Distribution>,
    /// What outscored each of the author's preferences.
    pub why: Vec<String>,
}

pub type Counts = BTreeMap<Text, Count>;

#[derive(Debug, Serialize)]
pub struct Distribution {
    /// The runs in which the phase finished, which are those that count here.
    pub finished: usize,
    pub nodes: Counts,
    pub zones: Counts,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by: BTreeMap<Text, Counts>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Count {
    pub min: u32,
    pub mean: f64,
    pub max: u32,
}

impl Landing {
    pub fn of(assessor: &Assessor, LandingRequest { by, runs }: LandingRequest) -> Option<Self> {
        assessor.sample_landings(|sampler| {
            let samples: Vec<_> = sampler.samples().take(runs).collect();
            let endings = |phase| samples.iter().filter_map(|sample| sample.ending(phase)).collect::<Vec<_>>();
            let all_endings = || [Phase::Apply, Phase::NextRollout].into_iter().flat_map(endings);
            let first = all_endings().find_map(|ending| ending.picks.first.as_ref());
            let mut missed_preferences: Vec<MissedPreference> = Vec::new();
            for missed_preference in all_endings().flat_map(|ending| &ending.picks.missed_preferences) {
                if missed_preferences.iter().all(|known| known.preference != missed_preference.preference) {
                    missed_preferences.push(*missed_preference);
                }
            }
            Some(Self {
                runs: samples.len(),
                scores: first.map(|first| scores(sampler, first)).unwrap_or_default(),
                apply: Distribution::of(sampler, &samples, Phase::Apply, by)?,
                next_rollout: Distribution::of(sampler, &samples, Phase::NextRollout, by),
                why: missed_preferences
                    .iter()
                    .map(|missed_preference| wording::why(assessor, missed_preference))
                    .collect(),
            })
        })
    }
}

fn scores(sampler: &Sampler, ranking: &Ranking) -> BTreeMap<Text, BTreeMap<Plugin, i64>> {
    let of_node = |(index, &node): (usize, &NodeId)| {
        let by_plugin = ranking.by_plugin.iter().map(|(plugin, scores)| (*plugin, scores[index]));
        (sampler.simulation.question.nodes.name(node).clone(), by_plugin.collect())
    };
    let mut best: Vec<_> = ranking.nodes.iter().enumerate().collect();
    best.sort_by_key(|&(index, _)| std::cmp::Reverse(ranking.totals[index]));
    best.into_iter().take(MOST_SCORED).map(of_node).collect()
}

impl Distribution {
    fn of(sampler: &Sampler, samples: &[Sample], phase: Phase, by: &[Text]) -> Option<Self> {
        let endings: Vec<_> = samples.iter().filter_map(|sample| sample.ending(phase)).collect();
        let simulation = sampler.simulation;
        let nodes = simulation.question.nodes;
        let open = simulation.model.survey(simulation.incoming(Phase::Apply)).open;
        let by_label = |key: &str| counts(&endings, &open, |node| nodes.get(node)?.labels.get(key));
        (!endings.is_empty()).then(|| Self {
            finished: endings.len(),
            nodes: counts(&endings, &open, |node| Some(nodes.name(node))),
            zones: by_label(ZONE_KEY),
            by: by.iter().map(|key| (key.clone(), by_label(key))).collect(),
        })
    }
}

fn counts<'n>(endings: &[&Ending], open: &NodeSet, place_of: impl Fn(NodeId) -> Option<&'n Text>) -> Counts {
    let mut by_place: BTreeMap<_, _> = ids(open).filter_map(&place_of).map(|place| (place, Vec::new())).collect();
    if by_place.len() > MOST_EMPTY {
        by_place.clear();
    }
    for (run, ending) in endings.iter().enumerate() {
        for place in ending.nodes.iter().filter_map(|&node| place_of(node)) {
            let by_run = by_place.entry(place).or_default();
            by_run.resize(endings.len(), 0);
            by_run[run] += 1;
        }
    }
    let summed = |by_run: Vec<u32>| Count {
        min: by_run.iter().copied().min().unwrap_or(0),
        mean: (f64::from(by_run.iter().sum::<u32>()) / endings.len() as f64 * 1000.0).round() / 1000.0,
        max: by_run.iter().copied().max().unwrap_or(0),
    };
    by_place.into_iter().map(|(place, by_run)| (place.clone(), summed(by_run))).collect()
}
