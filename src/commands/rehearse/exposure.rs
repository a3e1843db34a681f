//! Which workloads a drain could leave unable to roll, of those that are not yet sure to stall. Most have so many nodes
//! to spare that they need no second look.

use foldhash::HashMap;

use crate::assessment::Assessor;
use crate::cluster::{Cluster, NodeSet, PodTerm, Text, Workload, WorkloadId};
use crate::commands::audit::assess_stored;
use crate::rollout::Phase;
use crate::settings::Settings;
use crate::simulate::NamedPod;

struct Exposure {
    workload: Workload,
    /// How many nodes may be lost or spoilt, wherever they are, before it could stall.
    spare_nodes: usize,
    /// The nodes on which a change could matter. `None` for any.
    nodes: Option<NodeSet>,
}

pub struct Exposures {
    /// Fewest spare nodes first.
    all: Vec<Exposure>,
    by_namespace: HashMap<Text, Vec<usize>>,
    /// Those with a rule about the pods of other namespaces.
    far_sighted: Vec<usize>,
}

/// Its required terms that look beyond a node, or that draw it to one.
fn wide_terms<'w>(cluster: &Cluster, workload: &'w Workload) -> impl Iterator<Item = &'w PodTerm> {
    let spec = &workload.template.spec;
    spec.required_anti_affinity().iter().filter(|term| is_wide(cluster, term)).chain(spec.required_affinity())
}

fn is_wide(cluster: &Cluster, term: &PodTerm) -> bool {
    cluster.nodes.topology(&term.topology_key).is_some_and(|topology| !topology.is_per_node())
}

impl Exposure {
    fn of(assessor: &Assessor) -> Self {
        let workload = assessor.today.question.workload.clone();
        let plan = assessor.plan();
        let Some(simulation) = assessor.today.simulation() else {
            return Self { workload, spare_nodes: 0, nodes: None };
        };
        if !workload.api().has_replicas || plan.replicas == 0 {
            // Without surge, a daemon's new pod takes the room of its old one.
            let surges = plan.replicas > 0 && !plan.strategy.max_surge.is_zero();
            return Self { workload, spare_nodes: if surges { 0 } else { usize::MAX }, nodes: None };
        }
        let constraints = simulation.constraints(Phase::NextRollout);
        let usable = simulation.model.survey(simulation.incoming(Phase::NextRollout)).open;
        let spreads = constraints.skews().map(|skew| skew.domains.topology);
        let wide = constraints
            .conflicts()
            .filter_map(|conflict| conflict.topology())
            .chain(spreads)
            .filter(|it| !it.is_per_node());
        let topologies =
            wide.chain(constraints.affinities().flat_map(|affinity| affinity.terms.iter().map(|term| term.topology)));
        let domains = topologies.flat_map(|topology| topology.domains());
        let in_domains =
            domains.map(|(_, domain)| domain.members().iter().filter(|&&node| usable.contains(node as usize)).count());
        let pins = assessor.controller().pinned_ordinals(simulation, plan);
        let in_pins = pins.iter().map(|(_, nodes)| nodes.intersection_count(&usable));
        let fewest = in_domains.filter(|&count| count > 0).chain(in_pins).fold(usable.count_ones(..), usize::min);
        let needed = assessor.controller().peak(&workload, plan) as usize + simulation.model.own.residents.len();
        Self { spare_nodes: fewest.saturating_sub(needed), nodes: constraints.are_local().then_some(usable), workload }
    }

    fn counts(&self, cluster: &Cluster, moved: &NamedPod) -> bool {
        let labels = &moved.pod.shape.labels;
        let mut spreads = self.workload.template.spec.hard_spread().filter_map(|spread| spread.label_selector.as_ref());
        let mut repels = moved.pod.shape.repels.iter().filter(|term| term.selects(&self.workload.template.labels));
        moved.pod.owner.workload.as_ref() != Some(&self.workload.id)
            && (spreads.any(|selector| selector.matches(labels))
                || repels.any(|term| is_wide(cluster, term))
                || wide_terms(cluster, &self.workload).any(|term| term.selects(labels)))
    }
}

impl Exposures {
    pub fn of(cluster: &Cluster, settings: &Settings, unstalled: &[(Text, WorkloadId)]) -> Self {
        let stored = unstalled.iter().filter_map(|(namespace, id)| cluster.workload(namespace, id));
        let mut all: Vec<_> = stored.map(|workload| assess_stored(cluster, settings, workload, Exposure::of)).collect();
        all.sort_by_key(|exposure| exposure.spare_nodes);
        let mut by_namespace = HashMap::<_, Vec<_>>::default();
        all.iter()
            .enumerate()
            .for_each(|(index, it)| by_namespace.entry(it.workload.namespace.clone()).or_default().push(index));
        let far_sighted =
            (0..all.len()).filter(|&index| wide_terms(cluster, &all[index].workload).any(PodTerm::names_namespaces));
        Self { far_sighted: far_sighted.collect(), by_namespace, all }
    }

    /// Those to judge again, once `moved` have left their nodes. `touched` are the nodes that were lost or got a pod.
    pub fn after(
        &self,
        cluster: &Cluster,
        moved: &[NamedPod],
        stranded: &[&NamedPod],
        touched: &NodeSet,
    ) -> Vec<&Workload> {
        let changes = touched.count_ones(..);
        let tight = self.all.iter().take_while(|exposure| exposure.spare_nodes < changes).enumerate();
        let tight = tight.filter(|(_, it)| it.nodes.as_ref().is_none_or(|nodes| !nodes.is_disjoint(touched)));
        let mut chosen: Vec<_> = tight.map(|(index, _)| index).collect();
        let neighbours = |pod: &NamedPod| self.by_namespace.get(&pod.namespace).into_iter().flatten().copied();
        for pod in moved {
            let reaches_far = pod.pod.shape.repels.iter().any(|term| term.names_namespaces() && is_wide(cluster, term));
            let everyone = 0..if reaches_far { self.all.len() } else { 0 };
            let concerned = neighbours(pod).chain(self.far_sighted.iter().copied()).chain(everyone);
            chosen.extend(concerned.filter(|&index| self.all[index].counts(cluster, pod)));
        }
        for pod in stranded {
            chosen.extend(
                neighbours(pod).filter(|&index| pod.pod.owner.workload.as_ref() == Some(&self.all[index].workload.id)),
            );
        }
        let mut workloads: Vec<_> = chosen.into_iter().map(|index| &self.all[index].workload).collect();
        workloads.sort_by_key(|workload| (&workload.namespace, &workload.id));
        workloads.dedup_by_key(|workload| (workload.namespace.clone(), workload.id.clone()));
        workloads
    }
}
