//! Rules that silently do nothing, or something other than what was meant.

use std::collections::BTreeSet;

use super::edit::{Edit, Site};
use super::finding::{Code, Finding, counted};
use super::{fixes, nearest};
use crate::assessment::Assessor;
use crate::assessment::landing::aims::counts_outgoing;
use crate::cluster::fields::labels::Operator;
use crate::cluster::{
    Group, HOST_KEY, Nodes, PodSpec, PodTerm, Requirement, SpreadConstraint, Text, Topology, Unsatisfiable,
};
use crate::rollout::{Plan, Simulation};
use crate::scheduler::filters::{inter_pod_affinity, node_affinity};
use crate::scheduler::usable::usable_nodes;
use crate::scheduler::work::cost;

/// Rules beyond this many are not looked at, and a message lists no more.
const MOST_RULES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Warning,
    /// Shown by `check` and `audit`, and not by the webhook.
    Note,
}

/// Those of the `lowest` level and above.
pub fn findings(assessor: &Assessor, lowest: Level) -> Vec<Finding> {
    let Some(simulation) = assessor.today.simulation() else { return Vec::new() };
    let mut linter = Linter { assessor, simulation, findings: Vec::new(), site: None };
    let spec = &assessor.workload().template.spec;
    for rule in pod_rules(spec).take(MOST_RULES) {
        linter.site = Some(rule.site);
        linter.topology_key(&rule);
        if lowest == Level::Note || (rule.is_required && rule.separates()) {
            linter.selector(&rule, lowest);
        }
    }
    linter.site = None;
    linter.node_labels(spec);
    linter.findings
}

/// The end of a sentence, if nodes that lack this key have it in another case.
pub fn case_mismatch(nodes: &Nodes, key: &Text) -> Option<String> {
    let own = nodes.topology(key).filter(|own| !nodes.all().is_subset(own.carriers()))?;
    let twins = nodes.topologies().filter(|other| other.key != *key && other.key.eq_ignore_ascii_case(key));
    let missed = twins.map(|twin| (twin.carriers().difference_count(own.carriers()), &twin.key)).max();
    let (count, twin) = missed.filter(|&(count, _)| count > 0)?;
    Some(format!("the label {key}, which is spelt {twin} on {}. Label keys are case-sensitive", counted(count, "node")))
}

/// An affinity term or a spread constraint.
struct PodRule<'a> {
    site: Site,
    key: &'a Text,
    is_required: bool,
    source: Source<'a>,
}

enum Source<'a> {
    Term(&'a PodTerm),
    Spread(&'a SpreadConstraint),
}

impl PodRule<'_> {
    fn name(&self) -> &'static str {
        match self.site {
            Site::Affinity(_) => "podAffinity",
            Site::AntiAffinity(_) => "podAntiAffinity",
            Site::PreferredAffinity(_) => "preferred podAffinity",
            Site::PreferredAntiAffinity(_) => "preferred podAntiAffinity",
            Site::Spread(_) => "spread constraint",
        }
    }

    fn separates(&self) -> bool {
        !matches!(self.site, Site::Affinity(_) | Site::PreferredAffinity(_))
    }
}

fn pod_rules(spec: &PodSpec) -> impl Iterator<Item = PodRule<'_>> {
    fn terms<'a>(
        terms: impl Iterator<Item = &'a PodTerm>,
        site: fn(usize) -> Site,
    ) -> impl Iterator<Item = PodRule<'a>> {
        terms.enumerate().map(move |(index, term)| PodRule {
            site: site(index),
            key: &term.topology_key,
            is_required: matches!(site(index), Site::Affinity(_) | Site::AntiAffinity(_)),
            source: Source::Term(term),
        })
    }
    let spreads = spec.topology_spread_constraints.iter().enumerate().map(|(index, spread)| PodRule {
        site: Site::Spread(index),
        key: &spread.topology_key,
        is_required: spread.when_unsatisfiable == Unsatisfiable::DoNotSchedule,
        source: Source::Spread(spread),
    });
    terms(spec.required_anti_affinity().iter(), Site::AntiAffinity)
        .chain(terms(spec.required_affinity().iter(), Site::Affinity))
        .chain(spreads)
        .chain(terms(spec.preferred_anti_affinity(), Site::PreferredAntiAffinity))
        .chain(terms(spec.preferred_affinity(), Site::PreferredAffinity))
}

struct Linter<'s, 'a> {
    assessor: &'s Assessor<'a>,
    simulation: &'s Simulation<'a>,
    findings: Vec<Finding>,
    /// The rule at hand. `None` for the node labels.
    site: Option<Site>,
}

