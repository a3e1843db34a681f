//! Why one pod or one workload is stuck. Whether it is, is what `audit` says.

mod pending;
mod trial;

use super::audit::assess_stored;
use super::subject::Subject;
use crate::assessment::evidence::awaits_new_nodes;
use crate::assessment::pods::refusing::Line;
use crate::assessment::pods::{Ailing, Ailment, Stray, Wait};
use crate::assessment::{Assessor, Context, Evidence, Severity, Stall};
use crate::cluster::{Cluster, PodState, Text, Workload, WorkloadKind};
use crate::findings::wording::pods::{ailing, state};
use crate::findings::wording::running;
use crate::findings::{Code, Finding, Fix, Judgement, Stuck};
use crate::scheduler::WorkLimit;
use crate::settings::Settings;
use crate::simulate::named_pod::NamedPod;

#[derive(Default)]
pub struct Answer {
    pub is_stuck: bool,
    /// A sentence or two, without the subject's name.
    pub state: String,
    pub findings: Vec<Finding>,
    /// For the pod that has no node.
    pub lines: Vec<Line>,
}

/// What `audit` makes of a workload, or of the owner of other pods.
#[derive(Default)]
struct Standing {
    is_stuck: bool,
    /// What the cluster says, and then what the model does.
    reported: Option<Finding>,
    forecast: Option<Finding>,
    lingering: Option<Finding>,
    /// The pod that the cluster shows to be in trouble.
    culprit: Option<Text>,
    /// That pod does not get ready, and the model knows no other cause. Any Pending one only waits behind it.
    has_only_a_failing_pod: bool,
    /// What its pods wait for, if the scheduler has refused them and it is not stuck.
    wait: Option<Wait>,
}

impl Standing {
    fn of_workload(cluster: &Cluster, settings: &Settings, workload: &Workload) -> Self {
        assess_stored(cluster, settings, workload, |assessor: &Assessor| {
            let judgement = Judgement::of(assessor).with_fixes(assessor);
            let Stuck { forecast, reported } = Stuck::of(assessor, &judgement);
            let stalls_now = judgement.stall().is_some_and(Stall::is_immediate);
            let evidence = Evidence::against(assessor, stalls_now);
            let wait = match workload.api().runs_once {
                _ if awaits_new_nodes(assessor) => Wait::NewNode,
                true => Wait::Batch,
                false => Wait::Rollout,
            };
            // A mere risk would distract from what holds it up now, unless it is likely the reason for that.
            let is_told = |finding: &Finding| stalls_now || reported.is_none() || finding.code == Code::OtherOs;
            let finding = judgement.finding.filter(|finding| forecast.is_some() && is_told(finding));
            Self {
                is_stuck: forecast
                    .iter()
                    .chain(reported.as_ref().map(|(it, _)| it))
                    .any(|it| *it == Severity::StuckNow),
                reported: reported.map(|(_, finding)| finding),
                forecast: finding,
                lingering: running::lingering(settings, workload, &Ailing::all_of(cluster, workload)),
                has_only_a_failing_pod: !stalls_now && is_unready(evidence.as_ref()),
                culprit: evidence.and_then(Evidence::into_pod),
                wait: Some(wait),
            }
        })
    }

    fn of_stray(context: Context, stray: &Stray) -> Self {
        let (evidence, workload) = (stray.evidence(context), stray.as_a_workload());
        Self {
            is_stuck: evidence.is_some(),
            reported: evidence.as_ref().map(|evidence| running::stuck_reported(context.settings, &workload, evidence)),
            lingering: running::lingering(context.settings, &workload, &stray.ailing(context.cluster)),
            culprit: evidence.and_then(Evidence::into_pod),
            ..Self::default()
        }
    }
}

fn is_unready(evidence: Option<&Evidence>) -> bool {
    matches!(evidence, Some(Evidence::Ailing { pod: Ailing { ailment: Ailment::Unready(_), .. }, .. }))
}

/// `None` if the cluster has no such object, or only one that has finished. The cluster is left as it was.
pub fn why(cluster: &mut Cluster, settings: &Settings, subject: &Subject) -> Option<Answer> {
    let Subject { kind, namespace, name } = subject;
    if kind == "Pod" {
        return of_a_pod(cluster, settings, namespace, name);
    }
    let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::FULL) };
    let stored = subject.workload_id().and_then(|id| cluster.workload(namespace, &id));
    // A ReplicaSet fares as its Deployment does.
    let stored = stored.or_else(|| {
        let made = cluster.pods.in_namespace(namespace).find(|it| (&*it.owner.kind, &it.owner.name) == (kind, name))?;
        cluster.owning_workload(namespace, &made.owner)
    });
    let (standing, pods) = match stored {
        Some(workload) => (Standing::of_workload(cluster, settings, workload), pods_of(cluster, workload)),
        None => {
            let stray = subject.stray(cluster)?;
            (Standing::of_stray(context, &stray), Vec::from_iter(stray.pods))
        }
    };
    let state_of = |pod: &Text| cluster.pods.named(namespace, pod).map_or(PodState::Terminating, |(_, it)| it.state);
    let mut state = state::of_pods(stored, pods.iter().map(state_of));
    let is_unbound = |pod: &&Text| state_of(pod) == PodState::Unbound;
    let unbound = standing.culprit.iter().chain(&pods).find(is_unbound).cloned();
    if !standing.is_stuck {
        let slow = pods.iter().filter(|pod| state_of(pod) != PodState::Ready).min_by_key(|pod| !is_unbound(pod));
        state.extend(
            slow.and_then(|pod| Some(format!(" Pod {pod} {}", state_of_a_pod(context, namespace, pod, &standing)?.0))),
        );
    }
    Some(answer(cluster, settings, namespace, unbound, standing, state))
}

