//! What drains, outages and upgrades share: the cluster on which their runs are played.

use std::collections::BTreeSet;

use crate::cluster::{Cluster, Kind, Text};
use crate::findings::Finding;
use crate::findings::wording::rehearsals::drain;
use crate::findings::wording::rehearsals::upgrade::Unplaced;
use crate::findings::wording::{autoscalers, notes};
use crate::rollout::Verdict;
use crate::settings::Settings;
use crate::simulate::drain::Method;
use crate::simulate::obstacles::{Met, Obstacles};
use crate::simulate::world::{Awaits, Waiting};
use crate::simulate::{Picker, Picking, World};

pub struct Stage<'s> {
    pub cluster: &'s mut Cluster,
    pub settings: &'s Settings,
    /// No autoscaler adds a node in these.
    pub lost_zones: Vec<Text>,
    pub obstacles: Obstacles,
}

/// What the drains of some nodes meet, whichever way they go.
pub struct InTheWay {
    /// Worst first.
    pub met: Vec<Met>,
    pub findings: Vec<Finding>,
    pub kubectl_flags: BTreeSet<&'static str>,
}

impl InTheWay {
    /// The verdict if all else goes well.
    pub fn verdict(&self) -> Verdict {
        self.met.first().map_or(Verdict::Completes, |worst| worst.obstacle.verdict())
    }
}

impl<'s> Stage<'s> {
    pub fn new(cluster: &'s mut Cluster, settings: &'s Settings) -> Self {
        Self { obstacles: Obstacles::of(cluster), cluster, settings, lost_zones: Vec::new() }
    }

    /// The first run takes the nodes by name and the largest pods first. The others draw their orders at random.
    pub fn world(&mut self, picking: Picking, run: u64) -> World<'_, '_> {
        let mut world = World::new(self.cluster, self.settings, Picker::new(picking, run));
        world.has_a_racing_queue = run > 0;
        world.autoscaling.lost_zones = &self.lost_zones;
        world
    }

    pub fn pods_on(&self, nodes: &[Text]) -> usize {
        let Cluster { nodes: all, .. } = &*self.cluster;
        nodes.iter().filter_map(|name| all.id_of(name)).map(|node| self.cluster.pods_on(all, node).len()).sum()
    }

    /// In a drain, or in this upgrade. Karpenter has a say only where nodes are replaced.
    pub fn in_the_way_on(&self, nodes: &[Text], upgrade: Option<&Method>) -> InTheWay {
        let mut met = self.obstacles.on(nodes);
        met.retain(|met| !met.obstacle.is_karpenters() || upgrade.is_some_and(|method| !method.gives_back));
        let kubectl_flags = met.iter().filter_map(|met| met.obstacle.kubectl_flag()).collect();
        InTheWay { findings: drain::obstacles(&met), kubectl_flags, met }
    }

    /// Why nothing can be said: a kind that every drain depends on could not be read in full.
    pub fn not_judged(&self) -> Option<Finding> {
        let gaps = &self.cluster.gaps;
        let is_unread = |&kind: &Kind| gaps.is_forbidden(kind) || gaps.keys(kind).next().is_some();
        [Kind::DisruptionBudget, Kind::Pod].into_iter().find(is_unread).map(notes::drain_not_judged)
    }
}

/// How many runs to play, where each places so many pods on so many nodes.
pub fn runs(pods: usize, nodes: usize) -> u64 {
    const LOOKS: usize = 2_000_000;
    // A few pods on a few nodes can pack badly in one order of hundreds, and are quick to play.
    let most = if pods <= 32 && nodes <= 32 { 400 } else { 48 };
    (LOOKS / (pods.max(1) * nodes.max(50))).clamp(1, most) as u64
}

pub fn unplaced<'w>(world: &World, Waiting { pod, from, awaits }: &'w Waiting) -> Unplaced<'w> {
    world.ask(|among| {
        let not_created = if *awaits == Awaits::Creation { pod.why_not_created(among) } else { None };
        Unplaced { pod, from: from.as_ref(), awaits, not_created, refusals: pod.refusals(among) }
    })
}

/// One finding for each obstacle to the new nodes that this run has relied on.
pub fn uncertain_nodes(world: &World) -> Vec<Finding> {
    let settings = world.autoscaling.settings;
    world.at_risk().iter().map(|(pods, obstacle)| autoscalers::pods_at_risk(settings, pods, obstacle)).collect()
}
