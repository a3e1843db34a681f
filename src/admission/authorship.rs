//! Which fields the author wrote, as opposed to those that API defaults, merges or the webhook added.
//!
//! Client-side apply leaves the manifest in an annotation, and server-side apply lists its fields in `managedFields`.

use serde_json::{Map, Value};

use crate::cluster::{Amount, INJECTED_KEY, Manifest};

pub const SPREAD_PATH: &str = "/spec/template/spec/topologySpreadConstraints";
const OWNED_SPREAD: &str = "/f:spec/f:template/f:spec/f:topologySpreadConstraints";

#[derive(Default)]
pub struct Authorship {
    last_applied: Value,
    /// The field sets of the Apply managers.
    applied_fields: Vec<Value>,
    strategy_field: &'static str,
}

impl Authorship {
    pub fn of(manifest: &Manifest) -> Self {
        let may_be_applied = manifest.json.contains("\"Apply\"");
        let managers: Vec<Value> = if may_be_applied { manifest.meta.managers() } else { Vec::new() };
        let appliers = managers.into_iter().filter(|manager| manager["operation"] == "Apply");
        Self {
            last_applied: manifest.meta.last_applied().unwrap_or_default(),
            applied_fields: appliers.map(|mut manager| manager["fieldsV1"].take()).collect(),
            strategy_field: manifest.workload.api().strategy_field,
        }
    }

    /// The value of a `rollingUpdate` field in the last client-side apply.
    pub fn applied_amount(&self, field: &str) -> Option<Amount> {
        self.last_applied["spec"][self.strategy_field]["rollingUpdate"][field].clone().try_into().ok()
    }

    /// Whether a server-side apply sets this `rollingUpdate` field.
    pub fn is_managed(&self, field: &str) -> bool {
        let path = format!("/f:spec/f:{}/f:rollingUpdate/f:{field}", self.strategy_field);
        self.applied_fields.iter().any(|fields| fields.pointer(&path).is_some())
    }

    /// Whether an apply of either kind has this `rollingUpdate` field.
    pub fn states(&self, field: &str) -> bool {
        self.applied_amount(field).is_some() || self.is_managed(field)
    }

    /// Whether the manifest carries our annotation, as one copied from the cluster does.
    pub fn copies_our_injection(&self) -> bool {
        let owns_it = |fields: &Value| !fields["f:metadata"]["f:annotations"][format!("f:{INJECTED_KEY}")].is_null();
        self.last_applied["metadata"]["annotations"][INJECTED_KEY].is_string()
            || self.applied_fields.iter().any(owns_it)
    }

    fn owned_spread(&self) -> impl Iterator<Item = &Map<String, Value>> {
        self.applied_fields.iter().filter_map(|fields| fields.pointer(OWNED_SPREAD)?.as_object())
    }

    pub fn declares_the_same_spread(&self, other: &Self) -> bool {
        self.last_applied.pointer(SPREAD_PATH) == other.last_applied.pointer(SPREAD_PATH)
            && self.owned_spread().eq(other.owned_spread())
    }

    /// The author's constraints, picked out of the list that an apply has merged them into.
    pub fn spread(&self, merged: &[Value]) -> Vec<Value> {
        let owned = |entry: &Value| {
            let names_it = |key: &String| {
                let key: Value =
                    key.strip_prefix("k:").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
                ["topologyKey", "whenUnsatisfiable"].iter().all(|field| key[field] == entry[field])
            };
            let owners: Vec<_> =
                self.owned_spread().flatten().filter(|(key, _)| names_it(key)).map(|(_, fields)| fields).collect();
            let is_owned = |field: &str| owners.iter().any(|fields| fields.get(format!("f:{field}")).is_some());
            let fields: Map<_, _> =
                entry.as_object()?.clone().into_iter().filter(|(field, _)| is_owned(field)).collect();
            (!fields.is_empty()).then_some(Value::Object(fields))
        };
        let managed: Vec<_> = merged.iter().filter_map(owned).collect();
        let applied = self.last_applied.pointer(SPREAD_PATH).and_then(Value::as_array);
        if managed.is_empty() { applied.cloned().unwrap_or_default() } else { managed }
    }
}
