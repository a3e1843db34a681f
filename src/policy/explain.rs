//! Puts a stall into words: the numbers, the cause and the way out.

use super::assessor::{Assessor, Stall};
use super::cause::rule_of;
use super::finding::{Code, Finding, counted};
use crate::cluster::quantity::display;
use crate::cluster::strategy::Amount;
use crate::cluster::topology::{NodeSet, Topology};
use crate::cluster::workload::WorkloadKind;
use crate::placement::counting::{Crowd, most_pods};
use crate::placement::rules::{Contested, Refusal, Scope};
use crate::placement::scene::{KindSet, Rule};
use crate::rollout::{Note, Phase, Simulation, Verdict};

/// The same thing said in full, and for a warning.
struct Reason {
    long: String,
    short: String,
}

impl Reason {
    fn plain(text: String) -> Self {
        Self { long: text.clone(), short: text }
    }
}

/// The finding for a stall, without its fixes.
pub fn finding(assessor: &Assessor, stall: &Stall, causes: &[Rule]) -> Finding {
    let simulation = assessor.today.after_preemption();
    let fits_nowhere = simulation.is_some_and(|it| !it.scene.fits_alone(it.kind(Phase::Apply)));
    let is_rollout = stall.phase == Phase::NextRollout
        || (simulation.is_some_and(Simulation::has_old_pods) && stall.verdicts.turnover != Verdict::Completes);
    let code = match &stall.verdicts.note {
        Some(Note::Rejected(_)) => Code::PodRejected,
        Some(Note::SingleNodeVolume(_)) => Code::SingleNodeVolume,
        Some(Note::DeadNodes(_)) => Code::DeadNodes,
        _ if !stall.certain => Code::RolloutMayStall,
        _ if fits_nowhere && stall.phase == Phase::Apply && !stall.self_inflicted => Code::NoNodeFits,
        _ if causes == [Rule::Quota] => Code::QuotaExhausted,
        _ if !is_rollout => Code::ReplicasUnplaceable,
        _ if stall.self_inflicted => Code::RolloutDeadlock,
        _ => Code::RolloutBlocked,
    };

    let reasons = match (stall.verdicts.note.as_ref().and_then(|note| reason_of_note(note, stall)), simulation) {
        (Some(reason), _) => vec![reason],
        (None, Some(simulation)) => {
            let teller = Teller::new(simulation, stall);
            let causes = if code == Code::NoNodeFits { &[] } else { causes };
            let told: Vec<_> = causes.iter().filter_map(|&rule| teller.reason(rule)).collect();
            if told.is_empty() { vec![teller.no_node()] } else { told }
        }
        (None, None) => Vec::new(),
    };
    let headline = headline(assessor, stall, code, is_rollout);
    let shorts: Vec<_> = reasons.iter().map(|reason| reason.short.as_str()).collect();
    let mut message = format!("{headline}.");
    let waits =
        waiting(assessor, stall).filter(|_| is_rollout && !matches!(code, Code::NoNodeFits | Code::PodRejected));
    for sentence in reasons.iter().map(|reason| &reason.long).chain(&waits) {
        let (first, rest) = sentence.split_at(sentence.ceil_char_boundary(1));
        message.extend([" ", &first.to_uppercase(), rest, "."]);
    }
    let at = match causes.first().filter(|_| code != Code::NoNodeFits) {
        Some(Rule::AntiAffinity) => "/spec/template/spec/affinity/podAntiAffinity",
        Some(Rule::Affinity) => "/spec/template/spec/affinity/podAffinity",
        Some(Rule::Spread) => "/spec/template/spec/topologySpreadConstraints",
        Some(Rule::Volume) => "/spec/template/spec/volumes",
        Some(Rule::HostPort) => "/spec/template/spec/containers/0/ports",
        Some(Rule::Resources) => "/spec/template/spec/containers/0/resources",
        Some(Rule::Quota) => "/spec/replicas",
        None => "/spec/template/spec",
    };
    Finding { summary: format!("{headline}: {}.", shorts.join("; ")), at: at.into(), ..Finding::new(code, message) }
}

