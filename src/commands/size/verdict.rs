//! The answer: the counts, what limits the one that was asked for, and how sure that is.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::inspection::{Cause, Shortfall};
use super::layout::Layout;
use super::pool::Pool;
use super::removal::Removal;
use super::search::{Failed, Fewest, Passed, Search};
use super::trial::Goal;
use super::usage::Usage;
use crate::cluster::{Cluster, StandsFor, Template, Text, Workload};
use crate::commands::report::is_waived_by;
use crate::commands::subject::Subject;
use crate::findings::wording::rehearsals::only_in_some;
use crate::findings::wording::rehearsals::size::{self as wording, Doubt, LeftOut};
use crate::findings::{Code, Finding};
use crate::simulate::Picking;

const MOST_TOLD: usize = 20;
const MOST_STAYS_TOLD: usize = 6;
/// A count that has passed fewer runs is only likely.
const ENOUGH_RUNS: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub goal: Goal,
    /// `None` if no count will do.
    pub nodes: Option<usize>,
    pub today: usize,
    /// Nodes without a zone label are under an empty name.
    pub zones: BTreeMap<Text, usize>,
    /// By zone, the nodes to add before any goes.
    pub add: BTreeMap<Text, usize>,
    pub remove: Vec<Text>,
    pub commands: Vec<String>,
    /// Why one fewer fails, or why no count will do.
    pub limited_by: Vec<Finding>,
    /// What the count does not answer for, and what stays.
    pub findings: Vec<Finding>,
    /// In how many runs it held.
    pub runs: usize,
    /// Why the count is only likely.
    pub only_likely: Option<String>,
    pub counts: Vec<Count>,
    pub usage_today: Usage,
    /// What each node has for pods, in words.
    #[serde(skip)]
    pub machine: String,
    /// The same of today's nodes, where others are asked about.
    #[serde(skip)]
    pub machine_today: Option<String>,
    #[serde(skip)]
    pub zones_today: BTreeMap<Text, usize>,
    /// Those of `remove` that get no command.
    #[serde(skip)]
    pub not_ready: Vec<Text>,
    #[serde(skip)]
    pub deletes_local_data: bool,
    /// The cluster has other pools.
    #[serde(skip)]
    pub has_neighbours: bool,
}

/// The fewest nodes for one goal.
#[derive(Serialize)]
pub struct Count {
    pub goal: Goal,
    pub nodes: Option<usize>,
    pub zones: BTreeMap<Text, usize>,
    pub usage: Usage,
    /// Those for whom no count meets the goal. This one does for all others.
    pub except: Vec<Subject>,
}

type Found<'p> = Result<Fewest<'p>, Box<Failed<'p>>>;

impl Count {
    pub(super) fn of(search: &Search, found: &Found) -> Self {
        let (goal, passed) = (search.goal, found.as_ref().ok().map(|fewest| &fewest.passed));
        let hopeless = passed.iter().flat_map(|passed| hopeless(search, passed));
        Self {
            goal,
            nodes: passed.map(|passed| passed.layout.count()),
            zones: passed.map(|passed| zones_of(&passed.layout)).unwrap_or_default(),
            usage: passed.map(|passed| passed.usage).unwrap_or_default(),
            except: hopeless.filter(|it| it.rules_out_any_count).map(|it| it.subject.clone()).collect(),
        }
    }
}

impl Size {
    pub(super) fn before_the_search(cluster: &Cluster, pool: &Pool, is_new: bool, goal: Goal) -> Self {
        let members = if is_new { &[] } else { &pool.members[..] };
        let model = pool.zones().next().map(|zone| pool.new_node(cluster, zone).node).unwrap_or_default();
        let today = members.first().and_then(|member| cluster.nodes.named(&member.name));
        Self {
            goal,
            nodes: None,
            today: members.len(),
            zones: BTreeMap::new(),
            add: BTreeMap::new(),
            remove: Vec::new(),
            commands: Vec::new(),
            limited_by: Vec::new(),
            findings: Vec::new(),
            runs: 0,
            only_likely: None,
            counts: Vec::new(),
            usage_today: Usage::of(cluster, members.iter().map(|member| &member.name)),
            machine: wording::machine(&model, model.taints.iter()),
            machine_today: today
                .filter(|node| pool.is_made_anew() && node.allocatable != model.allocatable)
                .map(|node| wording::machine(node, [].iter())),
            zones_today: if is_new { BTreeMap::new() } else { zones_of(&Layout::of(pool)) },
            not_ready: Vec::new(),
            deletes_local_data: false,
            has_neighbours: cluster.nodes.count() > pool.members.len(),
        }
    }

