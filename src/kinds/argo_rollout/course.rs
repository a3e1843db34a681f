//! Which steps an apply of an Argo Rollout takes: `syncRolloutStatusCanary` in `rollout/canary.go`.

use crate::cluster::Workload;
use crate::cluster::fields::argo::ArgoRollout;
use crate::rollout::Question;

#[derive(Clone, Copy, PartialEq)]
pub enum Course {
    /// There is no stable revision yet, or the submitted one is it.
    Stable,
    /// A rollback within the window, or a full promotion.
    SkipsSteps,
    FromStep(usize),
    Aborted,
}

impl Course {
    /// `hash` is that of the submitted revision.
    pub fn of(Question { cluster, workload, previous, .. }: Question, hash: &str) -> Self {
        let stored = previous.and_then(|previous| Some((previous, previous.argo.as_deref()?)));
        let (Some(argo), Some((previous, ArgoRollout { status, strategy, .. }))) = (&workload.argo, stored) else {
            return Self::Stable;
        };
        let Workload { namespace, id, .. } = workload;
        let history = cluster.revisions(namespace, id);
        let created = |hash: &str| history.iter().find(|revision| revision.hash == hash).map(|it| it.created);
        let is_within_the_window = created(hash).zip(created(&status.stable)).is_some_and(|(target, stable)| {
            let between = history.iter().filter(|revision| target < revision.created && revision.created < stable);
            target < stable && between.count() < argo.rollback_window as usize
        });
        // A new template, or other steps, start it afresh.
        let steps = [&argo.strategy, strategy].map(|it| it.canary.as_ref().map(|canary| &canary.steps));
        let goes_on = previous.update_revision == hash && steps[0] == steps[1];
        if status.stable == hash {
            Self::Stable
        } else if is_within_the_window || (goes_on && status.promote_full) {
            Self::SkipsSteps
        } else if goes_on && status.abort {
            Self::Aborted
        } else {
            Self::FromStep(if goes_on { status.current_step_index } else { 0 })
        }
    }
}
