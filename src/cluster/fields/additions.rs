//! What admission did to a pod, told from the difference to its own template. No mesh or autoscaler is known by name.

use super::labels::{Labels, Requirement, Text};
use super::meta::Quote;
use super::pod_spec::{
    Container, NodeSelector, NodeTerm, PodSpec, PodTerm, SpreadConstraint, Toleration, has_default_filters,
};
use super::resources::{Requirements, Resources};

/// The API server's answer to a dry run of a workload's pod.
#[derive(Clone, Debug)]
pub enum DryRun {
    Admitted(Box<Additions>),
    Refused(Quote),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Additions {
    pub containers: Vec<Container>,
    /// Each with its place in the order.
    pub init_containers: Vec<(usize, Container)>,
    pub resizes: Vec<Resize>,
    pub tolerations: Vec<Toleration>,
    pub node_selector: Labels,
    /// Alternatives, one of which must hold besides the template's own.
    pub node_terms: Vec<NodeTerm>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub spread: Vec<SpreadConstraint>,
    pub priority_class: Option<Text>,
    pub runtime_class: Option<Text>,
    pub scheduler: Option<Text>,
    /// The one that makes some of the resizes.
    pub vertical_autoscaler: Option<Text>,
}

/// One request or limit of one of the template's own containers.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub container: Text,
    pub resource: Text,
    pub is_limit: bool,
    pub written: Option<i64>,
    pub got: Option<i64>,
}

impl Resize {
    pub fn fills_a_gap(&self) -> bool {
        self.written.is_none()
    }

    /// What becomes of the amount in a new template.
    fn applied_to(&self, amount: Option<i64>) -> Option<i64> {
        match (self.written, self.got) {
            (None, got) => amount.or(got),
            // It may be a floor, which leaves a larger amount alone.
            (Some(written), Some(got)) if got > written => amount.max(Some(got)),
            (Some(_), got) => got,
        }
    }
}

fn side(resources: &Requirements, is_limit: bool) -> Resources {
    if is_limit { resources.limits.clone() } else { resources.requests.or(&resources.limits) }
}

fn resizes(written: &Container, got: &Container) -> Vec<Resize> {
    let mut resizes = Vec::new();
    if written.resources == got.resources {
        return resizes;
    }
    for is_limit in [false, true] {
        let [before, after] = [written, got].map(|container| side(&container.resources, is_limit));
        for (resource, _) in after.or(&before).entries() {
            let [was, is] = [&before, &after].map(|amounts| amounts.get(&resource).copied());
            let container = written.name.clone();
            resizes.extend((was != is).then_some(Resize { container, resource, is_limit, written: was, got: is }));
        }
    }
    resizes
}

fn named<'s>(spec: &'s PodSpec, name: &str) -> Option<&'s Container> {
    spec.containers.iter().chain(&spec.init_containers).find(|container| container.name == name)
}

fn added_terms(written: &[PodTerm], got: &[PodTerm], labels: &Labels) -> Vec<PodTerm> {
    let is_written = |term: &PodTerm| written.iter().any(|own| own.for_pod(labels) == term.for_pod(labels));
    // The API server merged the values of the pod's own revision into the selector.
    let unmerged = |term: &PodTerm| {
        let is_merged = |key: &Text| term.match_label_keys.contains(key) || term.mismatch_label_keys.contains(key);
        PodTerm { label_selector: term.label_selector.as_ref().map(|it| it.without(is_merged)), ..term.clone() }
    };
    got.iter().filter(|term| !is_written(term)).map(unmerged).collect()
}

fn added_node_terms(written: Option<&NodeSelector>, got: Option<&NodeSelector>) -> Vec<NodeTerm> {
    let got = got.filter(|got| Some(*got) != written).map_or(&[][..], |got| &got.node_selector_terms);
    // Only a DaemonSet names a node by its field.
    let got: Vec<_> = got.iter().filter(|term| term.match_fields.is_empty()).cloned().collect();
    let Some(written) = written else { return got };
    let is_in = |demand: &Requirement, term: &NodeTerm| term.match_expressions.contains(demand);
    let is_added = |demand: &&Requirement| {
        got.iter().all(|term| is_in(demand, term))
            && !written.node_selector_terms.iter().any(|term| is_in(demand, term))
    };
    let added: Box<[_]> =
        got.iter().take(1).flat_map(|term| &term.match_expressions).filter(is_added).cloned().collect();
    Vec::from_iter((!added.is_empty()).then(|| NodeTerm { match_expressions: added, ..NodeTerm::default() }))
}

