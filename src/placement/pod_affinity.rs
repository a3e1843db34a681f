//! Required pod affinity and anti-affinity, as far as other workloads' pods decide them.

use super::scene::Setting;
use crate::cluster::Cluster;
use crate::cluster::labels::Labels;
use crate::cluster::nodes::Staying;
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pod_spec::PodTerm;
use crate::cluster::pods::Group;
use crate::cluster::topology::{NodeId, NodeSet, Topology, ids};

/// Every group of pods that a term of a pod in `home` matches.
pub fn matches<'a>(cluster: &'a Cluster, home: &'a str, term: &'a PodTerm) -> impl Iterator<Item = &'a Group> {
    let selector = |is_far: bool| term.label_selector.iter().filter(move |_| term.names_namespaces() == is_far);
    let is_everywhere = term.reaches_everywhere();
    let is_reached =
        move |it: &&Group| is_everywhere || term.reaches(home, &it.namespace, &cluster.namespace_labels(&it.namespace));
    let far = selector(true).flat_map(|it| cluster.pods.matching_anywhere(it)).filter(is_reached);
    selector(false).flat_map(move |it| cluster.pods.matching(home, it)).chain(far)
}

/// Whether a term of one of the workload's pods matches another of them.
pub fn matches_own(setting: &Setting, term: &PodTerm, labels: &Labels) -> bool {
    term.selects(labels) && term.reaches(setting.namespace, setting.namespace, &setting.namespace_labels)
}

/// Adds the domain around each of these nodes. A node without the key has none.
pub fn add_domains(topology: &Topology, around: impl Iterator<Item = NodeId>, set: &mut NodeSet) {
    if topology.is_per_node() {
        // Unlike `extend`, `for_each` turns a chain of iterators into plain loops.
        let mut occupied = NodeSet::with_capacity(set.len());
        around.for_each(|node| occupied.grow_and_insert(node as usize));
        occupied.intersect_with(topology.carriers());
        return set.union_with(&occupied);
    }
    let mut seen = NodeSet::with_capacity(topology.id_bound());
    for domain in around.filter_map(|node| topology.domain_of(node)) {
        if !seen.put(domain as usize) {
            topology.domain(domain).add_to(set);
        }
    }
}

/// The nodes that one of the pod's anti-affinity terms bans.
pub fn avoided(setting: &Setting, pod: &PodShape, term: &PodTerm) -> NodeSet {
    let mut banned = setting.nodes.none();
    let Some(topology) = setting.nodes.topology(&term.topology_key) else { return banned };
    if let Some(hosts) = indexed_hosts(setting, pod, term, topology) {
        add_domains(topology, ids(hosts), &mut banned);
    } else if setting.can_afford_a_scan(term) {
        let groups = setting.others(matches(setting.cluster, setting.namespace, term));
        // Two short loops let the processor fetch many groups from memory at once.
        let groups: Vec<_> = groups.inspect(|group| setting.note_reach(pod, group, !topology.is_per_node())).collect();
        add_domains(topology, groups.into_iter().flat_map(Group::seats), &mut banned);
    }
    banned
}

/// The nodes of a term's matches, where no match needs telling apart by its namespace, owner or priority.
fn indexed_hosts<'a>(
    setting: &Setting<'a>,
    pod: &PodShape,
    term: &PodTerm,
    topology: &Topology,
) -> Option<&'a NodeSet> {
    let pods = &setting.cluster.pods;
    let may_preempt_afar = || !topology.is_per_node() && pods.lowest_priority().is_some_and(|it| it < pod.priority);
    let all_alike = term.reaches_everywhere()
        && setting.lens.staying == Staying::All
        && !may_preempt_afar()
        && !setting.own_groups().any(|group| term.selects(&group.shape.labels));
    pods.hosts_of(term.label_selector.as_ref().filter(|_| all_alike)?)
}

/// The nodes from which other pods' anti-affinity bans the pod.
pub fn repelled(setting: &Setting, pod: &PodShape) -> NodeSet {
    let mut banned = setting.nodes.none();
    for group in setting.others(setting.cluster.pods.possible_repellers(setting.namespace, &pod.labels)) {
        for term in &group.shape.repels {
            if term.selects(&pod.labels)
                && term.reaches(&group.namespace, setting.namespace, &setting.namespace_labels)
                && let Some(topology) = setting.nodes.topology(&term.topology_key)
            {
                setting.note_reach(pod, group, !topology.is_per_node());
                add_domains(topology, group.seats(), &mut banned);
            }
        }
    }
    banned
}

/// For each affinity term's topology, the nodes whose domain holds another workload's pod that matches every term.
pub fn anchors(setting: &Setting, pod: &PodShape, terms: &[PodTerm], topologies: &[&Topology]) -> Vec<NodeSet> {
    let Setting { cluster, namespace, .. } = *setting;
    let mut anchored = vec![setting.nodes.none(); terms.len()];
    let Some((first, rest)) = terms.split_first() else { return anchored };
    let matches_rest = |group: &&Group| {
        let reached =
            |term: &PodTerm| term.reaches(namespace, &group.namespace, &cluster.namespace_labels(&group.namespace));
        rest.iter().all(|term| term.selects(&group.shape.labels) && reached(term))
    };
    let groups = setting.charged(matches(cluster, namespace, first)).filter(|group| !setting.owns(group));
    let groups: Vec<_> = groups.filter(matches_rest).inspect(|group| setting.note_reach(pod, group, true)).collect();
    for (topology, anchored) in topologies.iter().zip(&mut anchored) {
        add_domains(topology, setting.charged(groups.iter().copied()).flat_map(Group::seats), anchored);
    }
    anchored
}
