//! What could cure a stall although the engine cannot see it. Such a stall is never denied.

use std::fmt;

use super::assessor::Assessor;
use super::scale;
use crate::cluster::labels::Text;
use crate::cluster::record::Kind;
use crate::placement::{node_affinity, taints};
use crate::rollout::growth::{self, Elastic};
use crate::rollout::{Phase, Plan, Verdict, fargate_nodes};

#[derive(Clone, Debug)]
pub enum Doubt {
    UndecodedNode(Text),
    ForbiddenAutoscaler(Kind),
    AutoProvisioning,
    DefaultToleration(Text),
    FargateProfile,
    ScaledDown { autoscaler: Text, replicas: u32 },
}

pub fn about(assessor: &Assessor, plan: Plan, phase: Phase) -> Option<Doubt> {
    let cluster = assessor.context.cluster;
    let settings = assessor.context.settings;
    let workload = assessor.workload();
    let pod = assessor.today.simulation()?.pod();

    let autoscaler = || {
        let forbidden =
            [Kind::AutoscalerStatus, Kind::NodePool].into_iter().find(|&kind| cluster.gaps.is_forbidden(kind));
        let may_provision = growth::may_auto_provision(cluster, &settings.autoscaler_namespaces, pod);
        forbidden.map(Doubt::ForbiddenAutoscaler).or(may_provision.then_some(Doubt::AutoProvisioning))
    };
    let default_toleration = || {
        let defaults = &cluster.namespaces.named(&workload.namespace)?.default_tolerations;
        let (taint, _) = taints::untolerated(&cluster.nodes, pod).find(|(taint, tainted)| {
            defaults.iter().any(|toleration| toleration.tolerates(taint))
                && !tainted.is_disjoint(&node_affinity::selected(&cluster.nodes, pod))
        })?;
        Some(Doubt::DefaultToleration(taint.key.clone()))
    };
    let scaled_down = || {
        let (autoscaler, replicas) = scale::rescaled(cluster, workload).filter(|&(_, fewer)| fewer < plan.replicas)?;
        let cures =
            assessor.verdicts(Plan { replicas, ..plan }).of(phase).is_some_and(|verdict| verdict != Verdict::Stalls);
        cures.then(|| Doubt::ScaledDown { autoscaler: autoscaler.clone(), replicas })
    };
    let undecoded_node = cluster.gaps.undecoded_node().cloned().map(Doubt::UndecodedNode);
    undecoded_node
        .or_else(|| (settings.elastic == Elastic::Auto).then(autoscaler).flatten())
        .or_else(default_toleration)
        .or_else(|| fargate_nodes(&cluster.nodes).map(|_| Doubt::FargateProfile))
        .or_else(scaled_down)
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UndecodedNode(name) => write!(f, "node {name} could not be read"),
            Self::ForbiddenAutoscaler(kind) => {
                write!(f, "an autoscaler may add nodes, and elbowroom may not list {}", kind.endpoint().plural)
            }
            Self::AutoProvisioning => f.write_str("node auto-provisioning, if it is on, may add a pool"),
            Self::DefaultToleration(key) => write!(f, "its namespace's default tolerations may let it tolerate {key}"),
            Self::FargateProfile => f.write_str("a Fargate profile may select its pods"),
            Self::ScaledDown { autoscaler, replicas } => {
                write!(f, "HorizontalPodAutoscaler {autoscaler} should scale it down to {replicas}")
            }
        }
    }
}
