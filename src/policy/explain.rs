//! Puts a stall into words: the numbers, the cause and the way out.

use super::assessor::{Assessor, Stall};
use super::cause::{Causes, rule_of};
use super::finding::{Code, Finding, counted};
use crate::cluster::quantity::display;
use crate::cluster::strategy::Amount;
use crate::cluster::topology::{NodeId, NodeSet, Topology, ids};
use crate::cluster::workload::{Workload, WorkloadKind};
use crate::placement::counting::{Crowd, most_pods};
use crate::placement::rules::{Contested, Refusal, Scope};
use crate::placement::scene::{KindSet, Rule};
use crate::rollout::{Note, Phase, Simulation, Verdict};

const MOST_REFUSALS: usize = 5;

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
pub fn finding(assessor: &Assessor, stall: &Stall, causes: &Causes) -> Finding {
    let simulation = assessor.today.after_preemption();
    let fits_nowhere = simulation.is_some_and(|it| !it.scene.fits_alone(it.kind(Phase::Apply)));
    let is_rollout = stall.phase == Phase::NextRollout
        || (simulation.is_some_and(Simulation::has_old_pods) && stall.verdicts.turnover != Verdict::Completes);
    let code = match &stall.verdicts.note {
        Some(Note::Rejected(_)) => Code::PodRejected,
        Some(Note::SingleNodeVolume(_)) => Code::SingleNodeVolume,
        Some(Note::DeadNodes(_)) => Code::DeadNodes,
        _ if !stall.certain => Code::RolloutMayStall,
        _ if causes.main == [Rule::OutdatedPod] => Code::RolloutBlocked,
        _ if fits_nowhere && stall.phase == Phase::Apply && !stall.self_inflicted => Code::NoNodeFits,
        _ if causes.main == [Rule::Quota] => Code::QuotaExhausted,
        _ if !is_rollout => Code::ReplicasUnplaceable,
        _ if stall.self_inflicted => Code::RolloutDeadlock,
        _ => Code::RolloutBlocked,
    };

    let reasons = match (stall.verdicts.note.as_ref().and_then(|note| reason_of_note(note, stall)), simulation) {
        (Some(reason), _) => vec![reason],
        (None, Some(simulation)) => {
            let teller = Teller::new(simulation, stall, causes);
            let told: Vec<_> = match code {
                Code::NoNodeFits => teller.nowhere(),
                _ => causes.all().filter_map(|rule| teller.reason(rule)).collect(),
            };
            if told.is_empty() { vec![teller.no_node()] } else { told }
        }
        (None, None) => Vec::new(),
    };
    let headline = headline(assessor, stall, code, is_rollout);
    let shorts: Vec<_> = reasons.iter().map(|reason| reason.short.as_str()).filter(|short| !short.is_empty()).collect();
    let mut message = format!("{headline}.");
    let waits =
        waiting(assessor, stall).filter(|_| is_rollout && !matches!(code, Code::NoNodeFits | Code::PodRejected));
    let doubt = stall.doubt.as_ref().map(|doubt| format!("this is not certain: {doubt}"));
    for sentence in reasons.iter().map(|reason| &reason.long).chain(&waits).chain(&doubt) {
        let (first, rest) = sentence.split_at(sentence.ceil_char_boundary(1));
        message.extend([" ", &first.to_uppercase(), rest, "."]);
    }
    let at = match causes.main.first().filter(|_| code != Code::NoNodeFits) {
        Some(Rule::AntiAffinity) => "/spec/template/spec/affinity/podAntiAffinity",
        Some(Rule::Affinity) => "/spec/template/spec/affinity/podAffinity",
        Some(Rule::Spread) => "/spec/template/spec/topologySpreadConstraints",
        Some(Rule::Volume) => "/spec/template/spec/volumes",
        Some(Rule::HostPort) => "/spec/template/spec/containers/0/ports",
        Some(Rule::Resources) => "/spec/template/spec/containers/0/resources",
        Some(Rule::Quota) => "/spec/replicas",
        Some(Rule::OrdinalVolumes) => "/spec/volumeClaimTemplates",
        Some(Rule::OutdatedPod) | None => "/spec/template/spec",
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

/// "web-0, web-1 and web-2", for a StatefulSet's pods.
pub fn pod_names(workload: &Workload, ordinals: &[u32]) -> String {
    const MOST_NAMED: usize = 4;
    let mut names: Vec<_> =
        ordinals.iter().take(MOST_NAMED).map(|ordinal| format!("{}-{ordinal}", workload.id.name)).collect();
    names.extend((ordinals.len() > MOST_NAMED).then(|| format!("{} more", ordinals.len() - MOST_NAMED)));
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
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
    causes: &'s Causes,
    takers: NodeSet,
    refused: Vec<(Refusal, NodeSet)>,
    /// "3 of 4 nodes".
    share: String,
    /// " (1 is cordoned)", or nothing.
    refusals: String,
    main_refusal: String,
}

impl<'s, 'a> Teller<'s, 'a> {
    fn new(simulation: &'s Simulation<'a>, stall: &'s Stall, causes: &'s Causes) -> Self {
        let (takers, refused) = simulation.scene.survey(simulation.kind(Phase::Apply));
        let mut refusals: Vec<_> = refused.iter().map(|(why, nodes)| (why, nodes.count_ones(..))).collect();
        // What the author chose is the least likely to be news.
        refusals.sort_by_key(|&(why, count)| (*why == Refusal::NotSelected, std::cmp::Reverse(count)));
        let told: Vec<_> = refusals
            .iter()
            .take(MOST_REFUSALS)
            .map(|&(why, count)| format!("{count} {}", describe(why, count)))
            .collect();
        let bracketed =
            |told: &[String]| if told.is_empty() { String::new() } else { format!(" ({})", told.join(", ")) };
        Self {
            share: format!("{} of {}", takers.count_ones(..), counted(simulation.question.nodes.count(), "node")),
            refusals: bracketed(&told),
            main_refusal: bracketed(&told[..told.len().min(1)]),
            simulation,
            stall,
            causes,
            takers,
            refused,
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

    /// Why not even one pod starts. A node is counted under its first reason only, so the nearest one gets all of its.
    fn nowhere(&self) -> Vec<Reason> {
        let scene = &self.simulation.scene;
        let kind = self.simulation.kind(Phase::Apply);
        let nodes = self.simulation.question.nodes;
        let obstacles = scene.obstacles(kind);
        let obstacles_on =
            |node: NodeId| obstacles.iter().filter(move |(_, refusing)| refusing.contains(node as usize));
        let nearest = ids(nodes.all()).min_by_key(|&node| (obstacles_on(node).count(), nodes.name(node)));
        let several = nearest.filter(|&node| obstacles_on(node).count() > 1).map(|node| {
            let all: Vec<_> = obstacles_on(node).take(MOST_REFUSALS).map(|(why, _)| describe(why, 1)).collect();
            Reason {
                long: format!("the nearest is {}, which {}", nodes.name(node), all.join(" and ")),
                short: String::new(),
            }
        });
        let has_no_quota = scene.quota.iter().any(|limit| !limit.admits(kind, std::iter::empty()));
        let quota = has_no_quota.then(|| self.reason(Rule::Quota)).flatten();
        [self.no_node()].into_iter().chain(several).chain(quota).collect()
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
            Rule::OrdinalVolumes => self.ordinal_volumes(),
            Rule::OutdatedPod => {
                let ordinals = self.simulation.outdated_pending_ordinals();
                let names = pod_names(self.simulation.question.workload, &ordinals);
                let is = if ordinals.len() == 1 { "is" } else { "are" };
                Some(Reason::plain(format!(
                    "the controller waits for {names}, which {is} Pending with an earlier template"
                )))
            }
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
        if is_daemon_set || self.causes.main.contains(&Rule::OrdinalVolumes) {
            return Some(Reason { long, short });
        }
        Some(self.with_nodes(format!("{long}, and {room} can take them"), format!("{short}, and {room} can take them")))
    }

    /// The volumes that leave their pods the fewest nodes each.
    fn ordinal_volumes(&self) -> Option<Reason> {
        let pinned = self.simulation.pinned_ordinals(self.stall.plan);
        let crowding = |(ordinals, nodes): &&(Vec<u32>, NodeSet)| {
            (nodes.intersection_count(&self.takers) * 1000 / ordinals.len().max(1), ordinals.first().copied())
        };
        let (ordinals, nodes) = pinned.iter().min_by_key(crowding)?;
        let refused = self.refused.iter().map(|(why, refusing)| (why, refusing.intersection_count(nodes)));
        let refused: Vec<_> = refused
            .filter(|&(_, count)| count > 0)
            .map(|(why, count)| format!("{count} {}", describe(why, count)))
            .collect();
        let short = format!(
            "the {} of {} can be mounted on {}",
            if ordinals.len() == 1 { "volume" } else { "volumes" },
            pod_names(self.simulation.question.workload, ordinals),
            match nodes.count_ones(..) {
                0 => "no node".into(),
                count => format!("only {}", counted(count, "node")),
            }
        );
        Some(Reason::plain(if refused.is_empty() { short } else { format!("{short} ({})", refused.join(", ")) }))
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
