//! The scheduler's filters for one kind of pod, compiled against a scene.

use std::rc::Rc;

use super::admission::Blueprint;
use super::scene::{KindId, KindSet, PodKind, Rule, Setting};
use super::spread::Spread;
use super::{host_ports, node_affinity, pod_affinity, taints, volumes};
use crate::cluster::labels::Text;
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pod_spec::{Inclusion, PodTerm};
use crate::cluster::topology::{NodeSet, Topology};

/// Why a node refuses a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NotSelected,
    Cordoned,
    Tainted(Text),
    OutOfVolumeReach(Text),
    ClaimInUse(Text),
    LacksKey(Text),
    PortTaken(u16),
    /// By the pod's own anti-affinity on this key.
    Avoided(Text),
    Repelled,
    NoCompanion,
    Lacks(Text),
    /// By one of the workload's own pods.
    Contested(Contested),
    Skewed(Text),
}

/// The part of the rules that is the same for every revision of a template.
pub struct Standing<'a> {
    /// The nodes that pass every filter in `refusals`.
    pub open: NodeSet,
    /// Each refused node appears once, under the first reason.
    pub refusals: Vec<(Refusal, NodeSet)>,
    pub spreads: Vec<Spread<'a>>,
    /// Empty without required affinity.
    pub affinity: Vec<Anchors<'a>>,
    /// Lists a node under every reason instead, which only an explanation needs.
    tells_all: bool,
}

pub struct Anchors<'a> {
    pub topology: &'a Topology,
    /// The nodes whose domain holds another workload's matching pod.
    pub nodes: NodeSet,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Node,
    Domain(&'a Topology),
    Cluster,
}

/// The workload's own pods of these kinds keep the pod out of their scope.
pub struct Conflict<'a> {
    pub scope: Scope<'a>,
    pub kinds: KindSet,
    pub about: Contested,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Contested {
    /// Anti-affinity on this key, in the pod's own spec.
    Key(Text),
    /// Anti-affinity on this key, in the other pods' spec only.
    TheirKey(Text),
    Port(u16),
    Claim(Text),
}

/// Which of the workload's own pods a spread or affinity rule matches.
#[derive(Clone, Copy, Default)]
pub struct Matched {
    pub kinds: KindSet,
    pub itself: bool,
}

pub struct Rules<'a> {
    pub standing: Rc<Standing<'a>>,
    pub conflicts: Vec<Conflict<'a>>,
    /// One for each of `standing.spreads`.
    pub counted: Vec<Matched>,
    pub companions: Matched,
}

impl<'a> Standing<'a> {
    pub fn new(setting: &Setting<'a>, pod: &Blueprint<'a>, tells_all: bool) -> Self {
        let Setting { cluster, nodes, lens, .. } = *setting;
        let mut standing = Self {
            open: nodes.all().clone(),
            refusals: Vec::new(),
            spreads: Vec::new(),
            affinity: Vec::new(),
            tells_all,
        };
        let selected = node_affinity::selected(nodes, pod);
        standing.keep(Refusal::NotSelected, &selected);

        let mut untainted = nodes.all().clone();
        if !lens.lifted && !taints::tolerates_cordon(pod) {
            standing.refuse(Refusal::Cordoned, nodes.cordoned());
        }
        for (taint, tainted) in taints::untolerated(nodes, pod) {
            if !(lens.lifted && taints::is_passing(cluster, taint)) {
                standing.refuse(Refusal::Tainted(taint.key.clone()), tainted);
                untainted.difference_with(tainted);
            }
        }
        standing.add_volumes(setting, &pod.shape);
        for port in pod.shape.ports.iter().take_while(|_| setting.can_afford_a_rule()) {
            standing.refuse(Refusal::PortTaken(port.port), &host_ports::taken(setting, port));
        }
        // The kubelet, which alone sees a pod that names its node, knows nothing of the rest.
        if pod.spec.node_name.is_empty() {
            standing.add_spreads(setting, pod, &selected, &untainted);
            standing.add_affinity(setting, pod);
            for term in pod.shape.repels.iter().take_while(|_| setting.can_afford_a_rule()) {
                let avoided = pod_affinity::avoided(setting, &pod.shape, term);
                standing.refuse(Refusal::Avoided(term.topology_key.clone()), &avoided);
            }
            standing.refuse(Refusal::Repelled, &pod_affinity::repelled(setting, &pod.shape));
        }
        standing
    }

