//! One run of one layout: nodes come and go, the input is applied, workloads roll, and nodes are lost.

use serde::Serialize;

use super::applies::{self, Apply, Order};
use super::demands::{Prospect, is_tied, owners_of, refusals_on};
use super::inspection::{Cause, Inspection, Shortfall};
use super::layout::Layout;
use super::losses::{lose_each_node, lose_each_zone};
use super::usage::Usage;
use crate::cluster::{Text, Workload};
use crate::commands::check::arrival::Arrival;
use crate::commands::subject::Subject;
use crate::findings::wording::rehearsals::size::{LeftOut, Moment};
use crate::findings::wording::running;
use crate::rollout::Verdict;
use crate::scheduler::WorkLimit;
use crate::simulate::world::{Awaits, Waiting};
use crate::simulate::{Hold, NamedPod, Picker, World, drain};

/// So many pods are restarted in one run.
const MOST_RESTARTED: u32 = 1000;

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    Run,
    Roll,
    SurviveNode,
    SurviveZone,
}

pub struct Trial<'t, 'i> {
    pub layout: &'t Layout<'t>,
    pub inspection: &'t mut Inspection<'i>,
    pub order: Order,
    /// Whether the workloads also roll one after another, which moves the room about.
    pub restarts: bool,
    /// The rank by size of the one zone that is lost. `None` for each in turn.
    pub only_zone: Option<usize>,
}

impl Trial<'_, '_> {
    pub fn play(&mut self, world: &mut World, goal: Goal) -> Result<Usage, Shortfall> {
        let demands = self.inspection.demands;
        let nodes = self.arrange(world)?;
        for apply in applies::in_order(&demands.applies, self.order, &world.cluster) {
            self.apply(world, &apply)?;
        }
        let usage = Usage::of(&world.cluster, nodes.iter());
        if goal >= Goal::Roll {
            self.inspection.workloads_roll(world, &Vec::from_iter(demands.duties.keys()), &Moment::Settled)?;
            if self.restarts {
                self.restart_workloads(world, &nodes)?;
            }
        }
        // A zone is the likelier to be too much, which spares the rest.
        if goal >= Goal::SurviveZone {
            lose_each_zone(self.inspection, world, self.layout, self.only_zone)?;
        }
        if goal >= Goal::SurviveNode {
            lose_each_node(self.inspection, world, nodes)?;
        }
        Ok(usage)
    }

    /// Returns the nodes that the pool then has.
    fn arrange(&mut self, world: &mut World) -> Result<Vec<Text>, Shortfall> {
        let Layout { pool, added, .. } = self.layout;
        let mut nodes: Vec<_> = self.layout.kept().map(|member| member.name.clone()).collect();
        added.iter().for_each(|(zone, &count)| nodes.extend(pool.add_nodes(world, zone, count, "new")));
        world.queue(self.inspection.demands.pending.clone());
        if pool.is_made_anew() { self.place_anew(world) } else { self.drain_down(world) }.map(|()| nodes)
    }

    /// One node at a time, as the commands do. Every pod must run again before the next.
    pub fn drain_down(&mut self, world: &mut World) -> Result<(), Shortfall> {
        let down = self.down();
        for node in &down {
            world.evictable_on(node).into_iter().for_each(|pod| world.evict(pod));
        }
        world.schedule();
        for member in &self.layout.removed {
            let holds =
                if member.is_dead { Vec::new() } else { drain::play(world, std::slice::from_ref(&member.name), None) };
            // A hard spread counts a cordoned node until it is deleted.
            world.delete_node(&member.name);
            world.schedule();
            self.inspection.pods_run(world, &Moment::Settled, &down)?;
            holds.iter().try_for_each(|hold| self.judge_a_hold(hold))?;
        }
        self.inspection.pods_run(world, &Moment::Settled, &down)
    }

