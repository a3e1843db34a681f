//! Where will the replicas land? A verdict covers every pick that the scheduler may make. A landing forecasts those that
//! it will make, from seeded runs, and is never a reason to deny or to patch.

pub mod aims;
pub mod hard_spreads;
pub mod piles;
pub mod range;
pub mod wishes;

use crate::cluster::{NodeId, Topology, ids};
use crate::kinds::controller_of;
use crate::rollout::{Phase, Plan, Simulation};
use crate::scheduler::WorkLimit;
use crate::scheduler::constraints::Resident;
use crate::scheduler::ranking::sample_size;
use crate::scheduler::work::cost;
use crate::simulate::run::{Notes, Picks};
use crate::simulate::{Cycle, Picker, Picking, Player, Recourse, Run, RunPod};

pub const RUNS: usize = 64;
/// The first runs also note why each pod went where it did. With fewer than these there is no forecast.
pub const EXPLAINED_RUNS: usize = 8;
/// For all the runs of one landing.
const MOST_STEPS: u64 = 200_000_000;

/// Where a phase left the pods.
pub struct Ending {
    pub nodes: Vec<NodeId>,
    pub picks: Picks,
}

/// One run. A phase that hangs has no ending.
pub struct Sample {
    pub apply: Option<Ending>,
    pub next_rollout: Option<Ending>,
}

impl Sample {
    pub fn ending(&self, phase: Phase) -> Option<&Ending> {
        if phase == Phase::Apply { self.apply.as_ref() } else { self.next_rollout.as_ref() }
    }
}

/// The nodes of the pods after an apply, and after each of some scale-downs that start from there.
pub struct Descent {
    pub top: Vec<NodeId>,
    pub back: Vec<Vec<NodeId>>,
}

/// Plays seeded runs of one workload's apply and next rollout.
pub struct Sampler<'s, 'a> {
    pub simulation: &'s Simulation<'a>,
    plan: Plan,
    cycle: Cycle<'s, 'a>,
    player: Box<dyn Player + 's>,
}

/// Lends a sampler to `ask`. `None` for a kind whose pods have no choice, and for a workload too large to play.
pub fn with_sampler<T>(simulation: &Simulation, plan: Plan, ask: impl FnOnce(&Sampler) -> Option<T>) -> Option<T> {
    let workload = simulation.question.workload;
    if plan.replicas == 0 || steps_of_a_run(simulation, plan) > MOST_STEPS / EXPLAINED_RUNS as u64 {
        return None;
    }
    let player = controller_of(workload).player(simulation, plan).filter(|player| player.forecasts_landings())?;
    let selectors = simulation.owner_selectors();
    let cycle = Cycle::new(&simulation.model, &selectors, Recourse::Preemption);
    let sampler = Sampler { simulation, plan, cycle, player };
    let answer = ask(&sampler);
    if sampler.cycle.is_incomplete() { None } else { answer }
}

/// Each pod of both phases is filtered, scored, and followed among the others.
fn steps_of_a_run(simulation: &Simulation, plan: Plan) -> u64 {
    let nodes = simulation.question.nodes.count();
    let pods = u64::from(plan.replicas).max(simulation.revisions.pods.len() as u64);
    (2 * pods).saturating_mul((2 * sample_size(nodes) + nodes / 16) as u64 + 16 * pods)
}

/// None if the steps allow too few for a forecast.
fn runs_within(steps: u64, each: u64) -> usize {
    let affordable = (steps / each) as usize;
    if affordable >= EXPLAINED_RUNS { RUNS.min(affordable) } else { 0 }
}

fn hosts(run: &Run) -> Vec<NodeId> {
    run.pods.iter().filter_map(|pod| pod.node).collect()
}