    fn refuse(&mut self, why: Refusal, nodes: &NodeSet) {
        if !self.open.is_disjoint(nodes) {
            let mut refused = self.open.clone();
            refused.intersect_with(nodes);
            if !self.tells_all {
                self.open.difference_with(nodes);
            }
            self.refusals.push((why, refused));
        }
    }

    fn keep(&mut self, why_not: Refusal, nodes: &NodeSet) {
        if !self.open.is_subset(nodes) {
            let mut others = self.open.clone();
            others.difference_with(nodes);
            self.refuse(why_not, &others);
        }
    }

    /// Refuses the nodes without the key.
    fn require_key(&mut self, setting: &Setting<'a>, key: &Text) -> Option<&'a Topology> {
        let topology = setting.nodes.topology(key);
        self.keep(Refusal::LacksKey(key.clone()), topology.map_or(&NodeSet::new(), Topology::carriers));
        topology
    }

    fn add_volumes(&mut self, setting: &Setting<'a>, pod: &PodShape) {
        for claim in pod.claims.iter().take_while(|_| setting.can_afford_a_rule()) {
            if let Some(reach) = volumes::reachable(setting, claim) {
                self.keep(Refusal::OutOfVolumeReach(claim.clone()), &reach);
            }
            if volumes::is_for_one_pod(setting.cluster, setting.namespace, claim)
                && let Some(user) = volumes::other_users(setting, claim).find(|user| user.seats().next().is_some())
            {
                setting.note_reach(pod, user, true);
                self.refuse(Refusal::ClaimInUse(claim.clone()), setting.nodes.all());
            }
        }
    }

    fn add_spreads(&mut self, setting: &Setting<'a>, pod: &Blueprint<'a>, selected: &NodeSet, untainted: &NodeSet) {
        if !setting.lens.heeds(Rule::Spread) {
            return;
        }
        let keyed = pod.spec.hard_spread().take_while(|_| setting.can_afford_a_rule());
        let keyed: Vec<_> = keyed.filter_map(|it| Some((it, self.require_key(setting, &it.topology_key)?))).collect();
        let Some(((_, first), rest)) = keyed.split_first() else { return };
        let mut with_every_key = first.carriers().clone();
        rest.iter().for_each(|(_, topology)| with_every_key.intersect_with(topology.carriers()));
        for (constraint, topology) in keyed {
            let mut eligible = with_every_key.clone();
            if constraint.node_affinity_policy != Some(Inclusion::Ignore) {
                eligible.intersect_with(selected);
            }
            if constraint.node_taints_policy == Some(Inclusion::Honor) {
                eligible.intersect_with(untainted);
            }
            self.spreads.push(Spread::new(setting, &pod.shape, constraint, topology, eligible));
        }
    }

    fn add_affinity(&mut self, setting: &Setting<'a>, pod: &Blueprint<'a>) {
        let terms = affinity_terms(pod);
        if terms.is_empty() || !setting.lens.heeds(Rule::Affinity) {
            return;
        }
        let affordable = terms.iter().take_while(|_| setting.can_afford_a_rule());
        let topologies: Vec<_> = affordable.filter_map(|term| self.require_key(setting, &term.topology_key)).collect();
        if topologies.len() < terms.len() {
            return;
        }
        let anchors = pod_affinity::anchors(setting, &pod.shape, &terms, &topologies);
        // Lifted, the companions that are missing have arrived everywhere. Only affinity among its own pods remains.
        let among_itself = terms.iter().all(|term| pod_affinity::matches_own(setting, term, &pod.shape.labels));
        if !setting.lens.lifted || (among_itself && anchors.iter().all(NodeSet::is_clear)) {
            self.affinity =
                topologies.into_iter().zip(anchors).map(|(topology, nodes)| Anchors { topology, nodes }).collect();
        }
    }

    pub fn has_anchors(&self) -> bool {
        self.affinity.iter().any(|anchors| !anchors.nodes.is_clear())
    }

    /// Narrows `nodes` to those where other workloads' pods meet the pod's affinity.
    pub fn keep_anchored(&self, nodes: &mut NodeSet) {
        self.affinity.iter().for_each(|anchors| nodes.intersect_with(&anchors.nodes));
    }
}

fn affinity_terms(pod: &Blueprint) -> Vec<PodTerm> {
    pod.spec.required_affinity().iter().map(|term| term.for_pod(&pod.shape.labels)).collect()
}

impl<'a> Rules<'a> {
    pub fn new(setting: &Setting<'a>, kinds: &[PodKind], pod: &Blueprint<'a>, standing: Rc<Standing<'a>>) -> Self {
        let matched = |matches: &dyn Fn(&PodShape) -> bool| Matched {
            kinds: (0..).zip(kinds).filter(|(_, kind)| matches(&kind.shape)).map(|(id, _)| id).collect(),
            itself: matches(&pod.shape),
        };
        let counted = standing.spreads.iter().map(|spread| {
            let selector = spread.constraint.selector_for(&pod.shape.labels);
            matched(&|other| selector.as_ref().is_some_and(|selector| selector.matches(&other.labels)))
        });
        let terms = if standing.affinity.is_empty() { Vec::new() } else { affinity_terms(pod) };
        let is_companion =
            |other: &PodShape| terms.iter().all(|it| pod_affinity::matches_own(setting, it, &other.labels));
        let companions = if terms.is_empty() { Matched::default() } else { matched(&is_companion) };
        let mut rules = Self { counted: counted.collect(), companions, conflicts: Vec::new(), standing };
        for (id, other) in (0..).zip(kinds) {
            rules.add_conflicts(setting, pod, &other.shape, KindSet::of(id));
        }
        rules
    }