    fn judge_a_hold(&mut self, hold: &Hold) -> Result<(), Shortfall> {
        if !hold.is_certain() {
            self.inspection.leave_out(LeftOut::NeedsItsOperator, Subject::behind(&hold.pod));
            return Ok(());
        }
        let finding = running::drain_blocked(&hold.budget, &hold.block, Verdict::Stalls);
        Err(Shortfall { finding: finding.into(), moment: Moment::Settled, cause: Cause::Other })
    }

    /// All at once, in no order and under no budget. Only the pods that are tied to some nodes come first.
    fn place_anew(&mut self, world: &mut World) -> Result<(), Shortfall> {
        let Layout { pool, removed, .. } = self.layout;
        let mut pods: Vec<_> = pool.members.iter().flat_map(|member| world.evictable_on(&member.name)).collect();
        pods.retain(|pod| pod.unmodelled(&world.cluster).is_none());
        pods.iter().for_each(|pod| world.cluster.set_pod(&pod.namespace, &pod.name, None));
        self.layout.kept().for_each(|member| pool.replace_machine(world, &member.name));
        let (tied, free): (Vec<_>, Vec<_>) = pool.with_spare_nodes(world, 1, None, |world, spare| {
            pods.into_iter().partition(|pod| is_tied(&refusals_on(world, pod, spare)))
        });
        removed.iter().for_each(|member| world.delete_node(&member.name));
        for pods in [tied, free] {
            let anew = |pod: NamedPod| Waiting {
                from: Some(pod.pod.node.clone()),
                pod: pod.made_anew(&world.cluster),
                awaits: Awaits::Node,
            };
            let waiting: Vec<_> = pods.into_iter().map(anew).collect();
            world.waiting.extend(waiting);
            world.schedule();
        }
        self.inspection.pods_run(world, &Moment::Settled, &[])
    }

    fn apply(&mut self, world: &mut World, apply: &Apply) -> Result<(), Shortfall> {
        let prospect = apply.prospect(world);
        let arrival = arrival_of(world, apply);
        if prospect == Prospect::Unknown {
            self.inspection.leave_out(LeftOut::UnjudgedPods, Subject::of(&apply.workload));
        } else if !apply.is_elsewhere && (prospect == Prospect::Stalls || arrival.leaves_pods_pending()) {
            self.inspection.judge_a_short_apply(world, apply, prospect)?;
        }
        arrival.settle(world);
        // It may have preempted others.
        self.inspection.pods_run(world, &Moment::Settled, &self.down())
    }

    fn down(&self) -> Vec<Text> {
        self.layout.kept().filter(|member| member.is_dead).map(|member| member.name.clone()).collect()
    }

    /// Those with a pod on these nodes, in any order. Each must be able to roll when its turn comes.
    fn restart_workloads(&mut self, world: &mut World, nodes: &[Text]) -> Result<(), Shortfall> {
        let pods: Vec<_> = nodes.iter().flat_map(|node| world.evictable_on(node)).collect();
        let mut keys = Vec::from_iter(owners_of(&world.cluster, &pods));
        keys.retain(|key| key.1.kind.api().has_scale() && self.inspection.demands.duties.contains_key(key));
        world.picker.random.shuffle(&mut keys);
        let (down, mut restarted) = (self.down(), 0);
        for key in &keys {
            let Some(workload) = world.cluster.workload(&key.0, &key.1).map(Workload::restarted) else { continue };
            restarted += workload.replicas;
            if restarted > MOST_RESTARTED {
                break;
            }
            self.inspection.workloads_roll(world, &[key], &Moment::Rolled)?;
            let arrival = arrival_of(world, &Apply { workload, is_elsewhere: false });
            if arrival.replaces_old_pods && !arrival.leaves_pods_pending() {
                arrival.settle(world);
                self.inspection.pods_run(world, &Moment::Rolled, &down)?;
            }
        }
        Ok(())
    }
}

fn arrival_of(world: &mut World, apply: &Apply) -> Arrival {
    let picker = Picker::new(world.picker.picking, world.picker.random.u64(..));
    apply.assess(world, WorkLimit::UNHURRIED, |assessor| Arrival::of(assessor, picker))
}
