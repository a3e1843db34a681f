//! The flags of the server's own audit.

use std::time::Duration;

use clap::{ValueEnum, value_parser};

use crate::flags::Switch;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    Metrics,
    Events,
    Reports,
}

#[derive(clap::Args)]
pub struct AuditOptions {
    /// Whether to keep judging the workloads that run
    #[arg(long, env = "ELBOWROOM_AUDIT", default_value = "on")]
    audit: Switch,

    /// Where to tell of a workload in trouble
    #[arg(long, env = "ELBOWROOM_AUDIT_OUTPUTS", value_name = "OUTPUT,...", value_delimiter = ',')]
    #[arg(default_value = "metrics,events,reports")]
    audit_outputs: Vec<Output>,

    /// The namespaces that are not audited, and whose spread is not kept
    #[arg(long, env = "ELBOWROOM_AUDIT_EXCLUDED_NAMESPACES", value_name = "NAME,...", value_delimiter = ',')]
    #[arg(default_value = "kube-system")]
    audit_excluded_namespaces: Vec<String>,

    /// Where the Lease and the ConfigMap named elbowroom-audit are. By default the pod's own namespace
    #[arg(long, env = "ELBOWROOM_AUDIT_STATE_NAMESPACE", value_name = "NAME")]
    pub audit_state_namespace: Option<String>,

    /// How long a new verdict must hold before it is told
    #[arg(long, env = "ELBOWROOM_AUDIT_SETTLE_SECONDS", value_name = "SECONDS", default_value_t = 20)]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    audit_settle_seconds: u64,

    /// How long the leading replica may be silent before another takes over
    #[arg(long, env = "ELBOWROOM_AUDIT_LEASE_SECONDS", value_name = "SECONDS", default_value_t = 15)]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    audit_lease_seconds: u64,

    /// The share of one core that the audit may take on a cluster that never rests
    #[arg(long, env = "ELBOWROOM_AUDIT_CPU_PERCENT", value_name = "PERCENT", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u32).range(1..=25))]
    pub audit_cpu_percent: u32,
}

impl AuditOptions {
    pub fn is_on(&self) -> bool {
        self.audit == Switch::On
    }

    pub fn tells(&self, output: Output) -> bool {
        self.audit_outputs.contains(&output)
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        self.audit_excluded_namespaces.iter().any(|excluded| excluded.trim() == namespace)
    }

    pub fn settle(&self) -> Duration {
        Duration::from_secs(self.audit_settle_seconds)
    }

    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.audit_lease_seconds)
    }
}
