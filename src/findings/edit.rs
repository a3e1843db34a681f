//! Changes that we suggest to a workload. Each is made twice: to the record that the engine checks, and as a patch.

use std::sync::Arc;

use json_patch::jsonptr::{PointerBuf, Token};
use json_patch::{AddOperation, CopyOperation, MoveOperation, Patch, PatchOperation, RemoveOperation, TestOperation};
use serde_json::{Value, json};

use super::rules::{self, PREFERRED, REQUIRED};
use crate::cluster::fields::pod_spec::{Effect, PreferredPods, names_nodes};
use crate::cluster::fields::quantity::display;
use crate::cluster::{
    HOST_KEY, Inclusion, NodeSelector, OS_KEY, Os, PodSpec, Selector, Strategy, Text, Toleration, Unsatisfiable,
    Workload, WorkloadKind,
};

/// Where in a pod spec a rule about other pods stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    Affinity(usize),
    AntiAffinity(usize),
    PreferredAffinity(usize),
    PreferredAntiAffinity(usize),
    Spread(usize),
}

/// A rule's topology key, selector and `matchLabelKeys`.
type Parts<'a> = (&'a mut Text, &'a mut Option<Selector>, &'a mut Box<[Text]>);

impl Site {
    pub fn path(self) -> String {
        let within = match self {
            Self::Affinity(index) => format!("affinity/podAffinity/{REQUIRED}/{index}"),
            Self::AntiAffinity(index) => format!("affinity/podAntiAffinity/{REQUIRED}/{index}"),
            Self::PreferredAffinity(index) => format!("affinity/podAffinity/{PREFERRED}/{index}/podAffinityTerm"),
            Self::PreferredAntiAffinity(index) => {
                format!("affinity/podAntiAffinity/{PREFERRED}/{index}/podAffinityTerm")
            }
            Self::Spread(index) => format!("topologySpreadConstraints/{index}"),
        };
        format!("/spec/template/spec/{within}")
    }

    fn parts(self, spec: &mut PodSpec) -> Option<Parts<'_>> {
        let term = match (self, spec.affinity.as_deref_mut()) {
            (Self::Spread(index), _) => {
                let spread = spec.topology_spread_constraints.get_mut(index)?;
                return Some((&mut spread.topology_key, &mut spread.label_selector, &mut spread.match_label_keys));
            }
            (Self::Affinity(index), affinity) => affinity?.pod_affinity.required.get_mut(index)?,
            (Self::AntiAffinity(index), affinity) => affinity?.pod_anti_affinity.required.get_mut(index)?,
            (Self::PreferredAffinity(index), affinity) => {
                &mut affinity?.pod_affinity.preferred.get_mut(index)?.pod_affinity_term
            }
            (Self::PreferredAntiAffinity(index), affinity) => {
                &mut affinity?.pod_anti_affinity.preferred.get_mut(index)?.pod_affinity_term
            }
        };
        Some((&mut term.topology_key, &mut term.label_selector, &mut term.match_label_keys))
    }
}

#[derive(Clone, Debug)]
pub enum Edit {
    Strategy(Strategy),
    Replicas(u32),
    /// Adds the revision label to `matchLabelKeys`.
    PerRevision(Site),
    /// Uses the workload's own selector.
    OwnSelector(Site),
    TopologyKey(Site, Text),
    HonorTaints(usize),
    SoftenSpread(usize),
    /// It also honours taints, so that a domain that takes no pod does not hold up the others.
    HardenSpread(usize),
    /// With `alone`, the constraint takes the place of all others.
    AddSpread {
        constraint: Value,
        alone: bool,
    },
    /// Makes this preferred node term the one required term.
    RequireNodes(usize),
    /// Makes this preferred pod affinity term the one required term.
    RequirePods(usize),
    DropMinDomains(usize),
    /// Turns every required anti-affinity term into a preferred one.
    SoftenAntiAffinity,
    Tolerate(Text),
    /// Adds it to the node selector.
    SelectOs(Os),
    /// Takes the names of nodes out of the node selector and the required node affinity.
    Unpin,
    /// Sets what a container requests of a resource.
    Request {
        container: Text,
        resource: Text,
        amount: i64,
    },
    /// Takes a label off the pods.
    DropLabel(Text),
    /// Replaces a node label's key, or its value, wherever the template asks for it.
    NodeLabel {
        key: Text,
        value: Option<Text>,
        with: Text,
    },
}

pub fn add(path: &str, value: impl Into<Value>) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: PointerBuf::parse(path).unwrap_or_default(), value: value.into() })
}

