//! The exact answer to "which nodes take one more pod?", for a search.
//!
//! Nodes that no constraint can tell apart form a class, and a state names only the nodes that hold a pod. So a step
//! costs the same on 5,000 identical nodes as on five.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::node_signature::NodeSignature;
use super::placed::{ClassNode, Placed, Stage};
use crate::cluster::{DomainId, NodeId, NodeSet, Topology, ids};
use crate::scheduler::constraints::{PodTypeId, PodTypeSet, Scope};
use crate::scheduler::{Affinity, Conflict, Constraint, OutOfSteps, PlacementModel, Skew, SpreadDomains};

pub struct NodeClasses<'s, 'a> {
    model: &'s PlacementModel<'a>,
    classes: Vec<Vec<NodeId>>,
    of_residents: HashMap<NodeId, ClassNode>,
    /// The eligible domains of each wide skew.
    domain_ids: Vec<(&'s SpreadDomains<'a>, Vec<DomainId>)>,
}

/// Nodes, each with the pods on it.
type Candidates<'p> = SmallVec<[(ClassNode, &'p [Placed]); 16]>;

impl<'s, 'a> NodeClasses<'s, 'a> {
    /// `placeable` are the types that will be placed, and no state holds more than `most_pods`. Nodes inside and
    /// outside each of `marks` are kept apart.
    pub fn new(
        model: &'s PlacementModel<'a>,
        placeable: PodTypeSet,
        most_pods: u64,
        marks: &[NodeSet],
    ) -> Result<Self, OutOfSteps> {
        let mut relevant = model.context.nodes.none();
        relevant.extend(model.own.residents.iter().map(|pod| pod.node as usize));
        let mut domain_ids = Vec::new();
        for constraints in placeable.iter().map(|pod| model.constraints(pod)) {
            relevant.union_with(&constraints.exclusions.open);
            for domains in constraints.skews().map(|skew| &*skew.domains) {
                relevant.union_with(&domains.eligible);
                if !domains.topology.is_per_node() {
                    domain_ids.push((domains, domains.ids().collect()));
                }
            }
        }
        let signature = NodeSignature::new(model, placeable, most_pods, marks, &relevant);
        let node_count = relevant.count_ones(..);
        let can_be_numbered = node_count <= usize::from(u16::MAX);
        model.context.work.spend(if can_be_numbered { node_count * signature.cost() } else { usize::MAX })?;

        let classes = sort_into_classes(&relevant, &signature);
        let numbered = (0..).zip(&classes).flat_map(|(class, members)| {
            (0..).zip(members).map(move |(index, &node)| (node, ClassNode { class, index }))
        });
        let of_residents = numbered.filter(|&(node, _)| model.own.residents_on(node).next().is_some()).collect();
        Ok(Self { model, classes, of_residents, domain_ids })
    }

    /// The node must hold a resident.
    pub fn classify(&self, node: NodeId) -> ClassNode {
        self.of_residents[&node]
    }

    pub fn node(&self, node: ClassNode) -> NodeId {
        self.classes[node.class as usize][node.index as usize]
    }

    /// The nodes that take a pod of this type beside `pods`, which are sorted. One vacant node stands for its class.
    pub fn feasible(&self, pod: PodTypeId, pods: &[Placed]) -> Result<SmallVec<[ClassNode; 16]>, OutOfSteps> {
        let constraints = self.model.constraints(pod);
        // All capacities together cost one step, and so do the exclusions.
        let looks = 2 + constraints.iter().len() - constraints.capacities().count();
        self.model.context.work.spend((pods.len() + self.classes.len()) * looks)?;

        let all = self.candidates(pods);
        let mut feasible: Candidates =
            all.iter().copied().filter(|&(node, _)| self.is_in(&constraints.exclusions.open, node)).collect();
        for constraint in constraints.iter() {
            match constraint {
                Constraint::Conflict(conflict) => self.retain_by_conflict(conflict, pods, &mut feasible),
                Constraint::Capacity(capacity) => feasible.retain(|&mut (node, here)| {
                    capacity.fits(&self.model.own, self.node(node), here.iter().map(|pod| pod.pod_type))
                }),
                Constraint::Affinity(affinity) => self.retain_by_affinity(affinity, pods, &mut feasible),
                Constraint::Skew(skew) => self.retain_by_skew(skew, pods, &all, &mut feasible),
            }
        }
        Ok(feasible.into_iter().map(|(node, _)| node).collect())
    }

    fn retain_by_conflict(&self, conflict: &Conflict, pods: &[Placed], feasible: &mut Candidates) {
        let is_rival = |pod: &Placed| conflict.rivals.has(pod.pod_type);
        match conflict.scope {
            Scope::Node => feasible.retain(|(_, here)| !here.iter().any(is_rival)),
            Scope::Cluster if pods.iter().any(is_rival) => feasible.clear(),
            Scope::Cluster => {}
            Scope::Domain(topology) => {
                let rivals = PodsByDomain::take(self, topology, pods, is_rival);
                feasible.retain(|&mut (node, here)| rivals.around(self.node(node), here) == 0);
            }
        }
    }

