//! Finds misspelt, misplaced and mistyped fields in a manifest, which would make a verdict meaningless.

use json_patch::jsonptr::Token;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::cluster::fields::strategy::WrittenStrategy;
use crate::cluster::records::workload_kind::{TypeError, decodes_as};
use crate::cluster::{ArgoStrategy, PodSpec, Selector, WorkloadKind};
use crate::findings::edit::entry;
use crate::findings::nearest::closest;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub struct Mistake {
    /// A JSON pointer.
    pub at: String,
    pub what: String,
    pub is_fatal: bool,
}

fn fatal(at: &str, what: String) -> Mistake {
    Mistake { at: at.into(), what, is_fatal: true }
}

/// The fields that an object has, each with the fields of its own value. Those of a list are its items'.
struct Fields(&'static [(&'static str, Option<&'static Fields>)]);

const fn leaf(name: &'static str) -> (&'static str, Option<&'static Fields>) {
    (name, None)
}

const EXPRESSION: Fields = Fields(&[leaf("key"), leaf("operator"), leaf("values")]);
const SELECTOR: Fields = Fields(&[leaf("matchLabels"), ("matchExpressions", Some(&EXPRESSION))]);
const NODE_TERM: Fields = Fields(&[("matchExpressions", Some(&EXPRESSION)), ("matchFields", Some(&EXPRESSION))]);
const NODE_AFFINITY: Fields = Fields(&[
    (REQUIRED, Some(&Fields(&[("nodeSelectorTerms", Some(&NODE_TERM))]))),
    (PREFERRED, Some(&Fields(&[leaf("weight"), ("preference", Some(&NODE_TERM))]))),
]);
const POD_TERM: Fields = Fields(&[
    ("labelSelector", Some(&SELECTOR)),
    ("namespaceSelector", Some(&SELECTOR)),
    leaf("topologyKey"),
    leaf("namespaces"),
    leaf("matchLabelKeys"),
    leaf("mismatchLabelKeys"),
]);
const POD_AFFINITY: Fields = Fields(&[
    (REQUIRED, Some(&POD_TERM)),
    (PREFERRED, Some(&Fields(&[leaf("weight"), ("podAffinityTerm", Some(&POD_TERM))]))),
]);
const AFFINITY: Fields = Fields(&[
    ("nodeAffinity", Some(&NODE_AFFINITY)),
    ("podAffinity", Some(&POD_AFFINITY)),
    ("podAntiAffinity", Some(&POD_AFFINITY)),
]);
const SPREAD: Fields = Fields(&[
    ("labelSelector", Some(&SELECTOR)),
    leaf("maxSkew"),
    leaf("topologyKey"),
    leaf("whenUnsatisfiable"),
    leaf("minDomains"),
    leaf("matchLabelKeys"),
    leaf("nodeAffinityPolicy"),
    leaf("nodeTaintsPolicy"),
]);
const STRATEGY: Fields = Fields(&[
    leaf("type"),
    ("rollingUpdate", Some(&Fields(&[leaf("maxSurge"), leaf("maxUnavailable"), leaf("partition")]))),
]);
const OF_THE_POD: Fields = Fields(&[
    ("affinity", Some(&AFFINITY)),
    ("topologySpreadConstraints", Some(&SPREAD)),
    leaf("nodeSelector"),
    leaf("tolerations"),
    leaf("containers"),
]);
const OF_THE_WORKLOAD: Fields =
    Fields(&[("strategy", Some(&STRATEGY)), ("updateStrategy", Some(&STRATEGY)), leaf("replicas"), leaf("template")]);

const OF_A_ROLLOUT: Fields =
    Fields(&[("strategy", Some(&Fields(&[leaf("canary"), leaf("blueGreen")]))), leaf("replicas"), leaf("template")]);

impl Fields {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(name, _)| *name)
    }

    /// The field under which `wanted` belongs.
    fn parent_of(&self, wanted: &str, own_name: &'static str) -> Option<&'static str> {
        let below = || self.0.iter().find_map(|(name, fields)| fields.as_ref()?.parent_of(wanted, name));
        self.names().any(|name| name == wanted).then_some(own_name).or_else(below)
    }
}

fn misplaced(name: &str) -> Option<String> {
    let parent =
        OF_THE_POD.parent_of(name, "spec.template.spec").or_else(|| OF_THE_WORKLOAD.parent_of(name, "spec"))?;
    Some(format!("`{name}` does not belong here; check its indentation (it goes under, for example, `{parent}`)"))
}

/// Whether a list of fields has all that an object may have.
#[derive(Clone, Copy, PartialEq)]
enum Listed {
    All,
    /// Only a misspelt or misplaced field is then a mistake.
    Some,
}

fn check_fields(value: &Value, at: &str, fields: &Fields, listed: Listed, mistakes: &mut Vec<Mistake>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        check_fields(item, &format!("{at}/{index}"), fields, listed, mistakes);
    }
    for (name, value) in value.as_object().into_iter().flatten() {
        let at = entry(at, name);
        match fields.0.iter().find(|(known, _)| known == name) {
            Some((_, Some(inner))) => check_fields(value, &at, inner, Listed::All, mistakes),
            Some(_) => {}
            None => mistakes.extend(unknown(&at, name, fields, listed)),
        }
    }
}

