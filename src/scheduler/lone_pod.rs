//! Where one pod may go that exists already, whatever made it.

use std::sync::Arc;

use super::PlacementModel;
use super::constraints::{Assumptions, FilterContext, OwnPods, PodType, PodTypeId, PodTypeSet, Resident};
use super::pod_admission::{AdmittedPod, default_tolerations};
use super::refusal::Rule;
use super::work::WorkLimit;
use crate::cluster::{Cluster, Group, Nodes, PodShape, PodSpec};

/// The type of the pod in its model.
pub const LONE: PodTypeId = 0;

/// Quotas play no part for a pod that exists.
pub fn existing() -> Assumptions {
    Assumptions::default().ignoring(Rule::Quota)
}

pub struct LonePod<'a> {
    pub namespace: &'a str,
    pub shape: Arc<PodShape>,
    pub spec: &'a PodSpec,
}

impl<'a> LonePod<'a> {
    pub fn of(group: &'a Group) -> Self {
        Self { namespace: &group.namespace, shape: group.shape.clone(), spec: group.made_from.spec() }
    }

    pub fn admitted(&self, cluster: &Cluster) -> AdmittedPod<'a> {
        let class = cluster.priority_classes.named(&self.shape.priority_class);
        AdmittedPod {
            shape: self.shape.clone(),
            spec: self.spec,
            node_selector: self.spec.node_selector.clone(),
            tolerations: [&self.spec.tolerations[..], &default_tolerations()].concat(),
            preempts: class.is_none_or(|class| class.preemption_policy != "Never"),
        }
    }

    /// As if the pods of `gone` were not there.
    pub fn model(
        &self,
        cluster: &'a Cluster,
        nodes: &'a Nodes,
        gone: &[&Group],
        work: &'a WorkLimit,
    ) -> PlacementModel<'a> {
        self.assuming(existing(), cluster, nodes, gone, work)
    }

    pub fn assuming(
        &self,
        assumptions: Assumptions,
        cluster: &'a Cluster,
        nodes: &'a Nodes,
        gone: &[&Group],
        work: &'a WorkLimit,
    ) -> PlacementModel<'a> {
        let mut types = vec![PodType { shape: self.shape.clone(), admitted: Some(self.admitted(cluster)), like: None }];
        let residents = add_departing(gone, &mut types).unwrap_or_default();
        let groups = gone.iter().map(|group| group.id).collect();
        let context = FilterContext::new(cluster, nodes, self.namespace, groups, assumptions, work);
        PlacementModel::new(context, OwnPods::new(types, residents, nodes.all().len()))
    }
}

/// Pods that are about to go differ only in the room that they give back. `None` if that makes too many types.
pub fn add_departing(groups: &[&Group], types: &mut Vec<PodType>) -> Option<Vec<Resident>> {
    let first = types.len();
    let mut residents = Vec::new();
    for group in groups.iter().filter(|group| group.active_nodes().next().is_some()) {
        let is_alike = |known: &PodType| {
            let [known, own] = [&known.shape, &group.shape].map(|it| (&it.requests, &it.devices, it.priority));
            known == own
        };
        let index = types[first..].iter().position(is_alike).map_or(types.len(), |offset| first + offset);
        if index == types.len() {
            if index == PodTypeSet::CAPACITY {
                return None;
            }
            types.push(PodType { shape: group.shape.clone(), admitted: None, like: None });
        }
        residents.extend(group.active_nodes().map(|node| Resident { node, pod_type: index as PodTypeId }));
    }
    Some(residents)
}
