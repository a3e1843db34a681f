//! Writes rules into a manifest, each in place of what the manifest said about the same thing.

use serde_json::{Value, json};

use crate::assessment::Label;
use crate::cluster::{HOST_KEY, PodTerm, Workload};
use crate::findings::rules::{self, PREFERRED, REQUIRED};

const SPREAD: [&str; 1] = ["topologySpreadConstraints"];

#[derive(Clone)]
pub struct Draft<'w> {
    pub manifest: Value,
    workload: &'w Workload,
}

fn is_in(label: &Label) -> Value {
    json!({"key": label.key, "operator": "In", "values": [label.value]})
}

fn as_list(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = json!([]);
    }
    value.as_array_mut().expect("it was just made a list")
}

impl<'w> Draft<'w> {
    /// The manifest must have passed the reader, which makes sure of its shape.
    pub fn new(manifest: &Value, workload: &'w Workload) -> Self {
        Self { manifest: manifest.clone(), workload }
    }

    fn list(&mut self, path: &[&str]) -> &mut Vec<Value> {
        as_list(path.iter().fold(&mut self.manifest["spec"]["template"]["spec"], |parent, step| &mut parent[step]))
    }

    /// In the place of the first entry that it `replaces`, so that a second run changes nothing.
    fn put(&mut self, path: &[&str], entry: Value, replaces: impl Fn(&Value) -> bool) {
        let list = self.list(path);
        let place = list.iter().position(&replaces).unwrap_or(list.len());
        list.retain(|held| !replaces(held));
        list.insert(place, entry);
    }

    /// Whether a term or a constraint is about the workload's own pods over this key.
    fn is_own(&self, key: &str) -> impl Fn(&Value) -> bool + use<'w> {
        let workload = self.workload;
        let key = key.to_owned();
        move |rule| {
            let term = serde_json::from_value::<PodTerm>(rule.clone());
            term.is_ok_and(|term| {
                term.topology_key == key && term.selects(&workload.template.labels) && !term.names_namespaces()
            })
        }
    }

    pub fn keep_apart(&mut self, key: &str) {
        self.put(&["affinity", "podAntiAffinity", REQUIRED], rules::own_term(self.workload, key), self.is_own(key));
    }

    pub fn spread(&mut self, key: &str, max_skew: u32) {
        let is_own = self.is_own(key);
        // The API server allows one hard constraint for each key.
        let replaces =
            |held: &Value| is_own(held) || (held["topologyKey"] == key && held["whenUnsatisfiable"] == "DoNotSchedule");
        self.put(&SPREAD, rules::hard_spread(self.workload, key, max_skew), replaces);
    }

    /// Turns off the default spread, which would outscore a preference. The author's own spread over nodes stays.
    pub fn spread_gently(&mut self) {
        let gentle = rules::gentle_spread(self.workload);
        let list = self.list(&SPREAD);
        if list.iter().all(|held| held["topologyKey"] != HOST_KEY) {
            list.push(gentle);
        }
    }

    /// The labels are best first, and take the place of the preferences about their keys.
    pub fn prefer(&mut self, labels: &[&Label]) {
        let list = self.list(&["affinity", "nodeAffinity", PREFERRED]);
        let is_about_one = |demand: &Value| labels.iter().any(|label| demand["key"] == label.key.as_str());
        list.retain(|held| {
            !held["preference"]["matchExpressions"].as_array().is_some_and(|all| all.iter().all(is_about_one))
        });
        for (rank, label) in labels.iter().enumerate() {
            let weight = (100 * (labels.len() - rank) / labels.len()).max(1);
            list.push(json!({"weight": weight, "preference": {"matchExpressions": [is_in(label)]}}));
        }
    }

    pub fn require(&mut self, label: &Label) {
        self.demand(is_in(label));
    }

    /// Anti-affinity does not hold on a node without its key.
    pub fn require_key(&mut self, key: &str) {
        self.demand(json!({"key": key, "operator": "Exists"}));
    }

    /// Terms are alternatives, so each gets it.
    fn demand(&mut self, demand: Value) {
        let terms = self.list(&["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"]);
        if terms.is_empty() {
            terms.push(json!({}));
        }
        for demands in terms.iter_mut().map(|term| as_list(&mut term["matchExpressions"])) {
            if !demands.contains(&demand) {
                demands.push(demand.clone());
            }
        }
    }
}