fn headline(assessor: &Assessor, stall: &Stall, code: Code, is_rollout: bool) -> String {
    let workload = assessor.workload();
    let would = if stall.certain { "would" } else { "may" };
    let pods = if workload.id.kind == WorkloadKind::DaemonSet {
        "pods".into()
    } else {
        counted(stall.plan.replicas, "replica")
    };
    let text = match stall.phase {
        _ if matches!(code, Code::NoNodeFits | Code::PodRejected) => format!("{workload} could start no new pod"),
        Phase::NextRollout if stall.self_inflicted => format!("{workload} could never be updated"),
        Phase::NextRollout => format!("The next rollout of {workload} {would} hang"),
        Phase::Apply if is_rollout => format!("The rollout of {workload} {would} hang"),
        Phase::Apply => format!("{workload} {would} not run all its {pods}"),
    };
    if workload.paused { format!("{text} once resumed") } else { text }
}

/// Why no old pod makes way, if none may.
fn waiting(assessor: &Assessor, Stall { plan, .. }: &Stall) -> Option<String> {
    let (replicas, amount) = (plan.replicas, plan.strategy.max_unavailable);
    match assessor.workload().id.kind {
        WorkloadKind::Deployment if plan.strategy.unavailable(replicas) == 0 => {
            let rounded = if amount == Amount::Count(0) { String::new() } else { format!(" (0 of {replicas})") };
            Some(format!(
                "with maxUnavailable: {amount}{rounded} no old pod may stop until a {} pod runs",
                ordinal(replicas + 1)
            ))
        }
        WorkloadKind::DaemonSet if plan.strategy.is_rolling() && !plan.strategy.max_surge.is_zero() => {
            Some(format!("with maxSurge: {} each new pod must start beside the old one", plan.strategy.max_surge))
        }
        _ => None,
    }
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

fn reason_of_note(note: &Note, stall: &Stall) -> Option<Reason> {
    Some(match note {
        Note::Unmodelled(_) => return None,
        Note::Rejected(why) => {
            Reason { long: format!("the API server would refuse its pods: {why}"), short: why.clone() }
        }
        Note::DeadNodes(count) => {
            Reason::plain(format!("it waits for pods on {} that stopped reporting", counted(*count, "node")))
        }
        Note::UnreadyPod => {
            Reason::plain("an old pod is not ready, and OrderedReady waits until it is or you delete it".into())
        }
        Note::SingleNodeVolume(claim) => {
            let risk = if stall.certain { "its pods cannot share one" } else { "the scheduler may pick another" };
            let short = format!("claim {claim} (ReadWriteOnce) mounts on one node at a time, and {risk}");
            Reason { long: format!("{short}. A pod on a second node never starts"), short }
        }
    })
}

pub fn describe(refusal: &Refusal, count: usize) -> String {
    let [is, has, lacks] = if count == 1 { ["is", "has", "lacks"] } else { ["are", "have", "lack"] };
    match refusal {
        Refusal::NotSelected => format!("{is} outside its node selector or affinity"),
        Refusal::Cordoned => format!("{is} cordoned"),
        Refusal::Tainted(key) => format!("{is} tainted {key}"),
        Refusal::OutOfVolumeReach(claim) => format!("cannot reach the volume of claim {claim}"),
        Refusal::ClaimInUse(claim) => format!("cannot mount claim {claim}, which another pod holds"),
        Refusal::LacksKey(key) => format!("{lacks} the label {key}"),
        Refusal::PortTaken(port) => format!("{has} host port {port} taken"),
        Refusal::Avoided(key) => format!("{is} near other pods that its anti-affinity on {key} avoids"),
        Refusal::Repelled => format!("{is} closed by another pod's anti-affinity"),
        Refusal::NoCompanion => format!("{lacks} the pod that its affinity requires"),
        Refusal::Contested(Contested::Key(key) | Contested::TheirKey(key)) => {
            format!("{is} taken by its own pods (podAntiAffinity on {key})")
        }
        Refusal::Contested(Contested::Port(port)) => format!("{has} host port {port} taken by its own pods"),
        Refusal::Contested(Contested::Claim(claim)) => {
            format!("cannot mount claim {claim}, which one of its pods holds")
        }
        Refusal::Skewed(key) => format!("would break its spread over {key}"),
        Refusal::Lacks(resource) if resource == "pods" => format!("{is} full of pods"),
        Refusal::Lacks(resource) => format!("{lacks} {resource}"),
    }
}

fn domain_noun(topology: &Topology) -> &'static str {
    let last_word = topology.key.rsplit('/').next().unwrap_or_default();
    ["zone", "region", "rack"].into_iter().find(|word| last_word == *word).unwrap_or(match last_word {
        "hostname" => "node",
        _ => "domain",
    })
}

