//! Whether the pods of a world run and its workloads roll, and if not, whether more nodes would help.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::applies::Apply;
use super::demands::{Demands, Key, LeftOuts, Prospect, is_tied, refusals_on};
use super::pool::Pool;
use crate::assessment::Assessor;
use crate::cluster::{Text, Workload};
use crate::commands::audit::assess_stored;
use crate::commands::rehearse::stage::unplaced;
use crate::commands::subject::Subject;
use crate::findings::wording::rehearsals::size::{self as wording, LeftOut, Moment};
use crate::findings::{Finding, Judgement};
use crate::scheduler::{Refusal, WorkLimit};
use crate::simulate::World;
use crate::simulate::named_pod::NotCreated;
use crate::simulate::world::{Awaits, Waiting};

/// So many workloads are judged side by side, before the first that needs more nodes ends a trial.
const AT_A_TIME: usize = 256;
/// No workload is tried with more new nodes in a zone. It is as many as a cluster may have.
const MOST_SPARE_NODES: usize = 5000;

/// Why a layout does not do.
pub struct Shortfall {
    pub finding: Box<Finding>,
    pub moment: Moment,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// A new node would help.
    TooFewNodes,
    Other,
    /// Something else may stall it, or it cannot be judged.
    InDoubt,
}

impl Cause {
    /// Where new nodes leave a workload with this prospect.
    fn despite_nodes(prospect: Prospect) -> Self {
        if prospect == Prospect::Stalls { Self::Other } else { Self::InDoubt }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Pending,
    Stall,
    PendingAfterALoss,
}

/// What goes wrong for someone although new nodes stand empty.
pub type Plight = (Subject, Trouble);

/// What a layout that does is not held to.
#[derive(Default)]
pub struct Exceptions {
    pub hopeless: BTreeMap<Plight, Shortfall>,
    pub left_out: LeftOuts,
}

pub struct Inspection<'i> {
    pub pool: &'i Pool,
    pub demands: &'i Demands,
    /// What is hopeless on any layout. Anything else that is, this one has brought about. `None` accepts it all.
    pub excused: Option<&'i BTreeSet<Plight>>,
    pub exceptions: Exceptions,
}

