//! What the engine answers. It is plain data; `findings` puts it into words.

use serde::Serialize;

use super::argo::UnmodelledRollout;
use crate::cluster::{Os, Text};
use crate::scheduler::ClaimShortage;
use crate::scheduler::pod_admission::Rejection;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Whichever nodes the scheduler picks, and whichever old pods the controller deletes.
    Completes,
    Stalls,
    MayStall,
    Unknown,
}

impl Verdict {
    /// The verdict if either of the two may happen.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            _ => Self::MayStall,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Completes => "completes",
            Self::Stalls => "stalls",
            Self::MayStall => "may-stall",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// The create or update itself.
    Apply,
    /// A restart after it has finished.
    NextRollout,
}

/// Why a verdict is `unknown`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unmodelled {
    OutOfSteps,
    OversizedTemplate,
    UnreadObject,
    TooManyPodTypes,
    TooManyNewNodes,
    UncertainNode,
    OtherScheduler,
    UndeclaredFeatures,
    SchedulingGates,
    UnlistedDevices,
    UncountedDevices,
    SharedDeviceClaim,
    DeviceQuota,
    UnlistedStorageCapacity,
    InlineDisk,
    NumericToleration,
    NamespaceNodeSelector,
    NearReplicaSetQuota,
    PerPodLabels,
    NamedNode,
    VirtualNodes,
    ResourceTaint,
    PreemptsOwnPods,
    PreemptsCountedPods,
    DaemonPodsAcrossNodes,
    SeveralOrdinalsAtATime,
    SeveralScarceVolumes,
    ScarceEphemeralVolumes,
    NewerStrategy,
    NewerRule,
    PodGroup,
    Rollout(UnmodelledRollout),
}

/// The cause of a verdict, if it is not a lack of feasible nodes.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Unmodelled(Unmodelled),
    Rejected(Rejection),
    SingleNodeVolume(Text),
    DeadNodes(usize),
    /// A StatefulSet waits for this old pod, which is not ready.
    UnreadyPod(Text),
    /// This pod of a DaemonSet fails where the others run, and its successor may too.
    FailingDaemon(Text),
    /// This pod was deleted and does not go, and its successor needs its name or its place.
    LingeringPod(Text),
    /// Its pods are for one system, and may get so many nodes of the other.
    OtherOs(Os, usize),
    /// Such pods use up a StatefulSet's `maxUnavailable`.
    UnreadyBelowPartition,
    ClaimQuota(ClaimShortage),
    /// Each new volume fits the capacity that a driver publishes, and all together may not.
    ScarceStorage,
    /// Another workload's pod is ahead in the scheduler's queue.
    WaitingPod {
        namespace: Text,
        name: Text,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub apply: Verdict,
    /// `None` if `apply` stalls.
    pub next_rollout: Option<Verdict>,
    /// Whether every old pod is replaced, even if some new ones stay Pending.
    pub turnover: Verdict,
    pub note: Option<Note>,
}

impl Forecast {
    pub const COMPLETE: Self = Self {
        apply: Verdict::Completes,
        next_rollout: Some(Verdict::Completes),
        turnover: Verdict::Completes,
        note: None,
    };

    pub fn unknown(why: Unmodelled) -> Self {
        let note = Some(Note::Unmodelled(why));
        Self { apply: Verdict::Unknown, next_rollout: Some(Verdict::Unknown), turnover: Verdict::Unknown, note }
    }

    pub fn of(&self, phase: Phase) -> Option<Verdict> {
        if phase == Phase::Apply { Some(self.apply) } else { self.next_rollout }
    }

    pub fn verdicts(&self) -> (Verdict, Option<Verdict>) {
        (self.apply, self.next_rollout)
    }

    pub fn all_complete(&self) -> bool {
        self.apply == Verdict::Completes && self.next_rollout == Some(Verdict::Completes)
    }

    /// The first certain stall, else the first possible one.
    pub fn trouble(&self) -> Option<(Phase, Verdict)> {
        let in_each_phase = |verdict| [(Phase::Apply, verdict), (Phase::NextRollout, verdict)];
        let mut worst_first = [Verdict::Stalls, Verdict::MayStall].into_iter().flat_map(in_each_phase);
        worst_first.find(|&(phase, verdict)| self.of(phase) == Some(verdict))
    }

    /// The forecast if either of the two may happen.
    pub fn or(self, other: Self) -> Self {
        Self {
            apply: self.apply.or(other.apply),
            next_rollout: [self.next_rollout, other.next_rollout].into_iter().flatten().reduce(Verdict::or),
            turnover: self.turnover.or(other.turnover),
            note: self.note.or(other.note),
        }
    }

    /// Makes one verdict at least this bad.
    pub fn worsen(&mut self, phase: Phase, to: Verdict, note: &Note) {
        let is_better = |held| held == Verdict::Completes || (to == Verdict::Stalls && held != to);
        if !self.of(phase).is_some_and(is_better) {
            return;
        }
        match phase {
            Phase::Apply => {
                self.apply = to;
                if to == Verdict::Stalls {
                    self.next_rollout = None;
                }
            }
            Phase::NextRollout => self.next_rollout = Some(to),
        }
        if self.trouble() == Some((phase, to)) {
            self.note = Some(note.clone());
        }
    }
}

/// The verdicts that are settled so far.
#[derive(Clone, Debug, Default)]
pub struct PartialForecast {
    pub apply: Option<Verdict>,
    pub turnover: Option<Verdict>,
    pub next_rollout: Option<Verdict>,
    pub note: Option<Note>,
}

impl PartialForecast {
    pub fn set_apply_completes(&mut self) {
        self.apply = Some(Verdict::Completes);
        self.turnover = Some(Verdict::Completes);
    }

    pub fn apply_is_settled(&self) -> bool {
        self.apply.is_some() && self.turnover.is_some()
    }

    pub fn next_is_settled(&self) -> bool {
        self.next_rollout.is_some() || self.apply == Some(Verdict::Stalls)
    }

    pub fn is_settled(&self) -> bool {
        self.apply_is_settled() && self.next_is_settled()
    }

    /// What is left open is `unknown`.
    pub fn finish(self) -> Forecast {
        let [apply, turnover, next] =
            [self.apply, self.turnover, self.next_rollout].map(|known| known.unwrap_or(Verdict::Unknown));
        let next_rollout = (apply != Verdict::Stalls).then_some(next);
        let all_known = apply != Verdict::Unknown && next_rollout != Some(Verdict::Unknown);
        let note = self.note.filter(|note| !(all_known && matches!(note, Note::Unmodelled(_))));
        Forecast { apply, next_rollout, turnover, note }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hazard_only_worsens_and_leaves_its_note_on_the_worst_trouble() {
        let mut forecast = Forecast::COMPLETE;
        forecast.worsen(Phase::NextRollout, Verdict::Stalls, &Note::DeadNodes(1));
        forecast.worsen(Phase::NextRollout, Verdict::MayStall, &Note::ScarceStorage);
        forecast.worsen(Phase::Apply, Verdict::MayStall, &Note::ScarceStorage);
        assert_eq!(forecast.trouble(), Some((Phase::NextRollout, Verdict::Stalls)));
        assert_eq!(forecast.note, Some(Note::DeadNodes(1)));
        forecast.worsen(Phase::Apply, Verdict::Stalls, &Note::ScarceStorage);
        assert_eq!((forecast.next_rollout, forecast.note), (None, Some(Note::ScarceStorage)));
    }
}