impl Linter<'_, '_> {
    fn report(&mut self, code: Code, what: String, fix: Option<(Edit, String)>, level: Level) {
        let mut finding = Finding::new(code, format!("{}: {what}.", self.assessor.workload()));
        if self.findings.len() < MOST_RULES && self.findings.iter().all(|told| told.message != finding.message) {
            if let Some((edit, advice)) = fix {
                let price = (code == Code::SelectorTooBroad).then_some("it then no longer counts their pods");
                finding.fixes.extend(fixes::checked(self.assessor, &[edit], &advice, price));
            }
            let has_selector = !self.assessor.workload().template.spec.node_selector.is_empty();
            let of_nodes = || {
                format!("/spec/template/spec/{}", if has_selector { "nodeSelector" } else { "affinity/nodeAffinity" })
            };
            self.findings.push(Finding {
                quiet: level == Level::Note,
                at: self.site.map_or_else(of_nodes, Site::path).into(),
                ..finding
            });
        }
    }

    /// Whether a node that an autoscaler adds could have a label that none has now.
    fn may_come(&self, requirement: &Requirement) -> bool {
        let at_best = self.assessor.growth_at_best().nodes.as_ref();
        at_best.is_some_and(|grown| !node_affinity::meeting(grown, requirement).is_clear())
    }

    fn topology_key(&mut self, rule: &PodRule) {
        let nodes = self.simulation.question.nodes;
        let key = rule.key;
        if nodes.topology(key).is_some() {
            return self.label_case(key);
        }
        let nearest = nearest::node_label_key(nodes, key);
        let exists = Requirement { key: key.clone(), operator: Operator::Exists, values: Box::default() };
        if nodes.count() > 0 && (nearest.is_some() || !self.may_come(&exists)) {
            let is_a_filter = rule.is_required && !matches!(rule.site, Site::AntiAffinity(_));
            let effect = if is_a_filter { "fits no node" } else { "has no effect" };
            let what =
                format!("no node has the label {key}, so its {} {effect}{}", rule.name(), hint(nearest.as_ref()));
            let fix =
                nearest.map(|real| (Edit::TopologyKey(rule.site, real.clone()), format!("use topologyKey: {real}")));
            self.report(Code::UnknownTopologyKey, what, fix, Level::Warning);
        }
    }

    fn label_case(&mut self, key: &Text) {
        if let Some(mismatch) = case_mismatch(self.simulation.question.nodes, key) {
            self.report(Code::LabelCaseMismatch, format!("its rules use {mismatch}"), None, Level::Warning);
        }
    }

    fn selector(&mut self, rule: &PodRule, lowest: Level) {
        let context = &self.simulation.model.context;
        let workload = self.assessor.workload();
        let labels = &self.simulation.pod().shape.labels;
        let (term, label_keys) = match rule.source {
            Source::Term(term) => (term.for_pod(labels), &term.match_label_keys),
            Source::Spread(spread) => (
                PodTerm { label_selector: spread.selector_for(labels), ..PodTerm::default() },
                &spread.match_label_keys,
            ),
        };
        let on_itself = context.matches_own(&term, labels);
        let others = inter_pod_affinity::other_matches(context, &term);
        let name = rule.name();
        let selector = || term.label_selector.as_ref().map_or("(none)".into(), ToString::to_string);
        if !on_itself {
            let next_labels = &self.simulation.model.own.shape(self.simulation.revisions.next).labels;
            let will_match = term.selects(&workload.template.labels) || term.selects(next_labels);
            if lowest == Level::Note && { others }.next().is_none() && !will_match {
                let what = format!("the selector {} of its {name} matches no pod, not even its own", selector());
                let fix =
                    rule.separates().then(|| (Edit::OwnSelector(rule.site), format!("select {}", workload.selector)));
                self.report(Code::SelectorMatchesNothing, what, fix, Level::Note);
            }
            return;
        }
        if !rule.separates() {
            return;
        }
        // Reaching into other namespaces is deliberate.
        let caught: BTreeSet<_> =
            others.filter(|group| group.namespace == workload.namespace).map(|group| self.owner_of(group)).collect();
        if !caught.is_empty() {
            let mut names: Vec<_> = caught.iter().take(3).map(|(kind, name)| format!("{kind} {name}")).collect();
            names.extend((caught.len() > 3).then(|| format!("{} more", caught.len() - 3)));
            let what = format!("the selector {} of its {name} also matches {}", selector(), names.join(", "));
            let is_narrower = term.label_selector.as_ref() != Some(&workload.selector);
            let fix = is_narrower.then(|| (Edit::OwnSelector(rule.site), format!("select {}", workload.selector)));
            self.report(Code::SelectorTooBroad, what, fix, if rule.is_required { Level::Warning } else { Level::Note });
        }
        let key = workload.api().revision_key;
        if lowest == Level::Note
            && !matches!(rule.site, Site::AntiAffinity(_))
            && counts_outgoing(workload, label_keys)
            && !self.always_finds_an_empty_domain(rule)
        {
            let what = format!(
                "its {name} on {} counts the outgoing revision, so the spread can drift with each rollout",
                rule.key
            );
            let fix = (Edit::PerRevision(rule.site), format!("add matchLabelKeys: [{key}]"));
            self.report(Code::SpreadDrifts, what, Some(fix), Level::Note);
        }
    }

