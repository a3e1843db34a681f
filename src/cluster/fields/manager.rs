//! The tool that applies a workload, and so undoes or trips over changes that are made behind its back.

use serde::Deserialize;
use serde_json::Value;

use super::labels::Text;
use super::meta::Meta;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Helm,
    ArgoCd,
    FluxHelmRelease,
    FluxKustomization,
    /// Any other server-side apply.
    FieldManager,
    Operator,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Manager {
    pub tool: Tool,
    /// The release, application or owner. It may be empty.
    pub name: Text,
    /// Its manifest is known to state no update strategy, so a patch of that survives its next run.
    pub leaves_strategy: bool,
}

/// An entry of `managedFields`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FieldSet {
    manager: Text,
    operation: Text,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:spec")]
    spec: Option<SpecFields>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SpecFields {
    #[serde(rename = "f:strategy", alias = "f:updateStrategy")]
    strategy: Option<Value>,
}

impl Manager {
    /// From the marks that each tool leaves. Argo CD and Flux come first, since they also install Helm charts.
    pub fn marked_on(meta: &Meta) -> Option<Self> {
        let label = |key: &str| meta.labels.get(key).cloned();
        let tracked_by = meta.annotation(|all| all.argo_tracking_id.as_ref()?.split(':').next().map(Text::from));
        let is_from_a_chart = meta.labels.get("app.kubernetes.io/managed-by").is_some_and(|tool| tool == "Helm");
        let release = meta.annotation(|all| all.helm_release.clone()).or(is_from_a_chart.then(Text::default));
        let marks = [
            (Tool::Operator, meta.controller().map(|owner| format!("{} {}", owner.kind, owner.name).into())),
            (Tool::ArgoCd, tracked_by.or_else(|| label("argocd.argoproj.io/instance"))),
            (Tool::FluxHelmRelease, label("helm.toolkit.fluxcd.io/name")),
            (Tool::FluxKustomization, label("kustomize.toolkit.fluxcd.io/name")),
            (Tool::Helm, release),
        ];
        marks.into_iter().find_map(|(tool, name)| Some(Self { tool, name: name?, leaves_strategy: false }))
    }

    /// Also from the records of its applies, which take too long to read for each request.
    pub fn recorded_on(meta: &Meta, object: &str) -> Option<Self> {
        let may_tell = object.contains("\"Apply\"") || object.contains("argocd");
        let field_sets: Vec<FieldSet> = if may_tell { meta.managers() } else { Vec::new() };
        let applies = || field_sets.iter().filter(|set| set.operation == "Apply" && set.fields_v1.spec.is_some());

        let unnamed = |tool, name: &str| Self { tool, name: name.into(), leaves_strategy: false };
        let is_argo = field_sets.iter().any(|set| set.manager.starts_with("argocd"));
        let marked = Self::marked_on(meta).filter(|marked| marked.tool != Tool::Helm || !is_argo);
        let manager = marked
            .or(is_argo.then(|| unnamed(Tool::ArgoCd, "")))
            .or(applies().next().map(|set| unnamed(Tool::FieldManager, &set.manager)))?;

        let leaves_strategy = match applies().next() {
            _ if manager.tool == Tool::Operator => false,
            Some(_) => applies().flat_map(|set| &set.fields_v1.spec).all(|spec| spec.strategy.is_none()),
            None => meta.last_applied().is_some_and(|manifest| {
                ["strategy", "updateStrategy"].iter().all(|field| manifest["spec"][field].is_null())
            }),
        };
        Some(Self { leaves_strategy, ..manager })
    }
}