/// Adds an item behind those that are `kept`. Without any, the list may not exist yet.
fn append<T>(list: &str, kept: &[T], item: Value) -> PatchOperation {
    if kept.is_empty() { add(list, vec![item]) } else { add(&format!("{list}/-"), item) }
}

pub fn remove(path: &str) -> PatchOperation {
    PatchOperation::Remove(RemoveOperation { path: PointerBuf::parse(path).unwrap_or_default() })
}

/// Fails the patch unless this is there. The API server takes null for what is absent.
pub fn test(path: &str, value: impl Into<Value>) -> PatchOperation {
    PatchOperation::Test(TestOperation { path: PointerBuf::parse(path).unwrap_or_default(), value: value.into() })
}

/// The path of a map's entry.
pub fn entry(map: &str, key: &str) -> String {
    format!("{map}/{}", Token::new(key).encoded())
}

fn copy(from: &str, to: &str) -> Option<PatchOperation> {
    Some(PatchOperation::Copy(CopyOperation { from: PointerBuf::parse(from).ok()?, path: PointerBuf::parse(to).ok()? }))
}

/// The workload after the edits, and the patch that makes them.
pub fn apply(workload: &Workload, edits: &[Edit]) -> (Workload, Patch) {
    let mut edited = workload.clone();
    let mut operations = Vec::new();
    for edit in edits {
        match edit {
            Edit::Strategy(strategy) => {
                edited.strategy = *strategy;
                operations.push(set_strategy(workload.id.kind, *strategy));
            }
            Edit::Replicas(replicas) => {
                edited.replicas = *replicas;
                operations.push(add("/spec/replicas", *replicas));
            }
            Edit::DropLabel(key) => {
                Arc::make_mut(&mut edited.template).labels = edited.template.labels.without(&[key]);
                operations.push(remove(&entry("/spec/template/metadata/labels", key)));
            }
            _ => {
                edit_pod(workload, edit, &mut Arc::make_mut(&mut edited.template).spec, &mut operations);
                // Any other digest will do: the template now matches no revision.
                edited.digest.rest = !workload.digest.rest;
            }
        }
    }
    operations.iter_mut().for_each(|operation| move_below(workload.api().template_holder, operation));
    (edited, Patch(operations))
}

fn move_below(root: &str, operation: &mut PatchOperation) {
    let paths = match operation {
        PatchOperation::Add(AddOperation { path, .. }) | PatchOperation::Remove(RemoveOperation { path }) => vec![path],
        PatchOperation::Copy(CopyOperation { from, path }) | PatchOperation::Move(MoveOperation { from, path }) => {
            vec![from, path]
        }
        PatchOperation::Replace(_) | PatchOperation::Test(_) => Vec::new(),
    };
    for path in paths {
        *path = PointerBuf::parse(format!("{root}{path}")).unwrap_or_default();
    }
}

pub fn set_strategy(kind: WorkloadKind, strategy: Strategy) -> PatchOperation {
    let mut value = json!({"type": format!("{:?}", strategy.kind)});
    if strategy.is_rolling() {
        value["rollingUpdate"] = json!({"maxSurge": strategy.max_surge, "maxUnavailable": strategy.max_unavailable});
    }
    add(&format!("/spec/{}", kind.api().strategy_field), value)
}

