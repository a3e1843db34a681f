//! The room that ResourceQuotas leave a workload. It is no filter: a pod that would exceed one is never created.

use smallvec::SmallVec;

use super::constraints::{FilterContext, OwnPods, PodType, PodTypeId};
use super::pod_admission::resource_quota::{charge, covers};
use crate::cluster::{Group, PodState, Text};

/// One line of one quota.
#[derive(Clone, Debug)]
pub struct QuotaLimit {
    pub quota: Text,
    pub resource: Text,
    pub hard: i64,
    /// What other workloads leave.
    pub room: i64,
    costs: SmallVec<[i64; 4]>,
}

impl QuotaLimit {
    pub fn cost(&self, pod: PodTypeId) -> i64 {
        self.costs[pod as usize]
    }

    pub fn largest_cost(&self) -> i64 {
        self.costs.iter().copied().max().unwrap_or(0)
    }

    /// Whether one more pod may be created beside these, given by type and number.
    pub fn admits(&self, pod: PodTypeId, existing: impl Iterator<Item = (PodTypeId, u32)>) -> bool {
        let costs = existing.map(|(other, count)| self.cost(other).saturating_mul(count.into()));
        self.cost(pod) == 0 || costs.fold(self.cost(pod), i64::saturating_add) <= self.room
    }
}

pub fn limits(context: &FilterContext, own_pods: &OwnPods) -> Vec<QuotaLimit> {
    let mut limits = Vec::new();
    for (name, quota) in context.cluster.quotas.within(context.namespace) {
        let groups = context.cluster.pods.in_namespace(context.namespace);
        let groups = context.as_moved(groups, |group| group.namespace == context.namespace);
        let (own, others): (Vec<_>, Vec<_>) =
            groups.filter(|group| covers(quota, &group.shape)).partition(|group| context.owns(group));
        for (resource, &hard) in quota.spec.hard.iter() {
            let cost_of = |pod: &PodType| if covers(quota, &pod.shape) { charge(resource, &pod.shape) } else { 0 };
            let costs: SmallVec<_> = own_pods.types.iter().map(cost_of).collect();
            if costs.iter().all(|&cost| cost == 0) {
                continue;
            }
            // Usage comes from the pods, since the quota's status lags. Only it knows of finished pods, though.
            let mut used = usage(resource, &others);
            if resource == "count/pods" {
                used = used.max(quota.status.used.amount(resource) - usage(resource, &own));
            }
            limits.push(QuotaLimit { quota: name.clone(), resource: resource.clone(), hard, room: hard - used, costs });
        }
    }
    limits
}

fn usage(resource: &str, groups: &[&Group]) -> i64 {
    let lasting = |group: &Group| group.members.iter().filter(|pod| pod.state != PodState::Terminating).count() as i64;
    let charges = groups.iter().map(|group| charge(resource, &group.shape).saturating_mul(lasting(group)));
    charges.fold(0, i64::saturating_add).min(i64::MAX / 2)
}
