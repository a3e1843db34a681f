//! How to make a change so that it survives the next run of whatever applies the workload.

use json_patch::{Patch, PatchOperation};

use super::finding::Fix;
use crate::cluster::fields::manager::{Manager, Tool};
use crate::cluster::{MODE_KEY, Text, Workload, WorkloadKind};
use crate::settings::Settings;

/// "Helm release shop manages it", and where its source is.
fn describe(manager: &Manager) -> (String, &'static str) {
    let (alone, before_a_name, source) = match manager.tool {
        Tool::Helm => ("Helm", "Helm release", "the chart's values"),
        Tool::ArgoCd => ("Argo CD", "Argo CD application", "the application's source"),
        Tool::FluxHelmRelease => ("Flux", "Flux HelmRelease", "its values or postRenderers"),
        Tool::FluxKustomization => ("Flux", "Flux Kustomization", "its source or patches"),
        Tool::FieldManager => ("A server-side apply", "A server-side apply by", "the manifest that it applies"),
        Tool::Operator => ("An operator", "Its owner", "that owner"),
    };
    let who = if manager.name.is_empty() { alone.to_owned() } else { format!("{before_a_name} {}", manager.name) };
    (format!("{who} manages it"), source)
}

/// A chart seldom has a value for a workload's annotations, and no release touches a namespace's label.
pub fn of_a_denial(settings: &Settings, workload: &Workload) -> String {
    let plain = format!("To apply it as it is, set {MODE_KEY}=warn as its annotation or as its namespace's label");
    let Some((manages_it, source)) = workload.manager.as_deref().map(describe) else { return plain + "." };
    let (kubectl, namespace) = (&settings.kubectl, quoted(&workload.namespace));
    format!(
        "{manages_it}, so make the change in {source}. {plain}: {kubectl} label --overwrite namespace {namespace} {MODE_KEY}=warn"
    )
}

/// For a workload that runs: the command for the first fix that may be one, or else where to make it.
pub enum Remedy<'f> {
    Command(String, &'f Fix),
    AtTheSource(String),
}

pub fn remedy<'f>(settings: &Settings, workload: &Workload, fixes: &'f [Fix]) -> Option<Remedy<'f>> {
    let ready = fixes.iter().filter(|fix| fix.may_be_a_command());
    let mut patches = ready.filter_map(|fix| Some((fix.patch.as_ref()?, fix))).peekable();
    let first = *patches.peek()?;
    if workload.id.kind == WorkloadKind::Job && workload.manager.is_none() {
        return Some(Remedy::AtTheSource(
            "A Job's template cannot be changed, so delete it and create it anew.".into(),
        ));
    }
    let command = |(patch, fix)| Some(Remedy::Command(kubectl_patch(settings, workload, patch), fix));
    let Some(manager) = &workload.manager else { return command(first) };
    let strategy = format!("/spec/{}", workload.api().strategy_field);
    let sets_the_strategy = |operation: &PatchOperation| operation.path().as_str() == strategy;
    if let Some(lasting) = patches.find(|(patch, _)| manager.leaves_strategy && patch.iter().all(sets_the_strategy)) {
        return command(lasting);
    }
    let (manages_it, source) = describe(manager);
    let mut advice =
        format!("{manages_it}, and its next run may undo a patch or fail on it. Make the change in {source}.");
    if manager.tool == Tool::Helm {
        advice += " If the chart has no value for it, use a post-renderer.";
    }
    Some(Remedy::AtTheSource(advice))
}

fn kubectl_patch(settings: &Settings, workload: &Workload, patch: &Patch) -> String {
    format!(
        "{} patch {} {} --type=json -p {}",
        kubectl_in(settings, &workload.namespace),
        workload.id.kind.name().to_lowercase(),
        quoted(&workload.id.name),
        quoted(&patch.to_string())
    )
}

pub fn kubectl_in(settings: &Settings, namespace: &str) -> String {
    format!("{} -n {}", settings.kubectl, quoted(namespace))
}

fn kubectl_rollout(settings: &Settings, verb: &str, workload: &Workload) -> String {
    let kind = workload.api().name.to_lowercase();
    format!("{} rollout {verb} {kind} {}", kubectl_in(settings, &workload.namespace), quoted(&workload.id.name))
}

pub fn kubectl_restart(settings: &Settings, workload: &Workload) -> String {
    kubectl_rollout(settings, "restart", workload)
}

/// Through the Eviction API, which disruption budgets guard. Each waits until the pod is gone and replaced.
pub fn kubectl_evictions(settings: &Settings, workload: &Workload, pods: &[Text]) -> Vec<String> {
    let namespace = &workload.namespace;
    let evict = |pod: &Text| {
        let eviction = serde_json::json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/eviction");
        // The pause lets the controller report the loss, without which the rollout would count as finished.
        let wait = kubectl_rollout(settings, "status", workload);
        format!(
            "echo {} | {} create --raw {} -f - && sleep 2 && {wait}",
            quoted(&eviction.to_string()),
            settings.kubectl,
            quoted(&path)
        )
    };
    pods.iter().map(evict).collect()
}

/// One word to a POSIX shell, whatever it holds.
pub fn quoted(word: &str) -> String {
    let is_plain = word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-._=/,".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