impl Additions {
    /// `labels` are the pod's.
    pub fn between(written: &PodSpec, got: &PodSpec, labels: &Labels) -> Self {
        let is_new = |container: &Container| named(written, &container.name).is_none();
        let kept = got.all_containers().filter_map(|(_, got)| Some((named(written, &got.name)?, got)));
        let is_new_toleration = |toleration: &&Toleration| {
            let is_built_in = toleration.key.starts_with("node.kubernetes.io/");
            !is_built_in && !written.tolerations.contains(toleration)
        };
        let is_new_spread =
            |spread: &&SpreadConstraint| written.hard_spread().all(|own| own.topology_key != spread.topology_key);
        let unmerged = |spread: &SpreadConstraint| SpreadConstraint {
            label_selector: spread
                .label_selector
                .as_ref()
                .map(|it| it.without(|key| spread.match_label_keys.contains(key))),
            ..spread.clone()
        };
        let changed = |written: &Text, got: &Text| (got != written && !got.is_empty()).then(|| got.clone());
        let is_new_pair = |(key, value): &(Text, Text)| written.node_selector.get(key) != Some(value);
        Self {
            containers: got.containers.iter().filter(|it| is_new(it)).cloned().collect(),
            init_containers: got
                .init_containers
                .iter()
                .enumerate()
                .filter(|(_, it)| is_new(it))
                .map(|(place, it)| (place, it.clone()))
                .collect(),
            resizes: kept.flat_map(|(written, got)| resizes(written, got)).collect(),
            tolerations: got.tolerations.iter().filter(is_new_toleration).cloned().collect(),
            node_selector: got.node_selector.entries().filter(is_new_pair).collect(),
            node_terms: added_node_terms(written.required_nodes(), got.required_nodes()),
            affinity: added_terms(written.required_affinity(), got.required_affinity(), labels),
            anti_affinity: added_terms(written.required_anti_affinity(), got.required_anti_affinity(), labels),
            spread: got.hard_spread().filter(is_new_spread).map(unmerged).collect(),
            priority_class: changed(&written.priority_class_name, &got.priority_class_name),
            runtime_class: changed(&written.runtime_class_name, &got.runtime_class_name),
            scheduler: changed(&written.scheduler_name, &got.scheduler_name).filter(|name| !has_default_filters(name)),
            vertical_autoscaler: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn change_resources(&self) -> bool {
        !(self.containers.is_empty() && self.init_containers.is_empty() && self.resizes.is_empty())
    }

    /// Does the same to another template. What it adds to a list comes last, so the author's entries keep their index.
    pub fn apply_to(&self, spec: &mut PodSpec) {
        self.add_containers(spec);
        spec.tolerations = [&spec.tolerations[..], &self.tolerations].concat().into();
        spec.node_selector = self.node_selector.or(&spec.node_selector);
        let is_new = |added: &&SpreadConstraint| spec.hard_spread().all(|own| own.topology_key != added.topology_key);
        spec.topology_spread_constraints =
            spec.topology_spread_constraints.iter().chain(self.spread.iter().filter(is_new)).cloned().collect();
        // A webhook that sets the class must also drop what the former class filled in.
        if self.priority_class.is_some() {
            (spec.priority, spec.preemption_policy) = Default::default();
        }
        for (field, added) in [
            (&mut spec.priority_class_name, &self.priority_class),
            (&mut spec.runtime_class_name, &self.runtime_class),
            (&mut spec.scheduler_name, &self.scheduler),
        ] {
            if let Some(added) = added {
                *field = added.clone().into();
            }
        }
        if !(self.node_terms.is_empty() && self.affinity.is_empty() && self.anti_affinity.is_empty()) {
            self.add_affinity(spec);
        }
    }

    fn add_containers(&self, spec: &mut PodSpec) {
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            for resize in self.resizes.iter().filter(|resize| resize.container == container.name) {
                let amounts = side(&container.resources, resize.is_limit);
                let amount = resize.applied_to(amounts.get(&resize.resource).copied());
                let others = amounts.entries().filter(|(name, _)| *name != resize.resource);
                let Requirements { requests, limits } = &mut container.resources;
                *(if resize.is_limit { limits } else { requests }) =
                    others.chain(amount.map(|amount| (resize.resource.clone(), amount))).collect();
            }
        }
        let is_missing = |added: &Container| named(spec, &added.name).is_none();
        let containers =
            spec.containers.iter().chain(self.containers.iter().filter(|it| is_missing(it))).cloned().collect();
        let mut init_containers = spec.init_containers.to_vec();
        for (place, added) in self.init_containers.iter().filter(|(_, added)| is_missing(added)) {
            init_containers.insert(init_containers.len().min(*place), added.clone());
        }
        (spec.containers, spec.init_containers) = (containers, init_containers.into());
    }

    fn add_affinity(&self, spec: &mut PodSpec) {
        let rules = spec.affinity.get_or_insert_default();
        for (own, added) in
            [(&mut rules.pod_affinity, &self.affinity), (&mut rules.pod_anti_affinity, &self.anti_affinity)]
        {
            own.required = [&own.required, &added[..]].concat().into();
        }
        if self.node_terms.is_empty() {
            return;
        }
        let own =
            rules.node_affinity.required.take().map_or([NodeTerm::default()].into(), |own| own.node_selector_terms);
        let both = |own: &NodeTerm, added: &NodeTerm| NodeTerm {
            match_expressions: [&own.match_expressions[..], &added.match_expressions].concat().into(),
            match_fields: own.match_fields.clone(),
        };
        let terms = self.node_terms.iter().flat_map(|added| own.iter().map(move |own| both(own, added)));
        rules.node_affinity.required = Some(NodeSelector { node_selector_terms: terms.collect() });
    }
}