impl<'s, 'a> Sampler<'s, 'a> {
    fn start(&self, seed: usize, notes: Notes) -> Run<'_, 's, 'a> {
        let mut run = Run::new(self.simulation, &self.cycle, &*self.player, Picker::new(Picking::ByScore, seed as u64));
        run.notes = notes;
        run
    }

    fn runs(&self) -> usize {
        RUNS.min((MOST_STEPS / steps_of_a_run(self.simulation, self.plan)) as usize)
    }

    /// Preemptions are charged as they come, so runs that have many are fewer.
    fn seeds(&self, most: usize) -> impl Iterator<Item = usize> {
        let work = self.simulation.question.work;
        let at_first = work.left();
        (0..most).take_while(move |_| at_first.saturating_sub(work.left()) < WorkLimit::FIXES)
    }

    fn play(&self, run: &mut Run, phase: Phase) -> Option<Ending> {
        let has_finished = self.player.play(run, phase);
        has_finished.then(|| Ending { nodes: hosts(run), picks: std::mem::take(&mut run.picks) })
    }

    /// Each is played when it is asked for, and is the same every time.
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        self.seeds(self.runs()).map(|seed| {
            let notes = match seed {
                0 => Notes::MissedPreferencesAndFirstScores,
                1..EXPLAINED_RUNS => Notes::MissedPreferences,
                _ => Notes::None,
            };
            let mut run = self.start(seed, notes);
            let apply = self.play(&mut run, Phase::Apply);
            let next_rollout = apply.as_ref().and_then(|_| self.play(&mut run, Phase::NextRollout));
            Sample { apply, next_rollout }
        })
    }

    /// The apply alone, in as many runs as these steps allow, and in none if they allow too few. A run is given up once
    /// the nodes of its new pods are `enough`.
    pub fn applies(
        &self,
        steps: u64,
        notes: Notes,
        enough: impl Fn(&[NodeId]) -> bool,
    ) -> impl Iterator<Item = Option<Ending>> {
        let to_explain = u64::from(self.plan.replicas) * self.simulation.question.nodes.count() as u64;
        let each = steps_of_a_run(self.simulation, self.plan) + to_explain;
        let runs = runs_within(steps, each);
        // Of pods that have the template already, some may be scaled away.
        let submitted = self.simulation.revisions.submitted();
        let are_all_new = submitted.placed + submitted.pending == 0;
        (0..runs).map(move |seed| {
            self.simulation.question.work.spend(each as usize).ok()?;
            let stops_at = |pods: &[RunPod]| {
                let stays = |pod: &&RunPod| are_all_new && !self.simulation.is_outgoing(pod.pod_type, Phase::Apply);
                enough(&pods.iter().filter(stays).filter_map(|pod| pod.node).collect::<Vec<_>>())
            };
            let mut run = self.start(seed, notes);
            run.stops_at = &stops_at;
            self.play(&mut run, Phase::Apply)
        })
    }

    /// An apply that only deletes pods, in as many runs as these steps allow, and in none if they allow too few.
    pub fn scale_downs(&self, steps: u64) -> Vec<Ending> {
        let pods = self.simulation.revisions.pods.len();
        let deleted = pods.saturating_sub(self.plan.replicas as usize);
        let each = pods * (16 + 4 * deleted) + 2 * cost::node_set(self.simulation.question.nodes.all().len());
        let runs = runs_within(steps, each.max(1) as u64);
        let paid_for = (0..runs).take_while(|_| self.simulation.question.work.spend(each).is_ok());
        paid_for.filter_map(|seed| self.play(&mut self.start(seed, Notes::None), Phase::Apply)).collect()
    }

    /// The runs that finish, of the apply and of a scale-down from there to each of these counts.
    pub fn descents(&self, counts: &[u32]) -> Option<Vec<Descent>> {
        let controller = controller_of(self.simulation.question.workload);
        let player_for = |&replicas: &u32| controller.player(self.simulation, Plan { replicas, ..self.plan });
        let players: Vec<_> = counts.iter().map(player_for).collect::<Option<_>>()?;
        let play = |seed| {
            let mut run = self.start(seed, Notes::None);
            let top = self.play(&mut run, Phase::Apply)?.nodes;
            let back = players.iter().map(|player| {
                let mut run = run.clone();
                player.rescale(&mut run).then(|| hosts(&run))
            });
            Some(Descent { top, back: back.collect::<Option<_>>()? })
        };
        Some(self.seeds(self.runs()).filter_map(play).collect::<Vec<_>>()).filter(|runs| !runs.is_empty())
    }

    /// Whether some pods are not free to move.
    pub fn is_held_by_volumes(&self) -> bool {
        self.player.pins_pods()
    }

    /// Where the pods end if one is evicted from each of these nodes, each after the one before it is replaced.
    pub fn after_evictions(&self, from: &[NodeId]) -> impl Iterator<Item = Option<Ending>> {
        self.seeds(self.runs().min(2 * EXPLAINED_RUNS)).map(move |seed| {
            let mut run = self.start(seed, Notes::None);
            let mut ending = None;
            for &node in from {
                run.delete(run.pods.iter().position(|pod| pod.node == Some(node))?);
                ending = Some(self.play(&mut run, Phase::Apply)?);
            }
            ending
        })
    }

    /// A placement that the filters allow, in which each pod in turn takes the emptiest domain.
    pub fn evenest(&self, topology: &Topology) -> Option<Vec<NodeId>> {
        let pod_type = self.simulation.incoming(Phase::Apply);
        let mut counts = vec![0_u32; topology.id_bound()];
        let mut pods: Vec<Resident> = Vec::new();
        for _ in 0..self.plan.replicas {
            let feasible = self.simulation.model.feasible_nodes(pod_type, &pods, &pods, None);
            let in_domains = ids(&feasible).filter_map(|node| Some((node, topology.domain_of(node)? as usize)));
            let (node, domain) = in_domains.min_by_key(|&(_, domain)| counts[domain])?;
            counts[domain] += 1;
            pods.insert(pods.partition_point(|pod| pod.node < node), Resident { node, pod_type });
        }
        Some(pods.iter().map(|pod| pod.node).collect())
    }
}