struct Teller<'s, 'a> {
    simulation: &'s Simulation<'a>,
    stall: &'s Stall,
    takers: NodeSet,
    /// "3 of 4 nodes".
    share: String,
    /// " (1 is cordoned)", or nothing.
    refusals: String,
    main_refusal: String,
}

impl<'s, 'a> Teller<'s, 'a> {
    fn new(simulation: &'s Simulation<'a>, stall: &'s Stall) -> Self {
        let (takers, refusals) = simulation.scene.survey(simulation.kind(Phase::Apply));
        let mut refusals: Vec<_> = refusals.iter().map(|(why, nodes)| (why, nodes.count_ones(..))).collect();
        // What the author chose is the least likely to be news.
        refusals.sort_by_key(|&(why, count)| (*why == Refusal::NotSelected, std::cmp::Reverse(count)));
        let told: Vec<_> =
            refusals.iter().take(5).map(|&(why, count)| format!("{count} {}", describe(why, count))).collect();
        let bracketed =
            |told: &[String]| if told.is_empty() { String::new() } else { format!(" ({})", told.join(", ")) };
        Self {
            share: format!("{} of {}", takers.count_ones(..), counted(simulation.question.nodes.count(), "node")),
            refusals: bracketed(&told),
            main_refusal: bracketed(&told[..told.len().min(1)]),
            simulation,
            stall,
            takers,
        }
    }

    fn with_nodes(&self, long: String, short: String) -> Reason {
        Reason { long: long + &self.refusals, short: short + &self.main_refusal }
    }

    fn no_node(&self) -> Reason {
        let text = format!("{} can take one", self.share);
        let spread = self.reason(Rule::Spread).filter(|_| !self.takers.is_clear());
        spread.unwrap_or_else(|| self.with_nodes(text.clone(), text))
    }

    fn pods(&self) -> String {
        match self.simulation.question.workload.id.kind {
            WorkloadKind::DaemonSet => "pods".into(),
            _ if self.stall.plan.replicas == 1 => "old and new pod".into(),
            _ => counted(self.stall.plan.replicas, "replica"),
        }
    }

    fn reason(&self, rule: Rule) -> Option<Reason> {
        let (scene, share) = (&self.simulation.scene, &self.share);
        let rules = scene.rules(self.simulation.kind(self.stall.phase));
        match rule {
            Rule::AntiAffinity | Rule::HostPort | Rule::Volume => self.conflict(rule),
            Rule::Spread => {
                let told = rules.standing.spreads.iter().map(|spread| {
                    let (noun, key, skew) = (domain_noun(spread.topology), &spread.topology.key, spread.max_skew());
                    let (all, usable) =
                        (counted(spread.domain_count, noun), spread.topology.domains_meeting(&self.takers));
                    let fewer = spread.constraint.min_domains.filter(|_| spread.too_few_domains);
                    let fewer = fewer.map(|least| format!(", fewer than minDomains: {least}")).unwrap_or_default();
                    format!("on {key} (maxSkew {skew}) counts {all}{fewer}, and {usable} can take a pod")
                });
                let told: Vec<_> = told.take(3).collect();
                let short = format!("its hard spread {}", told.first()?);
                Some(self.with_nodes(format!("its hard topology spread {}", told.join("; that ")), short))
            }
            Rule::Affinity => {
                let key = &rules.standing.affinity.first()?.topology.key;
                let text =
                    format!("its pods must sit beside matching pods (podAffinity on {key}), and {share} can take them");
                Some(self.with_nodes(text.clone(), text))
            }
            Rule::Resources => Some(self.resources()),
            Rule::Quota => {
                let kind = self.simulation.kind(Phase::Apply);
                let binding = scene.quota.iter().filter(|limit| limit.cost(kind) > 0);
                let (limit, pods) =
                    binding.map(|it| (it, it.room.max(0) / it.cost(kind))).min_by_key(|&(_, pods)| pods)?;
                let (name, resource, hard) = (&limit.quota, &limit.resource, display(&limit.resource, limit.hard));
                Some(Reason::plain(format!(
                    "ResourceQuota {name} ({resource}: {hard}) has room for {pods} of its pods"
                )))
            }
        }
    }