fn edit_pod(workload: &Workload, edit: &Edit, spec: &mut PodSpec, patch: &mut Vec<PatchOperation>) -> Option<()> {
    let field = |site: Site, name: &str| format!("{}/{name}", site.path());
    match edit {
        Edit::Strategy(_) | Edit::Replicas(_) | Edit::DropLabel(_) => {}
        Edit::PerRevision(site) => {
            let (_, _, keys) = site.parts(spec)?;
            *keys = [keys, &[workload.api().revision_key.into()][..]].concat().into();
            patch.push(add(&field(*site, "matchLabelKeys"), json!(keys)));
        }
        Edit::OwnSelector(site) => {
            *site.parts(spec)?.1 = Some(workload.selector.clone());
            patch.push(add(&field(*site, "labelSelector"), rules::as_expressions(&workload.selector)));
        }
        Edit::TopologyKey(site, key) => {
            *site.parts(spec)?.0 = key.clone();
            patch.push(add(&field(*site, "topologyKey"), key.as_str()));
        }
        Edit::HonorTaints(index) => {
            spec.topology_spread_constraints.get_mut(*index)?.node_taints_policy = Some(Inclusion::Honor);
            patch.push(add(&field(Site::Spread(*index), "nodeTaintsPolicy"), "Honor"));
        }
        Edit::SoftenSpread(index) | Edit::DropMinDomains(index) => {
            let constraint = spec.topology_spread_constraints.get_mut(*index)?;
            patch.extend(constraint.min_domains.take().map(|_| remove(&field(Site::Spread(*index), "minDomains"))));
            if matches!(edit, Edit::SoftenSpread(_)) {
                constraint.when_unsatisfiable = Unsatisfiable::ScheduleAnyway;
                patch.push(add(&field(Site::Spread(*index), "whenUnsatisfiable"), "ScheduleAnyway"));
            }
        }
        Edit::HardenSpread(index) => {
            spec.topology_spread_constraints.get_mut(*index)?.when_unsatisfiable = Unsatisfiable::DoNotSchedule;
            patch.push(add(&field(Site::Spread(*index), "whenUnsatisfiable"), "DoNotSchedule"));
            edit_pod(workload, &Edit::HonorTaints(*index), spec, patch)?;
        }
        Edit::AddSpread { constraint, alone } => {
            let kept = if *alone { &[] } else { &*spec.topology_spread_constraints };
            patch.push(append("/spec/template/spec/topologySpreadConstraints", kept, constraint.clone()));
            spec.topology_spread_constraints =
                [kept, &[serde_json::from_value(constraint.clone()).ok()?]].concat().into();
        }
        Edit::RequireNodes(index) => {
            let rules = &mut spec.affinity.as_mut()?.node_affinity;
            rules.required =
                Some(NodeSelector { node_selector_terms: [rules.preferred.get(*index)?.preference.clone()].into() });
            let root = "/spec/template/spec/affinity/nodeAffinity";
            patch.push(add(&format!("{root}/{REQUIRED}"), json!({"nodeSelectorTerms": []})));
            patch.push(copy(
                &format!("{root}/{PREFERRED}/{index}/preference"),
                &format!("{root}/{REQUIRED}/nodeSelectorTerms/0"),
            )?);
        }
        Edit::RequirePods(index) => {
            let rules = &mut spec.affinity.as_mut()?.pod_affinity;
            rules.required = [rules.preferred.get(*index)?.pod_affinity_term.clone()].into();
            patch.push(add(&format!("/spec/template/spec/affinity/podAffinity/{REQUIRED}"), json!([])));
            patch.push(copy(&Site::PreferredAffinity(*index).path(), &Site::Affinity(0).path())?);
        }
        Edit::SoftenAntiAffinity => soften_anti_affinity(spec, patch)?,
        Edit::Tolerate(key) => {
            let toleration = json!({"key": key, "operator": "Exists"});
            patch.push(append("/spec/template/spec/tolerations", &spec.tolerations, toleration));
            spec.tolerations = [&spec.tolerations[..], &[Toleration::of(key, Effect::Any)]].concat().into();
        }
        Edit::SelectOs(os) => {
            let selector = "/spec/template/spec/nodeSelector";
            patch.push(match spec.node_selector.is_empty() {
                true => add(selector, json!({OS_KEY: os.name()})),
                false => add(&entry(selector, OS_KEY), os.name()),
            });
            spec.node_selector = spec.node_selector.with(OS_KEY, os.name().into());
        }
        Edit::Unpin => unpin(spec, patch)?,
        Edit::Request { container, resource, amount } => set_request(spec, container, resource, *amount, patch)?,
        Edit::NodeLabel { key, value, with } => replace_node_label(spec, key, value.as_ref(), with, patch),
    }
    Some(())
}

fn soften_anti_affinity(spec: &mut PodSpec, patch: &mut Vec<PatchOperation>) -> Option<()> {
    let rules = &mut spec.affinity.as_mut()?.pod_anti_affinity;
    let root = "/spec/template/spec/affinity/podAntiAffinity";
    let mut preferred = std::mem::take(&mut rules.preferred).into_vec();
    patch.extend(preferred.is_empty().then(|| add(&format!("{root}/{PREFERRED}"), json!([]))));
    for term in std::mem::take(&mut rules.required) {
        patch.push(add(&format!("{root}/{PREFERRED}/-"), json!({"weight": 100})));
        patch.push(PatchOperation::Move(MoveOperation {
            from: PointerBuf::parse(Site::AntiAffinity(0).path()).ok()?,
            path: PointerBuf::parse(Site::PreferredAntiAffinity(preferred.len()).path()).ok()?,
        }));
        preferred.push(PreferredPods { weight: 100, pod_affinity_term: term });
    }
    rules.preferred = preferred.into();
    Some(())
}

