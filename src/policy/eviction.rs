//! Whether a PodDisruptionBudget would refuse an eviction for ever.
//!
//! It mirrors `pkg/controller/disruption/disruption.go` and `pkg/registry/core/pod/storage/eviction.go`.

use std::collections::BTreeSet;

use super::finding::counted;
use crate::cluster::Cluster;
use crate::cluster::disruption::DisruptionBudget;
use crate::cluster::labels::Text;
use crate::cluster::pod::{Pod, PodState};
use crate::cluster::pods::Group;
use crate::cluster::strategy::Amount;

pub struct Evicted {
    pub namespace: Text,
    pub name: Text,
    pub pod: Pod,
}

impl Evicted {
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn is_under(&self, budget: &DisruptionBudget) -> bool {
        self.pod.has_started
            && budget.selector.as_ref().is_some_and(|selector| selector.matches(&self.pod.shape.labels))
    }
}

/// A budget's status before the drain, as its controller works it out.
pub struct BudgetStatus {
    pub namespace: Text,
    pub name: Text,
    healthy: u32,
    desired_healthy: u32,
    /// Why it allows nothing, however many pods are healthy.
    fault: Option<String>,
}

impl BudgetStatus {
    pub fn of(cluster: &Cluster, namespace: &Text, name: &Text, budget: &DisruptionBudget) -> Self {
        let groups: Vec<_> =
            budget.selector.iter().flat_map(|selector| cluster.pods.matching(namespace, selector)).collect();
        let healthy = groups.iter().flat_map(|group| &group.members).filter(|pod| pod.state == PodState::Ready).count();
        let expected = expected_pods(cluster, namespace, &groups, budget);
        let desired_healthy = match (budget.min_available, budget.max_unavailable) {
            (Some(least), _) => least.rounded_up(expected),
            (None, Some(most)) => expected.saturating_sub(most.rounded_up(expected)),
            (None, None) => 0,
        };
        let asks_the_controllers = !matches!(budget.min_available, Some(Amount::Count(_)));
        let unscalable = groups.iter().filter(|group| group.owner.lacks_scale).map(|group| &group.owner.name).min();
        let fault = match (&budget.sync_failure, unscalable) {
            (Some(why), _) => Some(format!("its controller failed ({}), so it allows no disruption", why.0)),
            (None, _) if !asks_the_controllers => None,
            (None, _) if budget.min_available.or(budget.max_unavailable).is_none() => {
                Some("it sets neither minAvailable nor maxUnavailable, so it allows no disruption".into())
            }
            (None, Some(owner)) => Some(format!(
                "it selects a pod of {owner}, which has no replica count, so its controller fails and allows no disruption"
            )),
            (None, None) => (expected == 0).then(|| "no controller owns its pods, so it allows no disruption".into()),
        };
        Self { namespace: namespace.clone(), name: name.clone(), healthy: healthy as u32, desired_healthy, fault }
    }

    /// Why it would hold up the eviction of these pods, which are sorted. The `stranded` ones never come back.
    pub fn blocks(&self, cluster: &Cluster, evicted: &[Evicted], stranded: &BTreeSet<String>) -> Option<String> {
        let budget = cluster.disruption_budgets.get(&self.namespace, &self.name)?;
        let first = evicted.partition_point(|pod| pod.namespace < self.namespace);
        let in_namespace = evicted[first..].iter().take_while(|pod| pod.namespace == self.namespace);
        let covered: Vec<_> = in_namespace.filter(|pod| pod.is_under(budget)).collect();
        let mut others = cluster.disruption_budgets.within(&self.namespace).filter(|(other, _)| **other != self.name);
        if let Some((other, _)) = others.find(|(_, other)| covered.iter().any(|pod| pod.is_under(other))) {
            return Some(format!(
                "it shares a pod with {other}, and the API server evicts no pod that has two budgets"
            ));
        }

        let (ready, unready): (Vec<&Evicted>, Vec<_>) =
            covered.iter().partition(|evicted| evicted.pod.state == PodState::Ready);
        let is_met = self.fault.is_none() && self.healthy >= self.desired_healthy && self.desired_healthy > 0;
        let held_unready = unready.first().filter(|_| !budget.always_evicts_unready && !is_met);
        let allowed = self.healthy.saturating_sub(self.desired_healthy) as usize;
        // The last eviction needs one disruption to be allowed, after the earlier ones that were never replaced.
        let lost = ready
            .iter()
            .filter(|evicted| evicted.pod.owner.name.is_empty() || stranded.contains(&evicted.path()))
            .count();
        match held_unready {
            None if ready.is_empty() => None,
            _ if self.fault.is_some() => self.fault.clone(),
            Some(pod) if allowed == 0 && ready.is_empty() => Some(format!(
                "it has too few ready pods, and then holds unready ones such as {} too, unless its \
                 unhealthyPodEvictionPolicy is AlwaysAllow",
                pod.name
            )),
            _ if allowed == 0 => Some("it allows no disruption".into()),
            _ => (lost > allowed).then(|| {
                format!(
                    "it allows {}, and {} would never be replaced",
                    counted(allowed, "disruption"),
                    counted(lost, "pod")
                )
            }),
        }
    }
}

/// The sum of the replicas of the pods' controllers. For one that we do not read, its pods or the status stand in.
fn expected_pods(cluster: &Cluster, namespace: &str, groups: &[&Group], budget: &DisruptionBudget) -> u32 {
    let mut known = BTreeSet::new();
    let mut expected = 0_u32;
    let mut has_unread_controller = false;
    for group in groups.iter().filter(|group| !group.owner.name.is_empty()) {
        let replicas = match group.owner.workload.as_ref().and_then(|id| cluster.workload(namespace, id)) {
            Some(workload) => u32::from(known.insert(&workload.id)) * workload.replicas,
            None => {
                has_unread_controller = true;
                group.members.len() as u32
            }
        };
        expected = expected.saturating_add(replicas);
    }
    budget.expected_pods.filter(|_| has_unread_controller).map_or(expected, |counted| counted.max(expected))
}
