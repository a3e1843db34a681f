//! Which obstacles a forecast is to ignore.

use crate::cluster::Staying;
use crate::scheduler::Rule;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Assumptions {
    /// Which of other workloads' pods are there.
    pub staying: Staying,
    /// Every node is Ready, and has neither a cordon nor a temporary taint.
    pub restored: bool,
    /// The pods that its affinity requires exist, and its own pods are ready.
    pub best_case: bool,
    /// Its PriorityClass has `preemptionPolicy: Never`.
    pub never_preempts: bool,
    /// Each new volume takes its size from the capacity that its driver has published. With thin provisioning none does.
    pub uses_up_storage: bool,
    /// Which pool of its supply an unbound claim gets. `None` leaves that open.
    pub binding: Option<u8>,
    ignored_rules: u16,
}

const fn bit(rule: Rule) -> u16 {
    1 << rule as u8
}

impl Assumptions {
    /// Ignores everything temporary: other workloads' pods, nodes that are down, quotas and unbound claims.
    pub const BEST_CASE: Self = Self {
        staying: Staying::None,
        restored: true,
        best_case: true,
        never_preempts: false,
        uses_up_storage: false,
        binding: None,
        ignored_rules: bit(Rule::Quota) | bit(Rule::Storage) | bit(Rule::Startup),
    };

    pub fn staying(self, staying: Staying) -> Self {
        Self { staying, ..self }
    }

    pub fn binding(self, pool: u8) -> Self {
        Self { binding: Some(pool), ..self }
    }

    pub fn restored(self) -> Self {
        Self { restored: true, ..self }
    }

    pub fn using_up_storage(self) -> Self {
        Self { uses_up_storage: true, ..self }
    }

    pub fn never_preempting(self) -> Self {
        Self { never_preempts: true, ..self }
    }

    pub fn ignoring(self, rule: Rule) -> Self {
        Self { ignored_rules: self.ignored_rules | bit(rule), ..self }
    }

    pub fn heeding_only(self, rules: &[Rule]) -> Self {
        let heeded = rules.iter().fold(0, |heeded, &rule| heeded | bit(rule));
        Self { ignored_rules: self.ignored_rules | !heeded, ..self }
    }

    pub fn heed(self, rule: Rule) -> bool {
        self.ignored_rules & bit(rule) == 0
    }
}
