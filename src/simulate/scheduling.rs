//! What becomes of one pod in a rehearsal: its controller, the scheduler, preemption and the autoscaler, in turn.

use std::sync::Arc;

use super::eviction::{NamedPod, NotCreated};
use crate::autoscaler::{Growth, Need};
use crate::cluster::Cluster;
use crate::cluster::fields::labels::Text;
use crate::cluster::fields::meta::HOST_KEY;
use crate::cluster::index::nodes::{Node, Nodes, Staying};
use crate::cluster::index::topology::{NodeId, NodeSet, ids};
use crate::cluster::records::pod::{PodState, ordinal_in};
use crate::cluster::records::workload::Workload;
use crate::rollout::forecast::Unmodelled;
use crate::rollout::refusals::cannot_create_pods;
use crate::rollout::unmodelled::{fargate_nodes, in_pod as unmodelled_in_pod};
use crate::scheduler::PlacementModel;
use crate::scheduler::constraints::{Assumptions, Refusals};
use crate::scheduler::lone_pod::{LONE, LonePod, existing};
use crate::scheduler::ranking::Scorer;
use crate::scheduler::scores::score::OwnPlacement;
use crate::scheduler::work::WorkLimit;
use crate::settings::Settings;

pub enum Attempt {
    Fits(Text),
    /// On this node, once less important pods have gone.
    Preempts(Text),
    OnANewNode(Text, Box<Node>),
    /// An autoscaler adds what it needs, but which node cannot be told.
    Somewhere,
    Unmodelled(Unmodelled),
    Refused,
}

pub struct Scheduling<'r> {
    settings: &'r Settings,
    pub random: fastrand::Rng,
    /// A pod that so many nodes take goes to one of them by lot, which is quicker than scoring.
    pub ample: usize,
    /// Some pod had fewer nodes than that, so another run could end otherwise.
    pub was_tight: bool,
    added_nodes: usize,
}

fn workload_of<'c>(cluster: &'c Cluster, evicted: &NamedPod) -> Option<&'c Workload> {
    cluster.workload(&evicted.namespace, evicted.pod.owner.workload.as_ref()?)
}

fn model<'a>(
    cluster: &'a Cluster,
    nodes: &'a Nodes,
    evicted: &'a NamedPod,
    assumptions: Assumptions,
    work: &'a WorkLimit,
) -> PlacementModel<'a> {
    let pod = LonePod {
        namespace: &evicted.namespace,
        shape: Arc::new(evicted.pod.shape.clone()),
        spec: evicted.pod.made_from.spec(),
    };
    pod.assuming(assumptions, cluster, nodes, &[], work)
}

fn takers(cluster: &Cluster, nodes: &Nodes, evicted: &NamedPod, assumptions: Assumptions) -> NodeSet {
    model(cluster, nodes, evicted, assumptions, &WorkLimit::new(WorkLimit::FULL)).takers(LONE, &[], &[], None)
}

impl<'r> Scheduling<'r> {
    pub fn new(settings: &'r Settings, seed: u64) -> Self {
        Self { settings, random: fastrand::Rng::with_seed(seed), ample: usize::MAX, was_tight: false, added_nodes: 0 }
    }

    pub fn lacks_a_node(&self, cluster: &Cluster, pod: &NamedPod) -> bool {
        takers(cluster, &cluster.nodes, pod, existing()).is_clear()
    }

    pub fn fits_on(&self, cluster: &Cluster, pod: &NamedPod, node: &str) -> bool {
        !takers(cluster, &cluster.nodes, pod, existing()).is_disjoint(&cluster.nodes.only(node))
    }

    pub fn refusals(&self, cluster: &Cluster, pod: &NamedPod) -> Refusals {
        model(cluster, &cluster.nodes, pod, existing(), &WorkLimit::new(WorkLimit::FULL))
            .explain(LONE, &[], None)
            .refusals
    }

    pub fn why_not_created(&self, cluster: &Cluster, evicted: &NamedPod) -> Option<NotCreated> {
        let workload = workload_of(cluster, evicted);
        if workload.is_some_and(|workload| cannot_create_pods(cluster, workload)) {
            return Some(NotCreated::Refused);
        }
        if let Some((workload, ordered)) =
            workload.and_then(|it| Some((it, it.stateful.as_ref().filter(|set| !set.parallel)?)))
        {
            let ordinal = ordinal_in(&evicted.name).unwrap_or(0);
            let pods = cluster.pods.of_workload(&workload.namespace, &workload.id).flat_map(|group| &group.members);
            let ready = pods
                .filter(|pod| pod.state == PodState::Ready)
                .filter_map(|pod| ordinal_in(&cluster.pods.name_of(pod)));
            if (ready.filter(|other| (ordered.first_ordinal..ordinal).contains(other)).count() as u32)
                < ordinal.saturating_sub(ordered.first_ordinal)
            {
                return Some(NotCreated::OutOfTurn);
            }
        }
        cluster.quotas.within(&evicted.namespace).next()?;
        let work = WorkLimit::new(WorkLimit::FULL);
        let quotas = model(cluster, &cluster.nodes, evicted, Assumptions::default(), &work).quota;
        quotas
            .into_iter()
            .find(|limit| !limit.admits(LONE, std::iter::empty()))
            .map(|limit| NotCreated::OverQuota(limit.quota))
    }