    fn conflict(&self, rule: Rule) -> Option<Reason> {
        let scene = &self.simulation.scene;
        let phases = [self.stall.phase, Phase::Apply].map(|phase| scene.rules(self.simulation.kind(phase)));
        let room_under = |scope| match scope {
            Scope::Domain(topology) => {
                topology.domains_meeting(&self.takers) + self.takers.difference_count(topology.carriers())
            }
            Scope::Node | Scope::Cluster => self.takers.count_ones(..),
        };
        let conflicts = phases.iter().flat_map(|rules| &rules.conflicts).filter(|it| rule_of(&it.about) == rule);
        let conflict = conflicts.min_by_key(|conflict| room_under(conflict.scope))?;
        let (pods, share) = (self.pods(), &self.share);
        let is_daemon_set = self.simulation.question.workload.id.kind == WorkloadKind::DaemonSet;
        let (noun, room) = match (&conflict.about, conflict.scope) {
            (_, Scope::Domain(topology)) => (domain_noun(topology), Some(room_under(conflict.scope))),
            (Contested::Key(key) | Contested::TheirKey(key), _) => {
                let noun = scene.setting.nodes.topology(key).map_or("node", domain_noun);
                (noun, (noun != "node").then(|| room_under(conflict.scope)))
            }
            _ => ("node", None),
        };
        let room = room.map_or_else(|| share.clone(), |room| counted(room, noun));
        let place = if noun == "node" { "on" } else { "in" };
        let (long, short) = match &conflict.about {
            Contested::Claim(claim) => {
                return Some(Reason::plain(format!("claim {claim} (ReadWriteOncePod) admits one pod at a time")));
            }
            Contested::Port(port) => {
                let text = format!("its {pods} each need host port {port}");
                (text.clone(), text)
            }
            Contested::Key(key) => (
                format!("its {pods} must run {place} different {noun}s (podAntiAffinity on {key})"),
                format!("its {pods} need different {noun}s"),
            ),
            Contested::TheirKey(key) => (
                format!(
                    "its running pods keep new ones out of their {noun}s (podAntiAffinity on {key} in their own template)"
                ),
                format!("its running pods' anti-affinity closes their {noun}s"),
            ),
        };
        if is_daemon_set {
            return Some(Reason { long, short });
        }
        Some(self.with_nodes(format!("{long}, and {room} can take them"), format!("{short}, and {room} can take them")))
    }

    fn resources(&self) -> Reason {
        let (scene, pod) = (&self.simulation.scene, self.simulation.kind(Phase::Apply));
        let asked = self.simulation.pod().shape.requests.iter().filter(|(_, amount)| **amount > 0).take(4);
        let asked: Vec<_> = asked.map(|(name, &amount)| format!("{} {name}", display(name, amount))).collect();
        let each = if asked.is_empty() {
            "each node takes only so many pods".into()
        } else {
            format!("each pod requests {}", asked.join(" and "))
        };
        let enough = u64::from(self.stall.plan.replicas) + 1;
        let room =
            most_pods(scene, Crowd { pod, movers: KindSet::of(pod), ..Crowd::default() }, enough).unwrap_or(enough);
        let text = match self.simulation.question.workload.id.kind {
            WorkloadKind::DaemonSet => format!("{each}, and {} can take one", self.share),
            _ if room < enough => format!("{each}, and the nodes have room for {room}"),
            _ => format!("{each}, and too little is free while the old pods run"),
        };
        self.with_nodes(text.clone(), text)
    }
}
