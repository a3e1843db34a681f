//! A stall: the headline, the numbers and the cause.

mod additions;
mod explainer;
pub mod storage;

pub use explainer::pod_names;

use explainer::{Explainer, Reason};

use super::notes;
use super::pods::ailing;
use crate::assessment::{Assessor, Diagnosis, Doubt, Stall};
use crate::cluster::{Additions, Amount, OS_KEY, StrategyType};
use crate::findings::{Code, Finding, counted};
use crate::kinds::controller::SurgeWait;
use crate::rollout::{Note, Phase, Plan, Simulation, Verdict};
use crate::scheduler::Rule;

/// It comes without its fixes.
pub fn finding(assessor: &Assessor, diagnosis: &Diagnosis) -> Finding {
    let Diagnosis { stall, causes, doubt, .. } = diagnosis;
    let simulation = assessor.today.after_preemption();
    let is_rollout = stall.phase == Phase::NextRollout
        || (simulation.is_some_and(Simulation::has_old_pods) && stall.forecast.turnover != Verdict::Completes);
    let code = code(diagnosis, simulation, is_rollout);
    let reasons = match (reason_of_note(assessor, stall), simulation) {
        (Some(reason), _) => vec![reason],
        (None, Some(simulation)) if code == Code::NoNodeFits => {
            Explainer::new(simulation, diagnosis).why_no_pod_starts(assessor.context.settings)
        }
        (None, Some(simulation)) => Explainer::new(simulation, diagnosis).causes(),
        (None, None) => Vec::new(),
    };

    let headline = headline(assessor, stall, code, is_rollout);
    let can_surge = is_rollout && !matches!(code, Code::NoNodeFits | Code::PodRejected | Code::OtherOs);
    let waits = if can_surge { surge_wait(assessor, stall.plan) } else { None };
    let doubt =
        doubt.as_ref().map(|doubt| format!("this is not certain: {}", notes::doubt(assessor.context.settings, doubt)));
    // The amounts in the message would not be those of the template.
    let is_about_room = causes.all().any(|rule| matches!(rule, Rule::Resources | Rule::Quota));
    let is_told = |additions: &&Additions| stall.rests_on_additions || (is_about_room && additions.change_resources());
    let added = assessor.additions().filter(is_told).map(additions::describe);
    let inferred = added.as_ref().map(|added| format!("this counts what admission adds to its pods: {added}"));
    let holds_up =
        assessor.workload().hook.map(|_| "as a hook, it holds up the release until that times out".to_owned());
    let mut message = format!("{headline}.");
    for sentence in
        reasons.iter().map(|reason| &reason.long).chain(&waits).chain(&inferred).chain(&holds_up).chain(&doubt)
    {
        let (first, rest) = sentence.split_at(sentence.ceil_char_boundary(1));
        message.extend([" ", &first.to_uppercase(), rest, "."]);
    }
    let shorts: Vec<_> = reasons.iter().filter_map(|reason| reason.short.as_deref()).collect();
    let at = field_of(match code {
        Code::NoNodeFits => None,
        Code::VolumeUnavailable if !assessor.workload().claim_templates().is_empty() => Some(&Rule::OrdinalVolumes),
        _ => causes.main.first(),
    });
    let added = added.map(|added| format!(" (admission adds {added})")).unwrap_or_default();
    // First, since a long warning loses its end, and nothing else tells the author why this was let in.
    let unless = match &diagnosis.doubt {
        Some(Doubt::Forbidden(kind)) => {
            format!(" (not certain: elbowroom may not list {})", kind.endpoint().resource())
        }
        _ => String::new(),
    };
    Finding {
        summary: format!("{headline}{unless}{added}: {}.", shorts.join("; ")),
        at: at.into(),
        ..Finding::new(code, message)
    }
}

fn code(Diagnosis { stall, causes, .. }: &Diagnosis, simulation: Option<&Simulation>, is_rollout: bool) -> Code {
    let fits_nowhere = || simulation.is_some_and(|simulation| !simulation.one_pod_fits());
    match &stall.forecast.note {
        Some(Note::Rejected(_)) => Code::PodRejected,
        Some(Note::SingleNodeVolume(_)) => Code::SingleNodeVolume,
        Some(Note::OtherOs(..)) => Code::OtherOs,
        Some(Note::DeadNodes(_)) => Code::DeadNodes,
        Some(Note::ClaimQuota(_)) => Code::QuotaExhausted,
        Some(Note::ScarceStorage) => Code::VolumeUnavailable,
        _ if causes.main == [Rule::Storage] => Code::VolumeUnavailable,
        _ if !stall.certain => Code::RolloutMayStall,
        _ if causes.main == [Rule::OutdatedPod] => Code::RolloutBlocked,
        _ if stall.phase == Phase::Apply && !stall.self_inflicted && fits_nowhere() => Code::NoNodeFits,
        _ if causes.main == [Rule::Quota] => Code::QuotaExhausted,
        _ if !is_rollout => Code::ReplicasUnplaceable,
        _ if stall.self_inflicted => Code::RolloutDeadlock,
        _ => Code::RolloutBlocked,
    }
}

fn field_of(cause: Option<&Rule>) -> &'static str {
    match cause {
        Some(Rule::AntiAffinity) => "/spec/template/spec/affinity/podAntiAffinity",
        Some(Rule::Affinity) => "/spec/template/spec/affinity/podAffinity",
        Some(Rule::Spread) => "/spec/template/spec/topologySpreadConstraints",
        Some(Rule::Volume | Rule::Storage) => "/spec/template/spec/volumes",
        Some(Rule::HostPort) => "/spec/template/spec/containers/0/ports",
        Some(Rule::Resources | Rule::Devices) => "/spec/template/spec/containers/0/resources",
        Some(Rule::Quota) => "/spec/replicas",
        Some(Rule::OrdinalVolumes) => "/spec/volumeClaimTemplates",
        Some(Rule::OutdatedPod | Rule::Startup) | None => "/spec/template/spec",
    }
}