    /// A pod that was Pending before has had its chance with preemption and the autoscaler.
    pub fn attempt(&mut self, cluster: &Cluster, evicted: &NamedPod, is_new: bool) -> Attempt {
        let template = workload_of(cluster, evicted).map(|workload| &workload.template.spec);
        let names_its_node = template.is_some_and(|spec| !spec.node_name.is_empty()).then_some(Unmodelled::NamedNode);
        if let Some(why) =
            unmodelled_in_pod(cluster, &evicted.namespace, evicted.pod.made_from.spec()).or(names_its_node)
        {
            return if is_new { Attempt::Unmodelled(why) } else { Attempt::Refused };
        }
        let work = WorkLimit::new(WorkLimit::FULL);
        let model = model(cluster, &cluster.nodes, evicted, existing(), &work);
        let takers = model.takers(LONE, &[], &[], None);
        if model.context.is_incomplete() {
            return Attempt::Unmodelled(Unmodelled::OutOfSteps);
        }
        match self.pick(&model, workload_of(cluster, evicted), &takers) {
            Some(node) => Attempt::Fits(cluster.nodes.name(node).clone()),
            None if !is_new => Attempt::Refused,
            None if fargate_nodes(&cluster.nodes)
                .is_some_and(|fargate| fargate.meets(&cluster.nodes.only(&evicted.pod.node))) =>
            {
                Attempt::Unmodelled(Unmodelled::VirtualNodes)
            }
            None => self.preempt(cluster, evicted).or_else(|| self.grow(&model, evicted)).unwrap_or(Attempt::Refused),
        }
    }

    fn pick(&mut self, model: &PlacementModel, workload: Option<&Workload>, takers: &NodeSet) -> Option<NodeId> {
        let count = takers.count_ones(..);
        if count >= self.ample {
            return ids(takers).nth(self.random.usize(..count));
        }
        self.was_tight = true;
        takers.minimum()?;
        let owner = workload.filter(|it| !it.api().runs_once);
        let selectors = [owner.map(|it| it.owner_selector(&model.own.shape(LONE).labels)).unwrap_or_default()];
        let scheduler = Scorer::new(model, &selectors);
        let sample = scheduler.sample(takers, &mut (self.random.u32(..) as usize));
        let ranking = scheduler.rank(LONE, &OwnPlacement::new(Vec::new(), &[]), sample);
        ranking.pick(&mut self.random).map(|index| ranking.nodes[index])
    }

    fn preempt(&mut self, cluster: &Cluster, evicted: &NamedPod) -> Option<Attempt> {
        let shape = &evicted.pod.shape;
        let may = cluster
            .priority_classes
            .named(&shape.priority_class)
            .is_none_or(|class| class.preemption_policy != "Never");
        cluster.pods.lowest_priority().filter(|&lowest| may && lowest < shape.priority)?;
        let takers =
            takers(cluster, &cluster.nodes, evicted, existing().staying(Staying::FromPriority(shape.priority)));
        Some(Attempt::Preempts(cluster.nodes.name(self.random.choice(ids(&takers).collect::<Vec<_>>())?).clone()))
    }

    fn grow(&mut self, model: &PlacementModel, evicted: &NamedPod) -> Option<Attempt> {
        let cluster = model.context.cluster;
        let Settings { elastic, autoscaler_namespaces, .. } = self.settings;
        let need = Need {
            cluster,
            nodes: &cluster.nodes,
            namespace: &evicted.namespace,
            pod: model.own.admitted(LONE),
            most_pods: self.added_nodes + 1,
            has_own_volumes: false,
            work: model.context.work,
        };
        let growth = Growth::new(need, *elastic, autoscaler_namespaces);
        // The autoscaler's status knows nothing of the nodes that this run has added.
        let grown = growth.nodes.as_ref().filter(|grown| grown.count() > cluster.nodes.count() + self.added_nodes);
        if let Some(node) = grown.and_then(|grown| grown.get(ids(&takers(cluster, grown, evicted, existing())).next()?))
        {
            self.added_nodes += 1;
            let name = Text::from(format!("<added {}>", self.added_nodes));
            return Some(Attempt::OnANewNode(
                name.clone(),
                Node { labels: node.labels.with(HOST_KEY, name), ..node.clone() }.into(),
            ));
        }
        let lacks_only_room = || !takers(cluster, &cluster.nodes, evicted, existing().roomy(true)).is_clear();
        (growth.untold && lacks_only_room()).then_some(Attempt::Somewhere)
    }
}
