//! StatefulSets. There is no surge: a pod is deleted before its successor is made, and its claims may pin that one.

use super::forecast::Simulation;
use super::lineup::OwnPod;
use super::outcomes::{Known, explore};
use super::{Note, Plan, Verdict, stateful_set_search};
use crate::cluster::pod::PodState;
use crate::cluster::topology::NodeSet;
use crate::placement::budget::OverBudget;
use crate::placement::counting::Crowd;
use crate::placement::scene::{KindId, KindSet, Rule};
use crate::placement::volumes;

/// A StatefulSet's pods by position, which is the ordinal less the first one.
pub struct Roster {
    pub parallel: bool,
    /// One for each replica up to the last that has a pod or a volume. The rest have neither.
    pub places: Vec<Place>,
    /// Pods beyond the replica count, lowest ordinal first.
    pub condemned: Vec<OwnPod>,
    /// The distinct sets of nodes that volumes hold pods to.
    pub pins: Vec<NodeSet>,
    /// Positions below this keep their revision.
    pub first_updated: u32,
    /// What a missing pod below the partition is made from.
    pub partition_kind: Option<KindId>,
    pub partition: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub pod: Option<OwnPod>,
    pub pin: Option<usize>,
}

impl Roster {
    pub fn pin(&self, position: usize) -> Option<&NodeSet> {
        Some(&self.pins[self.places.get(position)?.pin?])
    }

    pub fn new(simulation: &Simulation, plan: Plan) -> Result<Self, OverBudget> {
        let (lineup, workload, setting) = (&simulation.lineup, simulation.question.workload, &simulation.scene.setting);
        let stateful = workload.stateful.as_deref().cloned().unwrap_or_default();
        let partition = if plan.strategy.is_rolling() { plan.strategy.partition.min(plan.replicas) } else { 0 };
        let mut roster = Self {
            parallel: stateful.parallel,
            places: Vec::new(),
            condemned: Vec::new(),
            pins: Vec::new(),
            first_updated: if plan.strategy.is_rolling() { partition } else { plan.replicas },
            partition_kind: lineup
                .old_sets()
                .iter()
                .find(|set| set.placed + set.pending > 0)
                .map_or(Some(lineup.new), |it| it.maker),
            partition,
        };
        let position = |ordinal: u32| ordinal.checked_sub(stateful.first_ordinal).filter(|&it| it < plan.replicas);
        for pod in lineup.pods.iter().filter(|pod| pod.state != PodState::Terminating) {
            match pod.ordinal.and_then(position) {
                Some(position) => roster.place(simulation, position)?.pod = Some(*pod),
                None => roster.condemned.push(*pod),
            }
        }
        roster.condemned.sort_by_key(|pod| pod.ordinal);

        let mut reach = std::collections::BTreeMap::<u32, NodeSet>::new();
        for template in stateful.claim_templates.iter().filter(|_| setting.lens.heeds(Rule::OrdinalVolumes)) {
            let prefix = format!("{template}-{}-", workload.id.name);
            for (claim, _) in setting.cluster.claims.within(setting.namespace) {
                setting.budget.spend(1)?;
                if let Some(position) = claim.strip_prefix(&prefix).and_then(|it| it.parse().ok()).and_then(position)
                    && let Some(nodes) = volumes::reachable(setting, claim)
                {
                    setting.budget.spend(50 + nodes.len() / 16)?;
                    reach.entry(position).and_modify(|held| held.intersect_with(&nodes)).or_insert(nodes);
                }
            }
        }
        let mut known_pins = foldhash::HashMap::default();
        for (position, nodes) in reach {
            let pin = *known_pins.entry(nodes).or_insert_with_key(|nodes| {
                roster.pins.push(nodes.clone());
                roster.pins.len() - 1
            });
            roster.place(simulation, position)?.pin = Some(pin);
        }
        Ok(roster)
    }

    fn place(&mut self, simulation: &Simulation, position: u32) -> Result<&mut Place, OverBudget> {
        let length = self.places.len().max(position as usize + 1);
        simulation.question.budget.spend(8 * (length - self.places.len()))?;
        self.places.resize(length, Place::default());
        Ok(&mut self.places[position as usize])
    }
}

impl Simulation<'_> {
    /// The ordinals whose volumes hold them to each set of nodes.
    pub fn pinned_ordinals(&self, plan: Plan) -> Vec<(Vec<u32>, NodeSet)> {
        let Some(stateful) = &self.question.workload.stateful else { return Vec::new() };
        let Ok(roster) = Roster::new(self, plan) else { return Vec::new() };
        let mut pinned: Vec<_> = roster.pins.into_iter().map(|nodes| (Vec::new(), nodes)).collect();
        for (ordinal, place) in (stateful.first_ordinal..).zip(roster.places) {
            if let Some(pin) = place.pin {
                pinned[pin].0.push(ordinal);
            }
        }
        pinned
    }

    /// The ordinals of a StatefulSet's Pending pods that have an earlier template.
    pub fn outdated_pending_ordinals(&self) -> Vec<u32> {
        let outdated = self.lineup.pods.iter().filter(|pod| self.lineup.is_old(pod) && pod.state == PodState::Unbound);
        let mut ordinals: Vec<_> = outdated.filter_map(|pod| pod.ordinal).collect();
        ordinals.sort_unstable();
        ordinals
    }
}

