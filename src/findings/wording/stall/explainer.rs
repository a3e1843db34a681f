//! The numbers behind each cause of a stall.

use super::storage;
use crate::assessment::{Causes, Diagnosis, Stall};
use crate::cluster::fields::quantity::display;
use crate::cluster::{NodeId, NodeSet, StrategyType, Workload, ids};
use crate::findings::counted;
use crate::findings::wording::lists::some_of;
use crate::findings::wording::refusals::{describe, domain_noun};
use crate::kinds::controller_of;
use crate::prove::Contenders;
use crate::prove::bounds::most_pods;
use crate::rollout::storage::supplies;
use crate::rollout::{Phase, Simulation};
use crate::scheduler::constraints::Exclusions;
use crate::scheduler::devices::{Demand, demands};
use crate::scheduler::{Conflict, Contested, Refusal, Refusals, Rule};
use crate::settings::Settings;

const MOST_REFUSALS: usize = 5;

/// The same thing said in full, and for a warning.
pub struct Reason {
    pub long: String,
    pub short: Option<String>,
}

impl Reason {
    pub fn plain(text: String) -> Self {
        Self { long: text.clone(), short: Some(text) }
    }
}

/// "web-0, web-1 and web-2", for a StatefulSet's pods.
pub fn pod_names(workload: &Workload, ordinals: &[u32]) -> String {
    const MOST_NAMED: usize = 4;
    some_of(ordinals.iter().map(|ordinal| format!("{}-{ordinal}", workload.id.name)), MOST_NAMED)
}

/// " (1 is cordoned, 2 lack cpu)", or nothing.
fn bracketed<'r>(refusals: impl Iterator<Item = (&'r Refusal, usize)>) -> String {
    let told: Vec<_> = refusals.map(|(why, count)| format!("{count} {}", describe(why, count))).collect();
    if told.is_empty() { String::new() } else { format!(" ({})", told.join(", ")) }
}

pub struct Explainer<'s, 'a> {
    simulation: &'s Simulation<'a>,
    stall: &'s Stall,
    causes: &'s Causes,
    /// The nodes that could hold a pod if the workload had no other, and why the rest could not.
    feasible: NodeSet,
    refusals: Refusals,
    /// "3 of 4 nodes".
    share: String,
}

impl<'s, 'a> Explainer<'s, 'a> {
    pub fn new(simulation: &'s Simulation<'a>, Diagnosis { stall, causes, .. }: &'s Diagnosis) -> Self {
        let Exclusions { open: feasible, refusals, .. } = simulation.model.survey(simulation.incoming(Phase::Apply));
        let share = format!("{} of {}", feasible.count_ones(..), counted(simulation.question.nodes.count(), "node"));
        Self { simulation, stall, causes, feasible, refusals, share }
    }

    pub fn causes(&self) -> Vec<Reason> {
        let told: Vec<_> = self.causes.all().filter_map(|rule| self.reason(rule)).collect();
        if told.is_empty() { vec![self.no_node()] } else { told }
    }

    /// A node is counted under its first reason only, so all reasons are listed for the node that has the fewest.
    pub fn why_no_pod_starts(&self, settings: &Settings) -> Vec<Reason> {
        let model = &self.simulation.model;
        let pod = self.simulation.incoming(Phase::Apply);
        let nodes = self.simulation.question.nodes;
        let obstacles = model.obstacles(pod);
        let obstacles_on =
            |node: NodeId| obstacles.iter().filter(move |(_, refusing)| refusing.contains(node as usize));
        let nearest = ids(nodes.all()).min_by_key(|&node| (obstacles_on(node).count(), nodes.name(node)));
        let several = nearest.filter(|&node| obstacles_on(node).count() > 1).map(|node| {
            let all: Vec<_> = obstacles_on(node).take(MOST_REFUSALS).map(|(why, _)| describe(why, 1)).collect();
            let nearest = settings.named_or(format_args!("is {}, which", nodes.name(node)), "node");
            Reason { long: format!("the nearest {nearest} {}", all.join(" and ")), short: None }
        });
        let has_no_quota = model.quota.iter().any(|limit| !limit.admits(pod, std::iter::empty()));
        let quota = if has_no_quota { self.quota() } else { None };
        [self.no_node()].into_iter().chain(several).chain(quota).collect()
    }

