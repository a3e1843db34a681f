//! Points at which a rollout waits, beyond what its surge and its unavailability demand. A Deployment has none.

/// Until `new` pods run no more are made, and `old` ones stay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gate {
    pub new: u32,
    pub old: u32,
}

impl Gate {
    /// The first that so many new pods have not passed.
    pub fn ahead(gates: &[Self], running: u32) -> Option<Self> {
        gates.iter().copied().find(|gate| gate.new > running)
    }

    pub fn pods(self) -> u32 {
        self.new.saturating_add(self.old)
    }
}