    fn retain_by_affinity(&self, affinity: &Affinity, pods: &[Placed], feasible: &mut Candidates) {
        let is_companion = |pod: &Placed| affinity.companions.types.has(pod.pod_type);
        let anchors_a_domain = |pod: &Placed| is_companion(pod) && affinity.counts_on(self.node(pod.node) as usize);
        if affinity.lets_a_first_pod_go_anywhere() && !pods.iter().any(anchors_a_domain) {
            return;
        }
        for anchors in affinity.terms.iter() {
            let companions = PodsByDomain::take(self, anchors.topology, pods, is_companion);
            feasible.retain(|&mut (node, here)| {
                self.is_in(&anchors.nodes, node) || companions.around(self.node(node), here) > 0
            });
        }
    }

    /// The smallest count is taken over every eligible node, so it needs `all` of them.
    fn retain_by_skew(&self, skew: &Skew, pods: &[Placed], all: &Candidates, feasible: &mut Candidates) {
        let domains = &*skew.domains;
        let own = PodsByDomain::take(self, domains.topology, pods, |pod: &Placed| {
            skew.counted.types.has(pod.pod_type)
                && pod.stage != Stage::Terminating
                && self.is_in(&domains.eligible, pod.node)
        });
        let count = |node, here: &[Placed]| domains.others_around(self.node(node)) + own.around(self.node(node), here);
        let least = match self.domain_ids.iter().find(|(known, _)| std::ptr::addr_eq(*known, domains)) {
            _ if domains.are_too_few => None,
            Some((_, ids)) => ids.iter().map(|&domain| domains.others.get(domain) + own.in_domain(domain)).min(),
            None => all
                .iter()
                .filter(|(node, _)| self.is_in(&domains.eligible, *node))
                .map(|&(node, here)| count(node, here))
                .min(),
        };
        let most = skew.most_beside(least.unwrap_or(0));
        feasible.retain(|&mut (node, here)| count(node, here) <= most);
    }

    /// Every occupied node, and the first vacant node of each class.
    fn candidates<'p>(&self, pods: &'p [Placed]) -> Candidates<'p> {
        let mut candidates = Candidates::new();
        let mut by_node = pods.chunk_by(|a, b| a.node == b.node).peekable();
        for (class, members) in (0..).zip(&self.classes) {
            let mut first_vacant = 0;
            while let Some(here) = by_node.next_if(|here| here[0].node.class == class) {
                first_vacant += u16::from(here[0].node.index == first_vacant);
                candidates.push((here[0].node, here));
            }
            if usize::from(first_vacant) < members.len() {
                candidates.push((ClassNode { class, index: first_vacant }, &[]));
            }
        }
        candidates
    }

    fn is_in(&self, set: &NodeSet, node: ClassNode) -> bool {
        set.contains(self.node(node) as usize)
    }
}

/// In the order of their signatures, so that answers repeat.
fn sort_into_classes(nodes: &NodeSet, signature: &NodeSignature) -> Vec<Vec<NodeId>> {
    let mut by_signature: HashMap<Vec<i64>, Vec<NodeId>> = HashMap::default();
    let mut described = Vec::new();
    for node in ids(nodes) {
        signature.describe(node, &mut described);
        match by_signature.get_mut(&described) {
            Some(class) => class.push(node),
            None => _ = by_signature.insert(described.clone(), vec![node]),
        }
    }
    let mut classes: Vec<_> = by_signature.into_iter().collect();
    classes.sort_unstable();
    classes.into_iter().map(|(_, members)| members).collect()
}

/// The pods that count, by domain. Where each domain is one node they are counted on the spot instead.
struct PodsByDomain<'t, Counts> {
    topology: &'t Topology,
    counts: Counts,
    by_domain: SmallVec<[(DomainId, u64); 8]>,
}

impl<'t, Counts: Fn(&Placed) -> bool> PodsByDomain<'t, Counts> {
    fn take(classes: &NodeClasses, topology: &'t Topology, pods: &[Placed], counts: Counts) -> Self {
        let mut by_domain = SmallVec::<[(DomainId, u64); 8]>::new();
        if topology.is_per_node() {
            return Self { topology, counts, by_domain };
        }
        let counted = pods.iter().filter(|pod| counts(pod));
        for domain in counted.filter_map(|pod| topology.domain_of(classes.node(pod.node))) {
            match by_domain.binary_search_by_key(&domain, |&(held, _)| held) {
                Ok(index) => by_domain[index].1 += 1,
                Err(index) => by_domain.insert(index, (domain, 1)),
            }
        }
        Self { topology, counts, by_domain }
    }

    fn in_domain(&self, domain: DomainId) -> u64 {
        self.by_domain.binary_search_by_key(&domain, |&(held, _)| held).map_or(0, |index| self.by_domain[index].1)
    }

    /// How many share the domain of a node that holds the pods `here`.
    fn around(&self, node: NodeId, here: &[Placed]) -> u64 {
        match self.topology.domain_of(node) {
            None => 0,
            Some(_) if self.topology.is_per_node() => here.iter().filter(|pod| (self.counts)(pod)).count() as u64,
            Some(domain) => self.in_domain(domain),
        }
    }
}