    fn add_conflicts(&mut self, setting: &Setting<'a>, pod: &Blueprint, other: &PodShape, kind: KindSet) {
        let shape = &pod.shape;
        if setting.lens.heeds(Rule::AntiAffinity) && pod.spec.node_name.is_empty() {
            let ours = shape.repels.iter().map(|term| (term, &other.labels, Contested::Key as fn(_) -> _));
            let theirs = other.repels.iter().map(|term| (term, &shape.labels, Contested::TheirKey as fn(_) -> _));
            for (term, labels, about) in ours.chain(theirs).take_while(|_| setting.can_afford(8)) {
                if pod_affinity::matches_own(setting, term, labels)
                    && let Some(topology) = setting.nodes.topology(&term.topology_key)
                {
                    let per_node = topology.is_per_node() && self.standing.open.is_subset(topology.carriers());
                    let scope = if per_node { Scope::Node } else { Scope::Domain(topology) };
                    self.add_conflict(scope, about(term.topology_key.clone()), kind);
                }
            }
        }
        if let Some(port) = shape.clashing_port(other).filter(|_| setting.lens.heeds(Rule::HostPort)) {
            self.add_conflict(Scope::Node, Contested::Port(port.port), kind);
        }
        let for_one_pod = |claim: &&Text| volumes::is_for_one_pod(setting.cluster, setting.namespace, claim);
        if let Some(claim) = shape.claims.iter().filter(for_one_pod).find(|claim| other.claims.contains(claim))
            && setting.lens.heeds(Rule::Volume)
        {
            self.add_conflict(Scope::Cluster, Contested::Claim(claim.clone()), kind);
        }
    }

    fn add_conflict(&mut self, scope: Scope<'a>, about: Contested, kind: KindSet) {
        if let Contested::TheirKey(key) = &about
            && self.conflicts.iter().any(|it| it.about == Contested::Key(key.clone()) && it.kinds.meets(kind))
        {
            return;
        }
        match self.conflicts.iter_mut().find(|conflict| conflict.about == about) {
            Some(conflict) => conflict.kinds = conflict.kinds | kind,
            None => self.conflicts.push(Conflict { scope, kinds: kind, about }),
        }
    }

    pub fn spreads(&self) -> impl Iterator<Item = (&Spread<'a>, Matched)> {
        self.standing.spreads.iter().zip(self.counted.iter().copied())
    }

    /// Whether no node takes a second pod of `kind`, which is the kind that these rules are for.
    pub fn keeps_alone_on_its_node(&self, kind: KindId) -> bool {
        self.conflicts.iter().filter(|conflict| conflict.kinds.has(kind)).any(|conflict| match conflict.scope {
            Scope::Domain(topology) => self.standing.open.is_subset(topology.carriers()),
            Scope::Node | Scope::Cluster => true,
        })
    }

    /// Whether a node's answer depends on that node alone.
    pub fn are_local(&self) -> bool {
        let local = |conflict: &Conflict| match conflict.scope {
            Scope::Node => true,
            Scope::Domain(topology) => topology.is_per_node(),
            Scope::Cluster => false,
        };
        self.conflicts.iter().all(local) && self.standing.spreads.is_empty() && self.companions.kinds.is_empty()
    }
}