    pub(super) fn conclude<'p>(&mut self, search: &mut Search<'_, '_, 'p>, found: Found<'p>) {
        let Fewest { passed, smaller } = match found {
            Ok(fewest) => fewest,
            Err(failed) => return self.limited_by.push(told(&failed)),
        };
        let (blocking, mild): (Vec<_>, Vec<_>) = hopeless(search, &passed).partition(|it| it.rules_out_any_count);
        let word = |it: &Hopeless| wording::with_any_count(&it.shortfall.moment, &it.shortfall.finding);
        self.findings.extend(mild.iter().take(MOST_TOLD).map(word).chain(search.stage.not_judged()));
        let left_out = left_out(search, &passed);
        let is_unjudged = self.findings.iter().chain(&left_out).any(|finding| finding.code == Code::NotJudged);
        self.findings.extend(left_out);
        if !blocking.is_empty() {
            return self.limited_by.extend(blocking.iter().take(MOST_TOLD).map(word));
        }
        let layout = &passed.layout;
        (self.nodes, self.zones) = (Some(layout.count()), zones_of(layout));
        self.runs = passed.runs;
        self.tell_the_limit(search, &smaller);
        let mut has_obstacles = false;
        if !layout.pool.is_made_anew() {
            let Removal { commands, not_ready, deletes_local_data, findings } = Removal::of(search.stage, layout);
            has_obstacles = findings.iter().any(|finding| finding.code != Code::DeadNodes)
                || passed.exceptions.left_out.0.contains_key(&LeftOut::NeedsItsOperator);
            (self.commands, self.deletes_local_data, self.add) = (commands, deletes_local_data, layout.added.clone());
            self.remove = layout.removed.iter().map(|member| member.name.clone()).collect();
            self.not_ready = not_ready;
            self.findings.extend(findings);
        }
        let cordoned = layout.kept().filter(|member| member.is_cordoned || member.is_dead);
        self.findings.extend(wording::take_no_pods(cordoned.map(|member| member.name.to_string()).collect()));
        let doubts = [(is_unjudged, Doubt::Unjudged), (has_obstacles, Doubt::Obstacles)];
        let doubt = doubts.into_iter().find(|(applies, _)| *applies).map(|(_, doubt)| doubt);
        self.only_likely = doubt.or_else(|| luck(search, &passed)).map(wording::doubt);
    }

    fn tell_the_limit<'p>(&mut self, search: &mut Search<'_, '_, 'p>, smaller: &[Failed<'p>]) {
        for failed in smaller {
            if self.limited_by.iter().all(|known| known.code != failed.shortfall.finding.code) {
                let (mut finding, runs) = (told(failed), failed.runs);
                let fails = |&run: &usize| search.play(&failed.layout, Picking::ByScoreOfFew, run..run + 1).is_err();
                let failures = if runs >= ENOUGH_RUNS { (0..runs).filter(fails).count() } else { runs };
                if failures < runs {
                    only_in_some(&mut finding, failures as u64, runs as u64);
                }
                self.limited_by.push(finding);
            }
        }
        let more = wording::more_stay(search.stays.keys().skip(MOST_STAYS_TOLD).map(Text::to_string).collect());
        let stay = search.stays.values().take(MOST_STAYS_TOLD).cloned().chain(more);
        if smaller.is_empty() { &mut self.limited_by } else { &mut self.findings }.extend(stay);
        if self.limited_by.is_empty() && self.nodes > Some(0) {
            self.limited_by.push(wording::is_the_last_node());
        }
    }
}

fn zones_of(layout: &Layout) -> BTreeMap<Text, usize> {
    layout.by_zone(|_| true).into_iter().filter(|&(_, nodes)| nodes > 0).map(|(zone, it)| (zone.clone(), it)).collect()
}

fn told(Failed { layout, shortfall, .. }: &Failed) -> Finding {
    wording::with_a_count(layout.count(), &shortfall.moment, &shortfall.finding)
}

struct Hopeless<'h> {
    subject: &'h Subject,
    shortfall: &'h Shortfall,
    /// It is certain, and not waived.
    rules_out_any_count: bool,
}

/// The first trouble of each subject.
fn hopeless<'h>(search: &Search, passed: &'h Passed) -> impl Iterator<Item = Hopeless<'h>> + use<'h> {
    let (cluster, settings) = (&*search.stage.cluster, search.stage.settings);
    let judge = |((subject, _), shortfall): (&'h (Subject, _), &'h Shortfall)| {
        let Subject { namespace, kind, name } = subject;
        let mut input = search.demands.applies.iter().map(|apply| &apply.workload);
        let what = StandsFor { kind: kind.clone(), name: name.clone(), part: None };
        let stand_in = Workload::standing_for(what, namespace, Template::default());
        let stored = || cluster.workload(namespace, &subject.workload_id()?);
        let workload = input.find(|it| Subject::of(it) == *subject).or_else(stored).unwrap_or(&stand_in);
        let code = shortfall.finding.code;
        let is_certain = shortfall.cause != Cause::InDoubt;
        Hopeless { subject, shortfall, rules_out_any_count: is_certain && !is_waived_by(workload, settings, code) }
    };
    let mut all: Vec<_> = passed.exceptions.hopeless.iter().map(judge).collect();
    all.dedup_by_key(|it| (it.subject, it.rules_out_any_count));
    all.into_iter()
}

fn left_out(search: &Search, passed: &Passed) -> Vec<Finding> {
    let told: BTreeSet<_> = passed.exceptions.hopeless.keys().map(|(subject, _)| subject).collect();
    let mut all = search.demands.left_out.clone();
    for (&why, subjects) in &passed.exceptions.left_out.0 {
        subjects.iter().filter(|it| !told.contains(it)).for_each(|subject| all.add(why, subject.clone()));
    }
    all.0
        .iter()
        .filter_map(|(why, subjects)| wording::left_out(*why, subjects.iter().map(Subject::to_string).collect()))
        .collect()
}

/// Whether the count rests on the runs that were drawn, or on the scheduler's scores.
fn luck<'p>(search: &mut Search<'_, '_, 'p>, Passed { layout, runs, .. }: &Passed<'p>) -> Option<Doubt> {
    if *runs < ENOUGH_RUNS {
        return Some(Doubt::FewRuns(*runs));
    }
    let against_the_scores = [Picking::Apart, Picking::Together, Picking::AtRandom];
    against_the_scores
        .into_iter()
        .any(|picking| search.play(layout, picking, 0..ENOUGH_RUNS).is_err())
        .then_some(Doubt::Scores)
}