impl Inspection<'_> {
    pub fn leave_out(&mut self, why: LeftOut, subject: Subject) {
        self.exceptions.left_out.add(why, subject);
    }

    fn hopeless(
        &mut self,
        what: Plight,
        moment: &Moment,
        cause: Cause,
        word: impl FnOnce() -> Finding,
    ) -> Result<(), Shortfall> {
        let shortfall = || Shortfall { finding: word().into(), moment: moment.clone(), cause };
        match self.excused {
            Some(excused) if excused.contains(&what) => {}
            Some(_) => return Err(shortfall()),
            None => _ = self.exceptions.hopeless.entry(what).or_insert_with(shortfall),
        }
        Ok(())
    }

    /// `down` are dead nodes that stay, and so keep the pods that are tied to them.
    pub fn pods_run(&mut self, world: &mut World, moment: &Moment, down: &[Text]) -> Result<(), Shortfall> {
        for ((namespace, name), (owner, _)) in std::mem::take(&mut world.unjudged) {
            self.leave_out(LeftOut::UnjudgedPods, Subject::owning(&namespace, &name, &owner));
        }
        // Such pods keep room free for just this.
        world.waiting.retain(|it| !moment.is_a_loss() || !it.pod.pod.shape.is_a_placeholder());
        if world.waiting.is_empty() {
            return Ok(());
        }
        let waiting = std::mem::take(&mut world.waiting);
        let refused = self.pool.with_spare_nodes(world, 1, moment.lost_zone(), |world, spare| {
            let refusals = waiting.iter().map(|it| match it.awaits {
                Awaits::Node => Some(refusals_on(world, &it.pod, spare)).filter(|why| !why.is_empty()).ok_or(it),
                Awaits::Creation | Awaits::Volume { .. } => Ok(Vec::new()),
            });
            refusals.collect::<Result<Vec<_>, &Waiting>>()
        });
        let refused = refused.map_err(|it| {
            let finding = wording::stranded(&Subject::behind(&it.pod), &unplaced(world, it));
            Shortfall { finding: finding.into(), moment: moment.clone(), cause: Cause::TooFewNodes }
        })?;
        for (it, refusals) in waiting.iter().zip(refused) {
            self.judge_a_refused_pod(world, it, &refusals, moment, down)?;
        }
        world.waiting = waiting;
        Ok(())
    }

    /// `refusals` are those of new nodes.
    fn judge_a_refused_pod(
        &mut self,
        world: &World,
        waiting: &Waiting,
        refusals: &[Refusal],
        moment: &Moment,
        down: &[Text],
    ) -> Result<(), Shortfall> {
        let subject = Subject::behind(&waiting.pod);
        let is_uncreated = waiting.awaits == Awaits::Creation;
        // Such an ordinal stays down with the earlier one.
        let is_out_of_turn =
            is_uncreated && matches!(world.ask(|it| waiting.pod.why_not_created(it)), Some(NotCreated::OutOfTurn));
        let cannot_move = is_tied(refusals) || is_out_of_turn;
        let is_down = waiting.from.as_ref().is_some_and(|node| down.contains(node));
        match moment {
            _ if cannot_move && (moment.is_a_loss() || is_down) => self.leave_out(LeftOut::CannotMove, subject),
            _ if is_down && is_uncreated => self.leave_out(LeftOut::WaitsForSomethingElse, subject),
            Moment::Outage(_) => self.leave_out(LeftOut::WaitsForDeletion, subject),
            _ => {
                let trouble = if moment.is_a_loss() { Trouble::PendingAfterALoss } else { Trouble::Pending };
                let word = || wording::refused_by_new_nodes(&subject, &unplaced(world, waiting), refusals);
                self.hopeless((subject.clone(), trouble), moment, Cause::Other, word)?;
            }
        }
        Ok(())
    }

    /// For an apply that has left pods without a node, or would never end.
    pub fn judge_a_short_apply(&mut self, world: &mut World, apply: &Apply, now: Prospect) -> Result<(), Shortfall> {
        let spare = apply.assess(world, WorkLimit::FULL, most_nodes_needed);
        let what = (Subject::of(&apply.workload), Trouble::Pending);
        let (pool, moment) = (self.pool, Moment::Settled);
        let wants_nodes = pool.with_spare_nodes(world, spare, None, |world, _| {
            let helped = apply.prospect(world);
            if helped > now || helped == Prospect::Completes {
                return Ok(true);
            }
            let word = || apply.assess(world, WorkLimit::FULL, finding_of);
            self.hopeless(what, &moment, Cause::despite_nodes(helped), word).map(|()| false)
        })?;
        if !wants_nodes {
            return Ok(());
        }
        Err(Shortfall {
            finding: apply.assess(world, WorkLimit::FULL, finding_of).into(),
            moment,
            cause: Cause::TooFewNodes,
        })
    }

    /// Those without a duty are passed over.
    pub fn workloads_roll(&mut self, world: &mut World, keys: &[&Key], moment: &Moment) -> Result<(), Shortfall> {
        let (pool, duties, settings) = (self.pool, &self.demands.duties, world.autoscaling.settings);
        // An audit of the new layout must find nothing new. Of what comes later, only the likely course is asked.
        let enough = if matches!(moment, Moment::Settled) { Prospect::Completes } else { Prospect::Likely };
        for keys in keys.chunks(AT_A_TIME) {
            let cluster = &*world.cluster;
            let short = keys.par_iter().filter_map(|&key| {
                let (duty, workload) = (duties.get(key)?, cluster.workload(&key.0, &key.1)?);
                let (now, spare) =
                    assess_stored(cluster, settings, workload, |it| (Prospect::of(it), most_nodes_needed(it)));
                (now < duty.prospect.min(enough)).then(|| (workload.clone(), duty, now, spare))
            });
            let short: Vec<_> = short.collect();
            let Some(spare) = short.iter().map(|&(.., spare)| spare).max() else { continue };
            let wanting = pool.with_spare_nodes(world, spare, moment.lost_zone(), |world, _| {
                for (workload, duty, now, _) in &short {
                    match assess_stored(&world.cluster, settings, workload, Prospect::of) {
                        helped if helped > *now => return Ok(Some(workload)),
                        _ if duty.is_anothers => self.leave_out(LeftOut::RollsOnOtherNodes, Subject::of(workload)),
                        _ => self.judge_a_hopeless_rollout(world, workload, *now, moment)?,
                    }
                }
                Ok(None)
            })?;
            if let Some(workload) = wanting {
                let finding = assess_stored(&world.cluster, settings, workload, finding_of);
                return Err(Shortfall { finding: finding.into(), moment: moment.clone(), cause: Cause::TooFewNodes });
            }
        }
        Ok(())
    }

    fn judge_a_hopeless_rollout(
        &mut self,
        world: &World,
        workload: &Workload,
        prospect: Prospect,
        moment: &Moment,
    ) -> Result<(), Shortfall> {
        let subject = Subject::of(workload);
        match moment {
            Moment::Outage(_) | Moment::Deleted(_) => self.leave_out(LeftOut::StallsAfterTheLoss, subject),
            Moment::Rolled => self.leave_out(LeftOut::StallsAfterOthers, subject),
            Moment::Settled => {
                let word = || assess_stored(&world.cluster, world.autoscaling.settings, workload, finding_of);
                self.hopeless((subject, Trouble::Stall), moment, Cause::despite_nodes(prospect), word)?;
            }
        }
        Ok(())
    }
}

/// In one zone, if each of its new pods wanted a node there.
fn most_nodes_needed(assessor: &Assessor) -> usize {
    let plan = assessor.plan();
    let pods = assessor.controller().peak(assessor.workload(), plan).max(plan.replicas.saturating_add(1));
    (pods as usize).min(MOST_SPARE_NODES)
}

fn finding_of(assessor: &Assessor) -> Finding {
    Judgement::of(assessor).finding.unwrap_or_else(|| wording::left_pending(assessor.workload()))
}