/// Sorted. A CronJob has those of its Jobs.
fn pods_of(cluster: &Cluster, workload: &Workload) -> Vec<Text> {
    let jobs = cluster.jobs_of(workload).filter(|_| workload.id.kind == WorkloadKind::CronJob);
    let groups = jobs.chain([workload]).flat_map(|it| cluster.pods.of_workload(&it.namespace, &it.id));
    let mut pods: Vec<_> = groups.flat_map(|group| cluster.pods.names_in(group, |_| true)).collect();
    pods.extend(Ailing::all_of(cluster, workload).into_iter().map(|pod| pod.name));
    pods.sort_unstable();
    pods.dedup();
    pods
}

fn of_a_pod(cluster: &mut Cluster, settings: &Settings, namespace: &Text, name: &Text) -> Option<Answer> {
    let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::FULL) };
    let stored = cluster.pods.named(namespace, name);
    let owner = stored.map(|(group, _)| &group.owner).or(cluster.lingering.get(namespace, name).map(|it| &it.owner))?;
    let workload = cluster.owning_workload(namespace, owner);
    let standing = workload.map(|it| Standing::of_workload(cluster, settings, it)).unwrap_or_default();
    let (state, is_stuck) = state_of_a_pod(context, namespace, name, &standing)?;
    let state = format!("It {state}{}", state::owned_by(namespace, name, owner));
    let ailing = Ailing::named(cluster, namespace, name).filter(|it| !it.node.is_empty() || it.is_stuck);
    match ailing {
        _ if !is_stuck => Some(Answer { state, ..Answer::default() }),
        Some(pod) => {
            let own = standing.reported.filter(|_| standing.culprit.as_ref() == Some(name));
            let finding = own.unwrap_or_else(|| ailing::finding(settings, Code::StuckReported, "", namespace, &pod));
            Some(Answer { is_stuck, state, findings: vec![finding], lines: Vec::new() })
        }
        None => {
            let standing = Standing { is_stuck, lingering: None, ..standing };
            Some(answer(cluster, settings, namespace, Some(name.clone()), standing, state))
        }
    }
}

/// What follows its name, and whether it is stuck. `standing` is its workload's.
fn state_of_a_pod(context: Context, namespace: &Text, name: &Text, standing: &Standing) -> Option<(String, bool)> {
    let cluster = context.cluster;
    let is_the_culprit = standing.culprit.as_ref() == Some(name);
    if let Some(pod) = Ailing::named(cluster, namespace, name).filter(|it| !it.node.is_empty() || it.is_stuck) {
        let is_stuck = pod.is_stuck || is_the_culprit;
        return Some((state::of_an_ailing_pod(&pod, is_stuck, cluster.present), is_stuck));
    }
    let (group, member) = cluster.pods.named(namespace, name)?;
    if let Some(node) = member.node() {
        return Some((format!("runs on {}, and is ready.", cluster.nodes.name(node)), false));
    }
    let is_like_the_culprit =
        standing.culprit.iter().filter_map(|it| cluster.pods.named(namespace, it)).any(|it| it.0.id == group.id);
    let wait = match (Wait::of(context, group, member), standing.is_stuck) {
        (_, true) if is_like_the_culprit => None,
        (wait, true) => wait,
        (wait, false) => wait.or(standing.wait),
    };
    Some((state::of_a_pending_pod(member.since, cluster.present, wait), wait.is_none()))
}

/// Adds what keeps the `unbound` pod from each node, if that is what it is stuck on.
fn answer(
    cluster: &mut Cluster,
    settings: &Settings,
    namespace: &Text,
    unbound: Option<Text>,
    standing: Standing,
    state: String,
) -> Answer {
    let Standing { is_stuck, mut reported, mut forecast, lingering, culprit, has_only_a_failing_pod, .. } = standing;
    let pod = unbound.filter(|_| is_stuck && !has_only_a_failing_pod);
    let pod =
        pod.and_then(|name| Some(NamedPod { pod: cluster.pod(namespace, &name)?, namespace: namespace.clone(), name }));
    let has_fixes = forecast.as_ref().is_some_and(|it| !it.fixes.is_empty());
    // All that it would say is what the scheduler does.
    reported
        .take_if(|_| pod.is_some() && culprit.is_some_and(|it| cluster.unschedulable.get(namespace, &it).is_some()));
    let is_unattended =
        pod.as_ref().is_some_and(|it| Ailing::named(cluster, namespace, &it.name).is_some_and(|it| it.is_stuck));
    let explained = pod.filter(|_| !is_unattended).and_then(|pod| pending::explain(cluster, settings, &pod, has_fixes));
    let (mut own, further, lines) = explained.map(|it| (Some(it.finding), it.further, it.lines)).unwrap_or_default();
    // The workload's finding would only repeat the pod's.
    if let Some(own) = &mut own {
        own.fixes.extend(forecast.take_if(|it| it.code == own.code).into_iter().flat_map(|it| it.fixes));
        own.fixes.sort_by_key(Fix::rank);
    }
    let findings = reported.into_iter().chain(own).chain(further).chain(forecast).chain(lingering);
    Answer { is_stuck, state, findings: findings.collect(), lines }
}
