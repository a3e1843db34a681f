//! A fix in the words of what rendered the manifest: a kustomize patch, or Helm values.

use serde_json::{Map, Value, json};

use crate::files::editing::Style;
use crate::files::manifests::Document;
use crate::findings::Fix;

/// The fields of a workload that most charts take from a value of the same name.
const VALUES: [&str; 6] = [
    "/spec/strategy",
    "/spec/updateStrategy",
    "/spec/template/spec/affinity",
    "/spec/template/spec/nodeSelector",
    "/spec/template/spec/tolerations",
    "/spec/template/spec/topologySpreadConstraints",
];

pub struct Snippet {
    /// Where it goes.
    pub heading: String,
    pub yaml: String,
}

/// `None` for a manifest that is edited as it is, and for a fix that is not fit to paste.
pub fn of(document: &Document, fix: &Fix) -> Option<Snippet> {
    let patch = fix.patch.as_ref().filter(|_| fix.may_be_a_command())?;
    if let Some(overlay) = &document.source.overlay {
        let entry = Style::document(&json!({"patches": [{"target": overlay.target_for(&document.value)}]}));
        let operations: String = patch.iter().map(|operation| format!("\n      - {}", json!(operation))).collect();
        let yaml = format!("{entry}\n    patch: |-{operations}");
        return Some(Snippet { heading: format!("Last among the patches in {}:", overlay.file.display()), yaml });
    }
    let template = document.template.as_deref()?;
    let mut fixed = document.value.clone();
    json_patch::patch(&mut fixed, patch).ok()?;
    let mut values = changed_values(&document.value, fixed)?;
    // A subchart's values stand under its name.
    let charts = template.split_once("/templates/")?.0.split("/charts/").skip(1);
    Vec::from_iter(charts).into_iter().rev().for_each(|chart| values = json!({chart: values}));
    let heading = format!("As Helm values, if {template} reads them under the usual names:");
    Some(Snippet { heading, yaml: Style::document(&values) })
}

/// `None` unless these stand for the whole change.
fn changed_values(written: &Value, mut fixed: Value) -> Option<Value> {
    let (mut values, mut written) = (Map::new(), written.clone());
    for pointer in VALUES.into_iter().chain(["/spec/template/spec/containers/0/resources"]) {
        let (parent, name) = pointer.rsplit_once('/')?;
        let [before, after] =
            [&mut written, &mut fixed].map(|it| it.pointer_mut(parent)?.as_object_mut()?.remove(name));
        if before != after {
            values.insert(name.into(), overriding(&before.unwrap_or_default(), after.unwrap_or_default()));
        }
    }
    (written == fixed).then(|| values.into())
}

/// Helm merges maps, so a key that is to go must be null.
fn overriding(before: &Value, after: Value) -> Value {
    let (Value::Object(before), Value::Object(mut after)) = (before, after.clone()) else { return after };
    for (key, old) in before {
        let new = after.remove(key).unwrap_or_default();
        after.insert(key.clone(), overriding(old, new));
    }
    after.into()
}
