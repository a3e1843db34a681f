//! What could cure a stall although the engine cannot see it. Such a stall is never denied.

use super::assessor::Assessor;
use super::autoscalers::rescaled;
use super::stall::Stall;
use crate::autoscaler::{self as growth, Elastic};
use crate::cluster::{Kind, Text};
use crate::rollout::unmodelled::fargate_nodes;
use crate::rollout::{Plan, Verdict};
use crate::scheduler::filters::taint_toleration::untolerated;
use crate::scheduler::usable::selected_nodes;

#[derive(Clone, Debug)]
pub enum Doubt {
    UndecodedNode(Text),
    Forbidden(Kind),
    AutoProvisioning,
    DefaultToleration(Text),
    /// Its namespace has a project's node selector, and no node has OpenShift's label.
    NotOpenShift,
    FargateProfile,
    ScaledDown {
        autoscaler: String,
        replicas: u32,
    },
}

impl Doubt {
    pub fn about(assessor: &Assessor, &Stall { plan, phase, .. }: &Stall) -> Option<Self> {
        let cluster = assessor.context.cluster;
        let settings = assessor.context.settings;
        let workload = assessor.workload();
        let pod = assessor.today.simulation()?.pod();

        let autoscaler = || {
            let forbidden =
                [Kind::AutoscalerStatus, Kind::NodePool].into_iter().find(|&kind| cluster.gaps.is_forbidden(kind));
            let may_provision = growth::may_auto_provision(cluster, &settings.autoscaler_namespaces, pod);
            forbidden.map(Self::Forbidden).or(may_provision.then_some(Self::AutoProvisioning))
        };
        let device = || {
            pod.spec.extended_resources().next()?;
            cluster.gaps.is_forbidden(Kind::DeviceClass).then_some(Self::Forbidden(Kind::DeviceClass))
        };
        let default_toleration = || {
            let defaults = &cluster.namespaces.named(&workload.namespace)?.default_tolerations;
            let (taint, _) = untolerated(&cluster.nodes, pod).find(|(taint, tainted)| {
                defaults.iter().any(|toleration| toleration.tolerates(taint))
                    && !tainted.is_disjoint(&selected_nodes(&cluster.nodes, pod))
            })?;
            Some(Self::DefaultToleration(taint.key.clone()))
        };
        let project_selector = || {
            cluster.project_selector(&workload.namespace)?;
            cluster.nodes.topology("node.openshift.io/os_id").is_none().then_some(Self::NotOpenShift)
        };
        let scaled_down = || {
            let (autoscaler, replicas) = rescaled(cluster, workload).filter(|&(_, fewer)| fewer < plan.replicas)?;
            let cures = assessor
                .forecast(Plan { replicas, ..plan })
                .of(phase)
                .is_some_and(|verdict| verdict != Verdict::Stalls);
            cures.then(|| Self::ScaledDown { autoscaler: autoscaler.to_string(), replicas })
        };
        let undecoded_node = cluster.gaps.undecoded_node().cloned().map(Self::UndecodedNode);
        undecoded_node
            .or_else(|| if settings.elastic == Elastic::Auto { autoscaler() } else { None })
            .or_else(device)
            .or_else(default_toleration)
            .or_else(project_selector)
            .or_else(|| fargate_nodes(&cluster.nodes).map(|_| Self::FargateProfile))
            .or_else(scaled_down)
    }
}
