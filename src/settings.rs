//! What the operator chooses.

use crate::cluster::{HOST_KEY, Text, Workload, ZONE_KEY};

pub use crate::autoscaler::Elastic;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    #[default]
    Auto,
    Patch,
    Deny,
    Warn,
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SpreadMode {
    #[default]
    Soft,
    Hard,
    Off,
}

/// A setting with a few values, which flags, labels and annotations name alike.
pub trait Choice: Copy + 'static {
    /// Each value, its name and what it means.
    const ALL: &[(Self, &str, &str)];

    fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, known, _)| *known == name).map(|(value, ..)| *value)
    }
}

impl Choice for Mode {
    const ALL: &[(Self, &str, &str)] = &[
        (
            Self::Auto,
            "auto",
            "Repair gently if maxUnavailable is not set. Otherwise deny a create that stalls on required \
             anti-affinity or an update that would hang, and warn of the rest",
        ),
        (Self::Patch, "patch", "Repair whenever possible, even over a written value or with downtime"),
        (Self::Deny, "deny", "Deny, and never repair"),
        (Self::Warn, "warn", "Only warn"),
        (Self::Off, "off", "Do nothing at all"),
    ];
}

impl Choice for SpreadMode {
    const ALL: &[(Self, &str, &str)] = &[
        (Self::Soft, "soft", "Add ScheduleAnyway constraints"),
        (Self::Hard, "hard", "Make the widest key DoNotSchedule, where that cannot stall"),
        (Self::Off, "off", "Add none"),
    ];
}

impl Choice for Elastic {
    const ALL: &[(Self, &str, &str)] = &[
        (Self::Auto, "auto", "Ask Karpenter's NodePools and Cluster Autoscaler's status"),
        (Self::Yes, "yes", "Any node can be multiplied without limit"),
        (Self::No, "no", "The nodes are fixed"),
    ];
}

/// A finding that the commands are told to accept.
#[derive(Clone, Debug)]
pub struct Waiver {
    pub code: &'static str,
    /// A name, or namespace/name. `None` for every workload.
    pub workload: Option<String>,
}

impl Waiver {
    pub fn covers(&self, workload: &Workload, code: &str) -> bool {
        let (_, own) = workload.known_as();
        let names_it = |written: &str| match written.split_once('/') {
            Some((namespace, name)) => workload.namespace == namespace && own == name,
            None => own == written,
        };
        self.code == code && self.workload.as_deref().is_none_or(names_it)
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: Mode,
    pub spread: SpreadMode,
    pub spread_keys: Vec<Text>,
    /// Whether the server sets deletion costs.
    pub keeps_spread: bool,
    pub elastic: Elastic,
    /// Where a ConfigMap named `cluster-autoscaler-status` is trusted.
    pub autoscaler_namespaces: Vec<Text>,
    pub waivers: Vec<Waiver>,
    /// A command reads with its user's rights. The server reads with its own, and answers whoever has one namespace.
    pub names_everything: bool,
    /// How a printed command starts. It has the flags that chose the cluster, since another may have the same names.
    pub kubectl: String,
}

impl Settings {
    /// The words that name an object outside the workload's namespace, or those that do not.
    pub fn named_or(&self, named: impl ToString, unnamed: impl ToString) -> String {
        if self.names_everything { named.to_string() } else { unnamed.to_string() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            spread: SpreadMode::default(),
            spread_keys: vec![HOST_KEY.into(), ZONE_KEY.into()],
            keeps_spread: false,
            elastic: Elastic::default(),
            autoscaler_namespaces: vec!["kube-system".into()],
            waivers: Vec::new(),
            names_everything: false,
            kubectl: "kubectl".into(),
        }
    }
}