fn unpin(spec: &mut PodSpec, patch: &mut Vec<PatchOperation>) -> Option<()> {
    if spec.node_selector.contains(HOST_KEY) {
        spec.node_selector = spec.node_selector.without(&[HOST_KEY]);
        patch.push(remove(&entry("/spec/template/spec/nodeSelector", HOST_KEY)));
    }
    let path = format!("/spec/template/spec/affinity/nodeAffinity/{REQUIRED}");
    let rules = &mut spec.affinity.as_mut()?.node_affinity;
    let mut removals = Vec::new();
    let mut admits_any_node = false;
    for (index, term) in rules.required.as_mut()?.node_selector_terms.iter_mut().enumerate() {
        let named_nodes = term.names_its_nodes();
        for (list, requirements) in
            [("matchExpressions", &mut term.match_expressions), ("matchFields", &mut term.match_fields)]
        {
            let pins = requirements.iter().enumerate().rev().filter(|(_, requirement)| names_nodes(requirement));
            removals.extend(pins.map(|(at, _)| remove(&format!("{path}/nodeSelectorTerms/{index}/{list}/{at}"))));
            *requirements = requirements.iter().filter(|requirement| !names_nodes(requirement)).cloned().collect();
        }
        admits_any_node |= named_nodes && term.match_expressions.is_empty() && term.match_fields.is_empty();
    }
    // To the scheduler an empty term admits no node.
    if admits_any_node {
        (rules.required, removals) = (None, vec![remove(&path)]);
    }
    patch.extend(removals);
    Some(())
}

fn set_request(
    spec: &mut PodSpec,
    name: &Text,
    resource: &Text,
    amount: i64,
    patch: &mut Vec<PatchOperation>,
) -> Option<()> {
    let lists = [("containers", &mut spec.containers), ("initContainers", &mut spec.init_containers)];
    let (path, stated) = lists.into_iter().find_map(|(list, containers)| {
        let (index, container) = containers.iter_mut().enumerate().find(|(_, it)| it.name == *name)?;
        Some((format!("/spec/template/spec/{list}/{index}/resources"), &mut container.resources))
    })?;
    let mut maps = vec![("requests", &mut stated.requests)];
    // Of any other resource the limit must equal the request.
    if !matches!(resource.as_str(), "cpu" | "memory" | "ephemeral-storage") {
        maps.push(("limits", &mut stated.limits));
    }
    for (field, amounts) in maps {
        let (path, quantity) = (format!("{path}/{field}"), display(resource, amount));
        patch.push(if amounts.is_empty() {
            add(&path, json!({resource.as_str(): quantity}))
        } else {
            add(&entry(&path, resource), quantity)
        });
        *amounts = amounts.with(resource, amount).entries().collect();
    }
    Some(())
}

fn replace_node_label(
    spec: &mut PodSpec,
    key: &Text,
    value: Option<&Text>,
    with: &Text,
    patch: &mut Vec<PatchOperation>,
) {
    if let Some(held) = spec.node_selector.get(key).filter(|held| value.is_none_or(|value| value == *held)).cloned() {
        let rest = spec.node_selector.without(&[key]);
        spec.node_selector = if value.is_some() { rest.with(key, with.clone()) } else { rest.with(with, held) };
        let labels = spec.node_selector.iter().map(|(key, value)| (key.to_string(), Value::from(value.as_str())));
        patch.push(add("/spec/template/spec/nodeSelector", Value::Object(labels.collect())));
    }
    let Some(affinity) = spec.affinity.as_deref_mut().map(|affinity| &mut affinity.node_affinity) else { return };
    let required = affinity.required.iter_mut().flat_map(|required| &mut required.node_selector_terms).enumerate();
    let required = required.map(|(index, term)| (format!("{REQUIRED}/nodeSelectorTerms/{index}"), term));
    let preferred = affinity
        .preferred
        .iter_mut()
        .enumerate()
        .map(|(index, preferred)| (format!("{PREFERRED}/{index}/preference"), &mut preferred.preference));
    for (term_path, term) in required.chain(preferred) {
        for (index, requirement) in
            term.match_expressions.iter_mut().enumerate().filter(|(_, requirement)| requirement.key == *key)
        {
            let path = format!("/spec/template/spec/affinity/nodeAffinity/{term_path}/matchExpressions/{index}");
            if value.is_none() {
                requirement.key = with.clone();
                patch.push(add(&format!("{path}/key"), with.as_str()));
            } else if let Some(held) = requirement.values.iter_mut().find(|held| Some(&**held) == value) {
                *held = with.clone();
                patch.push(add(&format!("{path}/values"), json!(requirement.values)));
            }
        }
    }
}