    fn workload(&self) -> &'a Workload {
        self.simulation.question.workload
    }

    /// Adds why the other nodes refuse it: the main reason for a warning, and a few in full.
    fn with_nodes(&self, long: String, short: String) -> Reason {
        let mut counted: Vec<_> = self.refusals.iter().map(|(why, nodes)| (why, nodes.count_ones(..))).collect();
        // Nodes outside the author's own selector are listed last.
        counted.sort_by_key(|&(why, count)| (*why == Refusal::NotSelected, std::cmp::Reverse(count)));
        let first = |most| bracketed(counted.iter().copied().take(most));
        Reason { long: long + &first(MOST_REFUSALS), short: Some(short + &first(1)) }
    }

    fn no_node(&self) -> Reason {
        let text = format!("{} can take one", self.share);
        match self.spread() {
            Some(spread) if !self.feasible.is_clear() => spread,
            _ => self.with_nodes(text.clone(), text),
        }
    }

    fn reason(&self, rule: Rule) -> Option<Reason> {
        match rule {
            Rule::AntiAffinity | Rule::HostPort | Rule::Volume => self.conflict(rule),
            Rule::Spread => self.spread(),
            Rule::Affinity => self.affinity(),
            Rule::Resources => Some(self.resources()),
            Rule::Devices => Some(self.devices()),
            Rule::Quota => self.quota(),
            Rule::Storage => self.storage(),
            Rule::OrdinalVolumes => self.ordinal_volumes(),
            Rule::OutdatedPod => Some(self.outdated_pods()),
            Rule::Startup => None,
        }
    }

    fn spread(&self) -> Option<Reason> {
        let told = self.simulation.constraints(self.stall.phase).skews().map(|skew| {
            let domains = &skew.domains;
            let all = counted(domains.count, domain_noun(domains.topology));
            let usable = domains.topology.domains_meeting(&self.feasible);
            let fewer = match domains.written.min_domains {
                Some(least) if domains.are_too_few => format!(", fewer than minDomains: {least}"),
                _ => String::new(),
            };
            format!(
                "on {} (maxSkew {}) counts {all}{fewer}, and {usable} can take a pod",
                domains.topology.key,
                domains.max_skew()
            )
        });
        let told: Vec<_> = told.take(3).collect();
        let short = format!("its hard spread {}", told.first()?);
        Some(self.with_nodes(format!("its hard topology spread {}", told.join("; that ")), short))
    }

    fn affinity(&self) -> Option<Reason> {
        let key = &self.simulation.constraints(self.stall.phase).affinity()?.terms.first()?.topology.key;
        let text =
            format!("its pods must sit beside matching pods (podAffinity on {key}), and {} can take them", self.share);
        Some(self.with_nodes(text.clone(), text))
    }

    fn quota(&self) -> Option<Reason> {
        let pod = self.simulation.incoming(Phase::Apply);
        let binding = self.simulation.model.quota.iter().filter(|limit| limit.cost(pod) > 0);
        let (limit, pods) =
            binding.map(|limit| (limit, limit.room.max(0) / limit.cost(pod))).min_by_key(|&(_, pods)| pods)?;
        let hard = display(&limit.resource, limit.hard);
        Some(Reason::plain(format!(
            "ResourceQuota {} ({}: {hard}) has room for {pods} of its pods",
            limit.quota, limit.resource
        )))
    }

    fn storage(&self) -> Option<Reason> {
        let all = self.simulation.question.nodes.all();
        if self.refusals.iter().any(|(why, _)| matches!(why, Refusal::LacksDriver(_))) {
            let text = format!("its volumes need their driver on the node, and {} can take a pod", self.share);
            return Some(self.with_nodes(text.clone(), text));
        }
        let attaches = self.simulation.question.cluster.storage_nodes.has_attach_limits();
        // A provisioner that serves every node is the lesser suspect.
        let suspects =
            supplies(self.simulation).into_iter().filter(|(_, supply)| !(attaches && supply.follows_pods_to(all)));
        match suspects.min_by_key(|(_, supply)| (supply.is_provisioned(), supply.reach().count_ones(..))) {
            Some((wanted, supply)) => Some(Reason::plain(storage::shortage(self.simulation, &wanted, &supply))),
            None => {
                let text = format!(
                    "each node attaches only so many volumes (see its CSINode), and {} can take a pod",
                    self.share
                );
                Some(self.with_nodes(text.clone(), text))
            }
        }
    }

    fn outdated_pods(&self) -> Reason {
        let ordinals = self.simulation.outdated_pending_ordinals();
        let names = pod_names(self.workload(), &ordinals);
        let is = if ordinals.len() == 1 { "is" } else { "are" };
        Reason::plain(format!("the controller waits for {names}, which {is} Pending with an earlier template"))
    }

    /// Describes the conflict of this rule that leaves room for the fewest pods.
    fn conflict(&self, rule: Rule) -> Option<Reason> {
        let conflicts = [self.stall.phase, Phase::Apply]
            .into_iter()
            .flat_map(|phase| self.simulation.constraints(phase).conflicts());
        let conflict = conflicts
            .filter(|conflict| conflict.about.rule() == rule)
            .min_by_key(|conflict| conflict.room_among(&self.feasible))?;
        let pods = match self.stall.plan.replicas {
            _ if !self.workload().api().has_replicas => "pods".into(),
            1 => "old and new pod".into(),
            replicas => counted(replicas, "replica"),
        };
        let (noun, room) = self.room_under(conflict);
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
        if !self.workload().api().has_replicas || self.causes.main.contains(&Rule::OrdinalVolumes) {
            return Some(Reason { long, short: Some(short) });
        }
        Some(self.with_nodes(format!("{long}, and {room} can take them"), format!("{short}, and {room} can take them")))
    }

    /// What a conflict's scope is called, and "2 zones" or "3 of 4 nodes" for those that can take a pod.
    fn room_under(&self, conflict: &Conflict) -> (&'static str, String) {
        let noun = match &conflict.about {
            Contested::Key(key) | Contested::TheirKey(key) => {
                self.simulation.question.nodes.topology(key).map_or("node", domain_noun)
            }
            Contested::Port(_) | Contested::Claim(_) => "node",
        };
        let is_by_node = noun == "node" && conflict.topology().is_none();
        (noun, if is_by_node { self.share.clone() } else { counted(conflict.room_among(&self.feasible), noun) })
    }

    /// The volumes that leave their pods the fewest nodes each.
    fn ordinal_volumes(&self) -> Option<Reason> {
        let pinned = controller_of(self.workload()).pinned_ordinals(self.simulation, self.stall.plan);
        let nodes_per_thousand_pods = |(ordinals, nodes): &&(Vec<u32>, NodeSet)| {
            (nodes.intersection_count(&self.feasible) * 1000 / ordinals.len().max(1), ordinals.first().copied())
        };
        let (ordinals, nodes) = pinned.iter().min_by_key(nodes_per_thousand_pods)?;
        let refusals = self.refusals.iter().map(|(why, refusing)| (why, refusing.intersection_count(nodes)));
        Some(Reason::plain(format!(
            "the {} of {} can be mounted on {}{}",
            if ordinals.len() == 1 { "volume" } else { "volumes" },
            pod_names(self.workload(), ordinals),
            match nodes.count_ones(..) {
                0 => "no node".into(),
                count => format!("only {}", counted(count, "node")),
            },
            bracketed(refusals.filter(|&(_, count)| count > 0))
        )))
    }

    fn devices(&self) -> Reason {
        let asked = demands(self.simulation.question.cluster, &self.workload().namespace, &self.simulation.pod().shape);
        let asked = asked.iter().take(4).map(|Demand { class_name, count, resource, .. }| match resource {
            Some(resource) => format!("{count} {resource}"),
            None => format!("{} of DeviceClass {class_name}", counted(*count, "device")),
        });
        self.room_where(format!("each pod needs {}", asked.collect::<Vec<_>>().join(" and ")))
    }

    fn resources(&self) -> Reason {
        let asked = self.simulation.pod().shape.requests.iter().filter(|(_, amount)| **amount > 0).take(4);
        let asked: Vec<_> = asked.map(|(name, &amount)| format!("{} {name}", display(name, amount))).collect();
        let each = if asked.is_empty() {
            "each node takes only so many pods".into()
        } else {
            format!("each pod requests {}", asked.join(" and "))
        };
        self.room_where(each)
    }

    /// Adds how many pods have room, to what `each` takes.
    fn room_where(&self, each: String) -> Reason {
        let peak = controller_of(self.workload()).peak(self.workload(), self.stall.plan);
        let enough = u64::from(peak).max(u64::from(self.stall.plan.replicas) + 1);
        let new_alone = Contenders::alone(self.simulation.incoming(Phase::Apply));
        let text = match most_pods(&self.simulation.model, new_alone, enough).unwrap_or(enough) {
            _ if !self.workload().api().has_replicas => format!("{each}, and {} can take one", self.share),
            room if room < enough => format!("{each}, and the nodes have room for {room}"),
            _ if self.stall.plan.strategy.kind == StrategyType::OnDelete => each,
            _ => format!("{each}, and too little is free while the old pods run"),
        };
        self.with_nodes(text.clone(), text)
    }
}
