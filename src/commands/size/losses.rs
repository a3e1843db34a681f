//! Whether a pool survives the loss of each node, and of each zone.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::demands::owners_of;
use super::inspection::{Inspection, Shortfall};
use super::layout::Layout;
use super::pool::load;
use crate::assessment::neighbours::spare_room::is_ample;
use crate::cluster::{Text, ZONE_KEY};
use crate::commands::subject::Subject;
use crate::findings::wording::rehearsals::size::{LeftOut, Moment};
use crate::simulate::{World, outage};

/// So many nodes are lost in turn, the most used first. The rollouts are judged after the first few.
const MOST_LOSSES: usize = 256;
const MOST_LOSSES_ROLLED: usize = 12;

pub fn lose_each_node(inspection: &mut Inspection, world: &mut World, mut names: Vec<Text>) -> Result<(), Shortfall> {
    let nodes = &world.cluster.nodes;
    names.retain(|name| nodes.named(name).is_some_and(|node| !node.dead));
    names.sort_by_cached_key(|name| Reverse(nodes.id_of(name).map(|node| load(nodes, node))));
    for (rank, name) in names.into_iter().take(MOST_LOSSES).enumerate() {
        lose(inspection, &mut world.nested(), &[name], None, rank < MOST_LOSSES_ROLLED)?;
    }
    Ok(())
}

/// With the nodes of other pools there, whose pods compete for the room. `only` is the rank by size of the one zone
/// that is lost.
pub fn lose_each_zone(
    inspection: &mut Inspection,
    world: &mut World,
    layout: &Layout,
    only: Option<usize>,
) -> Result<(), Shortfall> {
    let mut zones = Vec::from_iter(layout.by_zone(|_| true));
    zones.sort_by_key(|&(_, nodes)| Reverse(nodes));
    for &(zone, _) in only.map_or(&zones[..], |rank| &zones[rank..=rank]) {
        let nodes = &world.cluster.nodes;
        let members = nodes.topology(ZONE_KEY).and_then(|zones| zones.with_value(zone)).into_iter();
        let mut names: Vec<_> = members.flat_map(|it| it.members()).map(|&node| nodes.name(node).clone()).collect();
        names.sort();
        lose(inspection, &mut world.nested(), &names, Some(zone), true)?;
    }
    Ok(())
}

/// They turn unreachable, and are deleted later. That frees a StatefulSet's pods, and the volumes that were attached.
fn lose(
    inspection: &mut Inspection,
    world: &mut World,
    nodes: &[Text],
    zone: Option<&Text>,
    must_roll: bool,
) -> Result<(), Shortfall> {
    outage::play(world, nodes);
    inspection.pods_run(world, &Moment::Outage(zone.cloned()), &[])?;
    for pod in world.held.iter().filter(|pod| !pod.gets_a_successor()) {
        inspection.leave_out(LeftOut::CannotMove, Subject::behind(pod));
    }
    nodes.iter().for_each(|node| world.delete_node(node));
    world.schedule();
    let moment = Moment::Deleted(zone.cloned());
    inspection.pods_run(world, &moment, &[])?;
    if !must_roll {
        return Ok(());
    }
    // The others can roll in the room of their own pods, or surely have enough.
    let cluster = &*world.cluster;
    let short = cluster.room_needs.classes().filter(|class| !is_ample(cluster, &cluster.nodes, class, None));
    let suspects: BTreeSet<_> = short.flat_map(|class| class.workloads.iter().cloned()).collect();
    let stranded = owners_of(cluster, world.waiting.iter().map(|waiting| &waiting.pod));
    inspection.workloads_roll(world, &Vec::from_iter(suspects.difference(&stranded)), &moment)
}
