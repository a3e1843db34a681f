//! Other workloads' Pending pods. The scheduler tries them first unless they rank lower, so they may take the place that
//! a rollout counts on, or that it frees.

use crate::cluster::fields::pod_spec::has_default_filters;
use crate::cluster::{Group, HOST_KEY, Node, NodeId, NodeSet, Nodes, PodState, Quote, Resource, Staying, Text, ids};
use crate::rollout::{Note, Simulation};
use crate::scheduler::work::cost;
use crate::scheduler::{LONE, LonePod};

const MOST_SORTS: usize = 16;
/// Stands for the scheduler's message on a pod that an earlier document of the input would leave Pending.
pub const IMAGINED: &str = "<imagined>";

/// What is known of a Pending pod.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    NotYetTried,
    Refused,
    Imagined,
}

struct Rival<'a> {
    group: &'a Group,
    name: Text,
    count: u32,
    standing: Standing,
    /// The topology keys by which it and the workload's pods keep each other away.
    keys: Vec<&'a Text>,
}

/// The nodes with the waiting pods where they would be in the workload's way.
pub struct Crowding {
    pub nodes: Nodes,
    /// Names one of those pods.
    pub rival: Note,
    /// They were made after the workload's own pods, and so can only take what the next rollout frees.
    pub comes_later: bool,
}

impl Crowding {
    /// `None` where they make no difference. `peak` is the most pods that the workload runs at once.
    pub fn of(simulation: &Simulation, peak: u32) -> Option<Self> {
        let context = &simulation.model.context;
        let rivals = rivals(simulation);
        let waiting: u64 = rivals.iter().map(|rival| u64::from(rival.count)).sum();
        let usable = (waiting > 0).then(|| simulation.model.survey(simulation.revisions.new).open)?;
        let each_spoils_one_node = simulation.question.workload.api().has_replicas
            && simulation.model.constraints(simulation.revisions.new).are_local()
            && rivals.iter().all(|rival| rival.keys.is_empty());
        let needed = waiting + u64::from(peak) + simulation.model.own.residents.len() as u64;
        if each_spoils_one_node && usable.count_ones(..) as u64 >= needed {
            return None;
        }
        let own: Vec<_> = context.own_groups().collect();
        let mut crowding: Option<Self> = None;
        for rival in rivals {
            let feasible = |gone| {
                LonePod::of(rival.group).model(context.cluster, context.nodes, gone, context.work).feasible_nodes(
                    LONE,
                    &[],
                    &[],
                    None,
                )
            };
            let fits_though_refused = rival.standing != Standing::NotYetTried && !feasible(&[]).is_clear();
            // It waits for something that we do not see.
            if fits_though_refused && rival.standing == Standing::Refused {
                continue;
            }
            let mut contested = feasible(&own);
            if rival.keys.is_empty() {
                contested.intersect_with(&usable);
            }
            if contested.is_clear() {
                continue;
            }
            if crowding.is_none() {
                context.work.spend(cost::NODE_COPIED * context.nodes.all().len()).ok()?;
                let name = if rival.standing == Standing::Imagined { &rival.group.owner.name } else { &rival.name };
                let note = Note::WaitingPod { namespace: rival.group.namespace.clone(), name: name.clone() };
                crowding = Some(Self { nodes: context.nodes.clone(), rival: note, comes_later: true });
            }
            if let Some(crowding) = &mut crowding {
                crowding.comes_later &= fits_though_refused;
                crowding.place(simulation, &rival, &contested, &usable);
            }
        }
        crowding
    }

