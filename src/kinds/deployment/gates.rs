//! Points at which a rollout waits, beyond what its surge and its unavailability demand. A Deployment has none.

use crate::rollout::Phase;

/// Until `needed` of `new` pods run no more are made, and `old` ones stay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gate {
    pub new: u32,
    pub needed: u32,
    pub old: u32,
}

impl Gate {
    /// One that waits for all its new pods.
    pub fn of(new: u32, old: u32) -> Self {
        Self { new, needed: new, old }
    }

    /// The first that so many new pods have not passed.
    pub fn ahead(gates: &[Self], running: u32) -> Option<Self> {
        gates.iter().copied().find(|gate| gate.needed > running)
    }

    /// How many must run at once.
    pub fn pods(self) -> u32 {
        self.needed.saturating_add(self.old)
    }
}

/// An apply may skip some or all of those that the next rollout meets.
#[derive(Clone, Default)]
pub struct Gates {
    pub apply: Vec<Gate>,
    pub next_rollout: Vec<Gate>,
}

impl Gates {
    pub const NONE: &Self = &Self { apply: Vec::new(), next_rollout: Vec::new() };

    pub fn of(&self, phase: Phase) -> &[Gate] {
        if phase == Phase::Apply { &self.apply } else { &self.next_rollout }
    }

    pub fn all(&self) -> impl Iterator<Item = &Gate> {
        self.apply.iter().chain(&self.next_rollout)
    }

    pub fn map(&self, change: impl Fn(&[Gate]) -> Vec<Gate>) -> Self {
        Self { apply: change(&self.apply), next_rollout: change(&self.next_rollout) }
    }
}