/// A name that shortens a real one is a mistake. Any other may come from a newer Kubernetes.
fn unknown(at: &str, name: &str, fields: &Fields, listed: Listed) -> Option<Mistake> {
    if let Some(what) = misplaced(name) {
        return Some(fatal(at, what));
    }
    let misspelt = closest(name, fields.names());
    if misspelt.is_none() && listed == Listed::Some {
        return None;
    }
    let shortened = || fields.names().find(|known| known.to_lowercase().contains(&name.to_lowercase()));
    if let Some(nearest) = misspelt.or_else(shortened) {
        return Some(fatal(at, format!("unknown field `{name}`; the nearest valid name is `{nearest}`")));
    }
    let what = format!("`{name}` is a field that this release does not know");
    Some(Mistake { at: at.into(), what, is_fatal: false })
}

fn check_types(document: &Value, at: &str, decode: fn(&Value) -> Result<(), TypeError>) -> Option<Mistake> {
    let error = decode(document.pointer(at)?).err()?;
    let at = error.path().iter().fold(at.to_owned(), |at, segment| match segment {
        Segment::Seq { index } => format!("{at}/{index}"),
        Segment::Map { key } => entry(&at, key),
        Segment::Enum { .. } | Segment::Unknown => at,
    });
    let field = Token::from_encoded(at.rsplit('/').next().unwrap_or_default()).ok()?;
    Some(fatal(&at, format!("{}: {}", field.decoded(), error.inner())))
}

/// The kind of workload, if it is one that we judge.
fn identify(document: &Value) -> Result<Option<WorkloadKind>, Mistake> {
    let written =
        document["kind"].as_str().ok_or_else(|| fatal("", "this is no Kubernetes object: it has no `kind`".into()))?;
    let api_version =
        document["apiVersion"].as_str().ok_or_else(|| fatal("/kind", "`apiVersion` is missing".into()))?;
    let is_built_in = !api_version.contains('.');
    match WorkloadKind::named(written) {
        Some(kind) if api_version == kind.api_version() => Ok(Some(kind)),
        Some(kind) if is_built_in => Err(fatal(
            "/apiVersion",
            format!("Kubernetes does not serve a {kind} in {api_version}; use {}", kind.api_version()),
        )),
        _ if !is_built_in => Ok(None),
        _ => match closest(written, WorkloadKind::ALL.into_iter().map(WorkloadKind::name))
            .filter(|nearest| *nearest != "Job" || written.eq_ignore_ascii_case(nearest))
        {
            Some(nearest) => {
                Err(fatal("/kind", format!("unknown kind `{written}`; the nearest valid name is `{nearest}`")))
            }
            // No definition can add a kind to these groups.
            None if ["apps/v1", "batch/v1"].contains(&api_version)
                && !["ReplicaSet", "ControllerRevision"].contains(&written) =>
            {
                Err(fatal("/kind", format!("unknown kind `{written}`; Kubernetes has none such in {api_version}")))
            }
            None => Ok(None),
        },
    }
}

pub fn proofread(document: &Value) -> Vec<Mistake> {
    let kind = match identify(document) {
        Ok(Some(kind)) => kind,
        other => return other.err().into_iter().collect(),
    };
    let api = kind.api();
    let mut mistakes = Vec::new();
    if document["metadata"]["name"].as_str().is_some_and(|name| name.contains("{{")) {
        mistakes.push(fatal("/metadata/name", "this is an unrendered template".into()));
    }
    let spec = format!("{}/spec", api.template_holder);
    let pod = format!("{spec}/template/spec");
    let has_plain_strategy = api.may_be_patched_or_denied;
    let other_strategy = if api.strategy_field == "strategy" { "updateStrategy" } else { "strategy" };
    if document["spec"].get(other_strategy).is_some() && !api.runs_once {
        let what = format!("a {kind} has no `{other_strategy}`; the nearest valid name is `{}`", api.strategy_field);
        mistakes.push(fatal(&format!("/spec/{other_strategy}"), what));
    }
    let of_the_workload = match kind {
        WorkloadKind::Rollout => &OF_A_ROLLOUT,
        _ if api.runs_once => &Fields(&[("template", None)]),
        _ => &OF_THE_WORKLOAD,
    };
    for (at, fields) in [
        ("", &Fields(&[])),
        (&spec, of_the_workload),
        (&format!("{spec}/template"), &Fields(&[])),
        (&pod, &OF_THE_POD),
        (&format!("{pod}/containers"), &Fields(&[])),
    ] {
        check_fields(document.pointer(at).unwrap_or(&Value::Null), at, fields, Listed::Some, &mut mistakes);
    }
    mistakes.extend(check_types(document, &pod, decodes_as::<PodSpec>));
    if has_plain_strategy {
        let strategy = format!("/spec/{}", api.strategy_field);
        mistakes.extend(check_types(document, &strategy, decodes_as::<WrittenStrategy>));
        mistakes.extend(misspelt_strategy(document, &format!("{strategy}/type")));
    } else {
        mistakes.extend(check_types(document, "/spec/strategy", decodes_as::<ArgoStrategy>));
    }
    mistakes.extend(check_types(document, "/spec/selector", decodes_as::<Selector>));
    mistakes.extend(check_types(document, "", api.check_types));
    mistakes
}

/// A type that is near none of these may come from a newer Kubernetes.
fn misspelt_strategy(document: &Value, at: &str) -> Option<Mistake> {
    const TYPES: [&str; 3] = ["RollingUpdate", "Recreate", "OnDelete"];
    let written = document.pointer(at)?.as_str().filter(|name| !name.is_empty() && !TYPES.contains(name))?;
    let shortened = TYPES.into_iter().find(|known| known.to_lowercase().starts_with(&written.to_lowercase()));
    let nearest = closest(written, TYPES.into_iter()).or(shortened)?;
    Some(fatal(at, format!("unknown strategy `{written}`; the nearest valid name is `{nearest}`")))
}