pub fn judge(simulation: &Simulation, plan: Plan, known: &mut Known) -> Result<(), OverBudget> {
    let roster = Roster::new(simulation, plan)?;
    count(simulation, plan, &roster, known)?;
    if known.is_settled() || plan.spare_nodes > 0 {
        return Ok(());
    }
    if plan.strategy.is_rolling() && plan.strategy.unavailable(plan.replicas) > 1 {
        known.note = Some(Note::Unmodelled("it is a StatefulSet that replaces several pods at a time"));
        return Ok(());
    }
    let (machine, start) = stateful_set_search::machine(simulation, plan, &roster)?;
    explore(&machine, start, simulation.question.budget, known)
}

/// A pod waits for a node beside at most all the others, so it is enough that those cannot block it.
fn count(simulation: &Simulation, plan: Plan, roster: &Roster, known: &mut Known) -> Result<(), OverBudget> {
    let (lineup, replicas) = (&simulation.lineup, u64::from(plan.replicas));
    let first_updated = roster.first_updated as usize;
    let is_settled = |(position, place): (usize, &Place)| {
        place.pod.is_some_and(|pod| pod.node.is_some() && (position < first_updated || !lineup.is_old(&pod)))
    };
    let to_place = replicas - roster.places.iter().enumerate().filter(|&it| is_settled(it)).count() as u64;
    let is_missing = |position: usize| roster.places.get(position).is_none_or(|place| place.pod.is_none());
    let remakes_old = lineup.old_sets().iter().any(|set| set.pending > 0)
        || (roster.partition_kind != Some(lineup.new) && (0..roster.partition as usize).any(is_missing));
    let (old_kinds, new_kinds) = (lineup.old_kinds(), lineup.new_set().kinds);

    let new_alone = Crowd { pod: lineup.new, movers: KindSet::of(lineup.new), ..Crowd::default() };
    let others = replicas - 1 + roster.condemned.len() as u64;
    let all_anywhere = Crowd { movers: old_kinds | new_kinds, ..new_alone };
    let staying = if roster.condemned.is_empty() { new_kinds } else { KindSet::default() };
    let all_in_place = Crowd { staying, leaving: (old_kinds | new_kinds).without(staying), ..new_alone };
    if to_place == 0
        || (!remakes_old
            && (always_fits(simulation, plan, roster, all_anywhere, others)?
                || always_fits(simulation, plan, roster, all_in_place, to_place - 1)?))
    {
        known.set_apply_completes();
    } else if !simulation.has_old_pods() {
        known.turnover = Some(Verdict::Completes);
        if plan.spare_nodes == 0 && simulation.room(all_in_place, to_place)? < to_place {
            known.apply = Some(Verdict::Stalls);
        }
    }

    let kept = if first_updated > 0 { old_kinds } else { KindSet::default() };
    let movers = KindSet::of(lineup.next) | new_kinds | kept;
    let restarting = Crowd { pod: lineup.next, movers, forerunners: to_place, ..Crowd::default() };
    if roster.first_updated == plan.replicas
        || (!(remakes_old && first_updated > 0) && always_fits(simulation, plan, roster, restarting, replicas - 1)?)
    {
        known.next = Some(Verdict::Completes);
    }
    Ok(())
}

/// Whether `allowance` movers cannot block any of the pods, each within its pin.
fn always_fits(
    simulation: &Simulation,
    plan: Plan,
    roster: &Roster,
    crowd: Crowd,
    allowance: u64,
) -> Result<bool, OverBudget> {
    if roster.pins.is_empty() {
        return simulation.cannot_block(crowd, None, allowance, plan);
    }
    // A pinned pod cannot go where the count is lowest, so spread needs the search.
    let (rules, plan) = (simulation.scene.rules(crowd.pod), Plan { spare_nodes: 0, ..plan });
    if !rules.standing.spreads.is_empty() {
        return Ok(false);
    }
    let mut pinned_to = vec![0; roster.pins.len()];
    let stays_in = |place: &Place, pin: usize| {
        place.pod.and_then(|pod| pod.node).is_none_or(|it| roster.pins[pin].contains(it as usize))
    };
    roster
        .places
        .iter()
        .filter_map(|place| place.pin.filter(|&pin| stays_in(place, pin)))
        .for_each(|pin| pinned_to[pin] += 1);
    let pinned: u64 = pinned_to.iter().sum();
    let mut covered = simulation.question.nodes.none();
    let disjoint = roster.pins.iter().all(|pin| (covered.is_disjoint(pin), covered.union_with(pin)).0);
    let in_other_pins_are_harmless = disjoint
        && rules.are_local()
        && simulation.scene.quota.is_empty()
        && (crowd.staying | crowd.leaving).is_empty();
    for (pin, here) in roster.pins.iter().zip(pinned_to) {
        simulation.question.budget.spend(pin.len() / 16)?;
        let elsewhere = if in_other_pins_are_harmless { pinned - here } else { 0 };
        if !simulation.cannot_block(crowd, Some(pin), allowance.saturating_sub(elsewhere), plan)? {
            return Ok(false);
        }
    }
    Ok(pinned == u64::from(plan.replicas) || simulation.cannot_block(crowd, None, allowance, plan)?)
}