    /// First where the workload's own pods are, and then where they could be.
    fn place(&mut self, simulation: &Simulation, rival: &Rival, contested: &NodeSet, usable: &NodeSet) {
        let mut hosts: Vec<_> = ids(contested).collect();
        hosts.sort_by_key(|&node| {
            (simulation.model.own.residents_on(node).next().is_none(), !usable.contains(node as usize))
        });
        for &node in hosts.iter().cycle().take((rival.count as usize).min(8 * hosts.len())) {
            if fits_once_freed(simulation, &self.nodes, rival.group, node) {
                self.nodes.charge(node, &rival.group.shape, 1);
                let mut closed = self.nodes.none();
                let topologies = rival.keys.iter().filter_map(|key| simulation.question.nodes.topology(key));
                topologies.for_each(|topology| topology.add_domains_around([node].into_iter(), &mut closed));
                ids(&closed).for_each(|node| self.close(node));
            }
        }
    }

    fn close(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get(id).filter(|node| node.allocatable.contains("pods")).cloned() {
            let allocatable = node.allocatable.entries().filter(|(name, _)| name != "pods").collect();
            self.nodes.put(&self.nodes.name(id).clone(), Node { allocatable, ..node });
        }
    }
}

fn rivals<'s>(simulation: &'s Simulation) -> Vec<Rival<'s>> {
    let context = &simulation.model.context;
    let cluster = context.cluster;
    let goes_first = |(group, _): &(&Group, u32)| {
        let spec = group.made_from.spec();
        let is_in_the_queue = spec.scheduling_gates.is_empty() && has_default_filters(&spec.scheduler_name);
        is_in_the_queue && group.shape.priority >= simulation.pod().shape.priority && !context.owns(group)
    };
    let rival = |(group, count): (&'s Group, u32)| {
        let name = cluster.pods.names_in(group, |pod| pod.state == PodState::Unbound).min()?;
        let standing = match cluster.unschedulable.get(&group.namespace, &name) {
            None => Standing::NotYetTried,
            Some(Quote(why)) if **why == *IMAGINED => Standing::Imagined,
            Some(_) => Standing::Refused,
        };
        let keys = separating_keys(simulation, group);
        let mut freed = simulation.model.own.residents.iter();
        let may_get_a_node = standing != Standing::Refused
            || !keys.is_empty()
            || freed.any(|pod| fits_once_freed(simulation, context.nodes, group, pod.node));
        may_get_a_node.then_some(Rival { group, name, count, standing, keys })
    };
    let affordable = cluster.pods.waiting().take_while(|_| context.work.spend(cost::POD_GROUP).is_ok());
    let mut rivals: Vec<_> = affordable.filter(goes_first).filter_map(rival).collect();
    rivals.sort_by_key(|rival| (&rival.group.namespace, rival.name.clone()));
    rivals.truncate(MOST_SORTS);
    rivals
}

fn separating_keys<'s>(simulation: &'s Simulation, other: &'s Group) -> Vec<&'s Text> {
    static HOST: Text = Text::new_static(HOST_KEY);
    let context = &simulation.model.context;
    let pod = &simulation.pod().shape;
    let theirs = other.shape.repels.iter().filter(|term| {
        term.selects(&pod.labels) && term.reaches(&other.namespace, context.namespace, &context.namespace_labels)
    });
    let ours = pod.repels.iter().filter(|term| {
        term.selects(&other.shape.labels)
            && term.reaches(context.namespace, &other.namespace, &context.cluster.namespace_labels(&other.namespace))
    });
    theirs.chain(ours).map(|term| &term.topology_key).chain(pod.clashing_port(&other.shape).map(|_| &HOST)).collect()
}

/// Whether the node has the room for it once the workload's pods have left.
fn fits_once_freed(simulation: &Simulation, nodes: &Nodes, rival: &Group, node: NodeId) -> bool {
    let own = &simulation.model.own;
    rival.shape.requests.iter().all(|(name, &need)| {
        let resource = Resource::named(name);
        let freed: i64 = own.residents_on(node).map(|pod| resource.taken_by(own.shape(pod))).sum();
        need <= 0 || nodes.free(node, &resource, Staying::All).saturating_add(freed) >= need
    })
}