    /// With more domains than pods, preferred anti-affinity holds even if it counts the old revision.
    fn always_finds_an_empty_domain(&self, rule: &PodRule) -> bool {
        let Plan { replicas, strategy, .. } = self.assessor.plan();
        let nodes = self.simulation.question.nodes;
        let domains =
            |topology: &Topology| topology.domains_meeting(&usable_nodes(nodes, self.simulation.pod())) as u64;
        matches!(rule.site, Site::PreferredAntiAffinity(_))
            && nodes.topology(rule.key).map_or(0, domains) >= u64::from(replicas) + u64::from(strategy.surge(replicas))
    }

    fn owner_of(&self, group: &Group) -> (&'static str, Text) {
        let pods = &self.assessor.context.cluster.pods;
        match &group.owner.workload {
            Some(id) => (id.kind.name(), id.name.clone()),
            None if !group.owner.name.is_empty() => ("the pods of", group.owner.name.clone()),
            None => ("Pod", pods.names_in(group, |_| true).min().unwrap_or_default()),
        }
    }

    fn node_labels(&mut self, spec: &PodSpec) {
        let nodes = self.simulation.question.nodes;
        let selector: Vec<_> =
            spec.node_selector.iter().map(|(key, value)| Requirement::new(key, Operator::In, value)).collect();
        // Charts list alternatives for other clusters. That is fine as long as one of them matches here.
        let alternatives = spec.node_terms();
        let one_matches =
            alternatives.len() > 1 && alternatives.iter().any(|term| !node_affinity::matching(nodes, term).is_clear());
        let required =
            alternatives.iter().flat_map(|term| &term.match_expressions).map(|requirement| (requirement, one_matches));
        let preferred = spec.preferred_nodes().iter().flat_map(|preferred| &preferred.preference.match_expressions);
        for (requirement, is_excused) in
            selector.iter().chain(preferred).map(|requirement| (requirement, false)).chain(required).take(MOST_RULES)
        {
            self.label_case(&requirement.key);
            if !is_excused && nodes.count() > 0 {
                self.node_label(requirement);
            }
        }
    }

    fn node_label(&mut self, requirement: &Requirement) {
        let nodes = self.simulation.question.nodes;
        let key = &requirement.key;
        let excludes = matches!(requirement.operator, Operator::NotIn | Operator::DoesNotExist);
        let (missing, value, nearest) = match nodes.topology(key) {
            None => (key.to_string(), None, nearest::node_label_key(nodes, key)),
            Some(topology) if requirement.operator == Operator::In => {
                if requirement.values.iter().any(|value| topology.with_value(value).is_some()) {
                    return;
                }
                let Some(value) = requirement.values.first() else { return };
                // These values are the nodes' names.
                let may_name = self.assessor.context.settings.names_everything || key != HOST_KEY;
                let real = topology.domains().map(|(_, domain)| domain.value.as_str());
                let affordable =
                    self.assessor.context.work.spend(cost::NAME_COMPARED * topology.domain_count()).is_ok();
                let nearest = if may_name && affordable { nearest::closest(value, real) } else { None };
                (requirement.to_string(), Some(value.clone()), nearest.map(Text::from))
            }
            Some(_) => return,
        };
        // Keeping off nodes that this cluster does not have is harmless, unless they go by another name.
        let is_harmless = if excludes { nearest.is_none() } else { self.may_come(requirement) };
        if !is_harmless {
            let what = format!(
                "no node has the label {missing} that it {}{}",
                if excludes { "avoids" } else { "asks for" },
                hint(nearest.as_ref())
            );
            let fix = nearest
                .map(|with| (Edit::NodeLabel { key: key.clone(), value, with: with.clone() }, format!("write {with}")));
            self.report(Code::UnknownNodeLabel, what, fix, Level::Warning);
        }
    }
}

fn hint(nearest: Option<&Text>) -> String {
    nearest.map(|real| format!(" (nearest: {real})")).unwrap_or_default()
}
