//! Whether the controller heeds `maxUnavailable`, which is behind the gate `MaxUnavailableStatefulSet`.

use crate::cluster::{Workload, WorkloadKind};
use crate::rollout::{Plan, Question};

#[derive(Clone, Copy, PartialEq)]
pub enum Allowance {
    /// One pod is replaced at a time, and under `Parallel` only a higher ordinal holds it up.
    OneAtATime,
    /// So many pods may be unavailable, whatever their ordinals and whatever made them so.
    Unavailable(u32),
    /// The same, but outdated pods that are down anyway go first, outside the allowance. It is `Parallel` from 1.37.
    BesideThoseDown(u32),
    /// It asks for several at a time, and nothing shows whether it gets them.
    Unknown(u32),
}

impl Allowance {
    pub fn of(Question { cluster, workload, previous, .. }: Question, plan: Plan) -> Self {
        // More than the replicas still matters, since it lets a pod be replaced that is down.
        let asked = plan.strategy.max_unavailable.rounded_down(plan.replicas).max(1);
        let is_ordered = workload.stateful.as_ref().is_none_or(|stateful| !stateful.parallel);
        if !plan.strategy.is_rolling() || (asked == 1 && is_ordered) {
            return Self::OneAtATime;
        }
        // With the gate on the API server fills the field in, and with it off drops it.
        let shown_by = |stored: &Workload| stored.stateful.as_ref()?.has_max_unavailable;
        let by_others = || cluster.workloads_of(WorkloadKind::StatefulSet).filter_map(shown_by).max();
        if cluster.nodes.minor_version() >= 37 {
            return if is_ordered { Self::Unavailable(asked) } else { Self::BesideThoseDown(asked) };
        }
        match previous.and_then(shown_by).or_else(by_others) {
            Some(true) => Self::Unavailable(asked),
            None if plan.unavailable() > 1 => Self::Unknown(asked),
            Some(false) | None => Self::OneAtATime,
        }
    }

    pub fn pods(self) -> usize {
        match self {
            Self::OneAtATime => 1,
            Self::Unavailable(pods) | Self::BesideThoseDown(pods) | Self::Unknown(pods) => pods as usize,
        }
    }

    /// The positions whose pods the controller deletes now, of those that are `updated`.
    pub fn due(
        self,
        updated: std::ops::Range<usize>,
        is_outdated: impl Fn(usize) -> bool,
        is_available: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let highest_first = updated.clone().rev();
        if self == Self::OneAtATime {
            let next = highest_first.clone().find(|&position| is_outdated(position) || !is_available(position));
            return Vec::from_iter(next.filter(|&position| is_outdated(position)));
        }
        let unavailable = (0..updated.end).filter(|&position| !is_available(position)).count();
        let spare = self.pods().saturating_sub(unavailable);
        let outdated = highest_first.filter(|&position| is_outdated(position));
        if !matches!(self, Self::BesideThoseDown(_)) {
            return outdated.take(spare).collect();
        }
        let (up, down): (Vec<_>, Vec<_>) = outdated.partition(|&position| is_available(position));
        down.into_iter().chain(up.into_iter().take(spare)).collect()
    }
}