fn headline(assessor: &Assessor, stall: &Stall, code: Code, is_rollout: bool) -> String {
    let workload = assessor.workload();
    let would = if stall.certain { "would" } else { "may" };
    let pods = if !workload.api().has_replicas { "pods".into() } else { counted(stall.plan.replicas, "replica") };
    let text = match stall.phase {
        _ if workload.known_as().0 == "Pod" => format!("{workload} {would} not run"),
        _ if workload.api().runs_once => {
            format!("{workload} {} start no pod", if stall.certain { "could" } else { "may" })
        }
        _ if matches!(code, Code::NoNodeFits | Code::PodRejected) => format!("{workload} could start no new pod"),
        Phase::NextRollout if stall.plan.strategy.kind == StrategyType::OnDelete => {
            format!("{workload} {would} not get its pods back once they are deleted (OnDelete)")
        }
        Phase::NextRollout if stall.self_inflicted => format!("{workload} could never be updated"),
        Phase::NextRollout if stall.forecast.apply == Verdict::MayStall => {
            format!("This rollout of {workload} may hang, and the next {would}")
        }
        Phase::NextRollout => format!("The next rollout of {workload} {would} hang"),
        Phase::Apply if is_rollout => format!("The rollout of {workload} {would} hang"),
        Phase::Apply if workload.api().has_replicas && stall.plan.replicas == 1 => {
            format!("{workload} {would} not run its replica")
        }
        Phase::Apply => format!("{workload} {would} not run all its {pods}"),
    };
    if workload.paused { format!("{text} once resumed") } else { text }
}

/// Why no old pod makes way, if none may.
fn surge_wait(assessor: &Assessor, plan: Plan) -> Option<String> {
    let Plan { replicas, strategy, .. } = plan;
    Some(match assessor.controller().surge_wait(assessor.workload(), plan)? {
        SurgeWait::OneMore => {
            let amount = strategy.max_unavailable;
            let rounded = if amount == Amount::Count(0) { String::new() } else { format!(" (0 of {replicas})") };
            format!(
                "with maxUnavailable: {amount}{rounded} no old pod may stop until a {} pod runs",
                ordinal(replicas + 1)
            )
        }
        SurgeWait::BesideStable { new, stable } => {
            format!("at its peak it runs {} beside {stable} stable", counted(new, "new pod"))
        }
        SurgeWait::BesideEach => {
            format!("with maxSurge: {} each new pod must start beside the old one", strategy.max_surge)
        }
    })
}

fn ordinal(number: u32) -> String {
    let suffix = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}

fn reason_of_note(assessor: &Assessor, stall: &Stall) -> Option<Reason> {
    let unready = |pod: &str| assessor.context.cluster.unready.get(&assessor.workload().namespace, pod);
    Some(match stall.forecast.note.as_ref()? {
        Note::Unmodelled(_) => return None,
        Note::Rejected(why) => {
            let why = notes::rejection(why);
            Reason { long: format!("the API server would refuse its pods: {why}"), short: Some(why) }
        }
        Note::DeadNodes(count) => {
            Reason::plain(format!("it waits for pods on {} that stopped reporting", counted(*count, "node")))
        }
        Note::ClaimQuota(shortage) => Reason::plain(storage::over_quota(shortage)),
        Note::ScarceStorage => Reason::plain(
            "each new volume fits the free storage that its driver publishes (CSIStorageCapacity), but not all of them do".into(),
        ),
        Note::WaitingPod { namespace, name } => {
            let pod = match format!("({namespace}/{name})") {
                named if *namespace == assessor.workload().namespace => named,
                named => assessor.context.settings.named_or(named, "of another namespace"),
            };
            Reason::plain(format!("a Pending pod {pod} is ahead of its new ones, and may take their place"))
        }
        Note::UnreadyPod(pod) => Reason::plain(format!(
            "old pod {pod} is not ready{}, and the controller waits until it is or you delete it",
            unready(pod).filter(|it| !it.reason.is_empty()).map(|it| format!(" ({})", it.reason)).unwrap_or_default()
        )),
        Note::FailingDaemon(pod) => {
            let short = format!("pod {pod} already {}", ailing::symptom(unready(pod)?));
            let long = format!("{short}, while others run. Its successor may too, and then counts against the update's limit for good");
            Reason { long, short: Some(short) }
        }
        Note::LingeringPod(pod) => {
            Reason::plain(format!("pod {pod} is still Terminating long after its grace period, and has no successor until it goes"))
        }
        Note::OtherOs(os, count) => {
            let nodes = format!("{} with {OS_KEY}={}", counted(*count, "node"), os.other().name());
            Reason::plain(match assessor.workload().template.spec.os.name {
                Some(_) => format!("its pods are for {} (os.name), and nothing keeps them off {nodes}", os.name()),
                None => format!("it also gets a pod on {nodes}, and nothing shows that its images run there"),
            })
        }
        Note::UnreadyBelowPartition => Reason::plain(
            "a pod below the partition is not ready and uses up maxUnavailable, so no other is replaced until it is"
                .into(),
        ),
        Note::SingleNodeVolume(claim) => {
            let risk = if stall.certain { "its pods cannot share one" } else { "the scheduler may pick another" };
            let short = format!("claim {claim} (ReadWriteOnce) mounts on one node at a time, and {risk}");
            Reason { long: format!("{short}. A pod on a second node never starts"), short: Some(short) }
        }
    })
}
