//! Other kinds that make pods. Their controllers are not modelled, so a StatefulSet or a Job with the same pods stands in
//! for each, and only its placement is judged.

use serde_json::{Map, Value, json};

use crate::cluster::{HOST_KEY, StandsFor, WorkloadKind};
use crate::findings::rules::{PREFERRED, REQUIRED};

/// Beyond these many shards of a Prometheus, the rest are taken to fit too.
const MOST_SHARDS: u64 = 64;
/// It gives a selector to a stand-in whose original has none.
const STAND_IN_KEY: &str = "elbowroom.dev/stand-in";
const COUNTS: [&str; 4] = ["/spec/replicas", "/spec/instances", "/spec/shards", "/spec/leaderWorkerTemplate/size"];

/// From an object's name and the whole of it.
type Parts = fn(&str, &Value) -> Vec<Part>;

/// By group and kind. Any other kind that has a pod template and replicas is read by [`templated`].
const KNOWN: [(&str, &str, Parts); 6] = [
    ("v1", "Pod", bare_pod),
    ("monitoring.coreos.com", "Prometheus", prometheus),
    ("monitoring.coreos.com", "Alertmanager", |name, object| vec![monitor("alertmanager", "db", name, object)]),
    ("monitoring.coreos.com", "ThanosRuler", |name, object| vec![monitor("thanos-ruler", "data", name, object)]),
    ("postgresql.cnpg.io", "Cluster", database),
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet", leaders_and_workers),
];

pub struct StandIn {
    pub kind: WorkloadKind,
    pub manifest: Value,
    pub original: Original,
    /// Nothing but the shape of the original says that it makes such pods.
    pub is_a_guess: bool,
}

#[derive(Clone)]
pub struct Original {
    pub what: StandsFor,
    /// A JSON pointer to where it has the fields of a pod's spec.
    pub pod_spec: &'static str,
}

/// Pods of one sort.
#[derive(Default)]
struct Part {
    /// Where there are several.
    label: Option<String>,
    /// The StatefulSet that is really made, whose name is in those of the claims.
    set: Option<String>,
    replicas: u64,
    /// For the pods that it has already. Those that it owns directly need none.
    selector: Value,
    template: Value,
    claim_templates: Value,
    pod_spec: &'static str,
    runs_once: bool,
}

/// Empty for an object that makes no pods that we know of, and for one that a controller made.
pub fn of(object: &Value) -> Vec<StandIn> {
    let metadata = &object["metadata"];
    let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    let group = version.split('/').next().unwrap_or_default();
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
    let is_owned = items(&metadata["ownerReferences"]).any(|owner| owner["controller"] == true);
    if is_owned || name.is_empty() || WorkloadKind::in_group(group, kind).is_some() {
        return Vec::new();
    }
    let known = KNOWN.iter().find(|it| (it.0, it.1) == (group, kind));
    let parts = known.map_or(templated as Parts, |it| it.2)(name, object);
    let stand_in = |part: Part| {
        let what = StandsFor {
            kind: WorkloadKind::told_apart(group, kind),
            name: name.into(),
            part: part.label.as_deref().map(Into::into),
        };
        let original = Original { what, pod_spec: part.pod_spec };
        let (kind, mut manifest) = part.into_manifest(&original.what, metadata);
        // A count that is no number is refused, and not taken for the default.
        if let Some(odd) = COUNTS.iter().filter_map(|at| object.pointer(at)).find(|count| !count.is_u64()) {
            manifest["spec"]["replicas"] = odd.clone();
        }
        StandIn { kind, manifest, original, is_a_guess: known.is_none() }
    };
    parts.into_iter().map(stand_in).collect()
}

impl Part {
    fn into_manifest(mut self, what: &StandsFor, metadata: &Value) -> (WorkloadKind, Value) {
        // No real object has such a name.
        let name = self.set.unwrap_or(format!("<{} {} {}>", what.kind, what.name, self.label.unwrap_or_default()));
        if !self.selector.is_object() {
            self.selector = json!({"matchLabels": {STAND_IN_KEY: name}});
        }
        json_patch::merge(&mut self.template, &json!({"metadata": {"labels": fields(&self.selector["matchLabels"])}}));
        let replicas = self.replicas.min(i32::MAX as u64);
        let (kind, mut spec) = match self.runs_once {
            true => (WorkloadKind::Job, json!({})),
            // With this partition it never rolls.
            false => (
                WorkloadKind::StatefulSet,
                json!({"replicas": replicas, "selector": self.selector, "podManagementPolicy": "Parallel",
                    "updateStrategy": {"rollingUpdate": {"partition": replicas}},
                    "volumeClaimTemplates": Vec::from_iter(items(&self.claim_templates))}),
            ),
        };
        spec["template"] = self.template;
        let metadata = json!({"name": name, "namespace": metadata["namespace"].as_str().unwrap_or_default(),
            "annotations": fields(&metadata["annotations"])});
        (kind, json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": metadata, "spec": spec}))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(map: &Value) -> Map<String, Value> {
    map.as_object().cloned().unwrap_or_default()
}

fn count(written: &Value) -> u64 {
    written.as_u64().unwrap_or(1)
}

/// Those of these fields that it has.
fn picked(from: &Value, names: &str) -> Value {
    names.split(' ').filter_map(|name| Some((name, from.get(name)?.clone()))).collect()
}

/// Such as a ReplicaSet, or OpenKruise's CloneSet.
fn templated(name: &str, object: &Value) -> Vec<Part> {
    let (spec, kind) = (&object["spec"], object["kind"].as_str().unwrap_or_default());
    let has_replicas = spec["replicas"].is_u64() || (spec["selector"].is_object() && !kind.ends_with("DaemonSet"));
    let is_a_label_selector =
        ["matchLabels", "matchExpressions"].iter().any(|field| spec["selector"].get(field).is_some());
    let is_stateful = kind == "StatefulSet";
    let part = Part {
        set: is_stateful.then(|| name.into()),
        replicas: count(&spec["replicas"]),
        selector: match &spec["selector"] {
            selector if is_a_label_selector => selector.clone(),
            pairs if !fields(pairs).is_empty() => json!({"matchLabels": pairs}),
            _ => Value::Null,
        },
        template: spec["template"].clone(),
        claim_templates: if is_stateful { spec["volumeClaimTemplates"].clone() } else { Value::Null },
        pod_spec: "/spec/template/spec",
        ..Part::default()
    };
    Vec::from_iter((has_replicas && spec["template"]["spec"]["containers"].is_array()).then_some(part))
}

fn bare_pod(_: &str, pod: &Value) -> Vec<Part> {
    let is_a_hook =
        ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|key| pod["metadata"]["annotations"][key].is_string());
    vec![Part {
        replicas: 1,
        template: json!({"metadata": picked(&pod["metadata"], "labels"), "spec": fields(&pod["spec"])}),
        pod_spec: "/spec",
        runs_once: is_a_hook || matches!(pod["spec"]["restartPolicy"].as_str(), Some("Never" | "OnFailure")),
        ..Part::default()
    }]
}

/// Each shard is a StatefulSet of its own.
fn prometheus(name: &str, object: &Value) -> Vec<Part> {
    let shards = count(&object["spec"]["shards"]).clamp(1, MOST_SHARDS);
    let shard = |number: u64| {
        let mut part = monitor("prometheus", "db", name, object);
        part.selector["matchLabels"]["operator.prometheus.io/name"] = name.into();
        let of_the_resource = part.selector["matchLabels"].clone();
        part.selector["matchLabels"]["operator.prometheus.io/shard"] = number.to_string().into();
        let spreads = part.template["spec"].get_mut("topologySpreadConstraints").and_then(Value::as_array_mut);
        for spread in spreads.into_iter().flatten() {
            let Some(scope) = spread.as_object_mut().and_then(|it| it.remove("additionalLabelSelectors")) else {
                continue;
            };
            let labels = if scope == "OnShard" { &part.selector["matchLabels"] } else { &of_the_resource };
            json_patch::merge(spread, &json!({"labelSelector": {"matchLabels": labels}}));
        }
        let set = part.set.take().map(|set| if number == 0 { set } else { format!("{set}-shard-{number}") });
        Part { label: (shards > 1).then(|| format!("shard {number}")), set, ..part }
    };
    (0..shards).map(shard).collect()
}

/// As the Prometheus operator's `statefulset.go` files make it, but for the small sidecars.
fn monitor(app: &str, volume: &str, name: &str, object: &Value) -> Part {
    let (spec, set) = (&object["spec"], format!("{app}-{name}"));
    let mirrored = "affinity nodeSelector tolerations topologySpreadConstraints priorityClassName schedulerName hostNetwork \
        volumes initContainers";
    let mut pod = picked(spec, mirrored);
    let mut main = json!({"name": app});
    if app != "prometheus" && spec["resources"]["limits"]["memory"].is_null() {
        main["resources"] = json!({"requests": {"memory": "200Mi"}});
    }
    json_patch::merge(&mut main, &picked(spec, "resources"));
    // One with the name of the operator's own is a patch on that.
    let (patches, others): (Vec<_>, Vec<_>) =
        items(&spec["containers"]).partition(|container| container["name"] == app);
    patches.into_iter().for_each(|patch| json_patch::merge(&mut main, patch));
    pod["containers"] = [&main].into_iter().chain(others).cloned().collect();

    let storage = &spec["storage"];
    let is_claimed = storage["emptyDir"].is_null() && storage["ephemeral"].is_null();
    let claim = storage.get("volumeClaimTemplate").filter(|_| is_claimed).map(|written| {
        let mut claim =
            json!({"metadata": {"name": format!("{set}-{volume}")}, "spec": {"accessModes": ["ReadWriteOnce"]}});
        json_patch::merge(&mut claim, written);
        claim
    });
    Part {
        replicas: count(&spec["replicas"]),
        selector: json!({"matchLabels": {"app.kubernetes.io/name": app, "app.kubernetes.io/instance": name,
            "app.kubernetes.io/managed-by": "prometheus-operator", app: name}}),
        template: json!({"metadata": picked(&spec["podMetadata"], "labels"), "spec": pod}),
        claim_templates: claim.into_iter().collect(),
        set: Some(set),
        pod_spec: "/spec",
        ..Part::default()
    }
}

/// As CloudNativePG's `pkg/specs/pods.go` makes an instance, but for its volumes.
fn database(name: &str, object: &Value) -> Vec<Part> {
    let (spec, rules) = (&object["spec"], &object["spec"]["affinity"]);
    let selector = json!({"matchLabels": {"cnpg.io/cluster": name, "cnpg.io/podRole": "instance"}});
    let mut affinity = picked(rules, "nodeAffinity");
    affinity["podAffinity"] = fields(&rules["additionalPodAffinity"]).into();
    affinity["podAntiAffinity"] = fields(&rules["additionalPodAntiAffinity"]).into();
    if rules["enablePodAntiAffinity"] != false {
        let key = rules["topologyKey"].as_str().filter(|key| !key.is_empty()).unwrap_or(HOST_KEY);
        let term = json!({"labelSelector": selector, "topologyKey": key});
        let (list, entry) = match rules["podAntiAffinityType"].as_str() {
            Some("required") => (REQUIRED, term),
            _ => (PREFERRED, json!({"weight": 100, "podAffinityTerm": term})),
        };
        let list = &mut affinity["podAntiAffinity"][list];
        *list = [&entry].into_iter().chain(items(list)).cloned().collect();
    }
    let mut pod = picked(spec, "topologySpreadConstraints priorityClassName schedulerName");
    json_patch::merge(&mut pod, &picked(rules, "nodeSelector tolerations"));
    pod["affinity"] = affinity;
    pod["containers"] = json!([{"name": "postgres", "resources": fields(&spec["resources"])}]);
    let template = json!({"metadata": picked(&spec["inheritedMetadata"], "labels"), "spec": pod});
    vec![Part { replicas: count(&spec["instances"]), selector, template, pod_spec: "/spec", ..Part::default() }]
}

/// Each of its replicas is a group of a leader and its workers.
fn leaders_and_workers(name: &str, object: &Value) -> Vec<Part> {
    const INDEX_KEY: &str = "leaderworkerset.sigs.k8s.io/worker-index";
    let templates = &object["spec"]["leaderWorkerTemplate"];
    let (groups, size) = (count(&object["spec"]["replicas"]), count(&templates["size"]));
    let text = object.to_string();
    let has_rules_by_group = text.contains("exclusive-topology") || text.contains("leaderworkerset.sigs.k8s.io/group-");
    let part = |label: Option<&str>, pod_spec: &'static str, replicas, index: &str, rule: Value| {
        let mut template = object.pointer(pod_spec.trim_end_matches("/spec")).cloned().unwrap_or_default();
        let spec = if has_rules_by_group { json!({"schedulingGroup": {}}) } else { json!({}) };
        json_patch::merge(&mut template, &json!({"metadata": {"labels": {INDEX_KEY: index}}, "spec": spec}));
        let selector = json!({"matchLabels": {"leaderworkerset.sigs.k8s.io/name": name}, "matchExpressions": rule});
        Part { label: label.map(Into::into), replicas, selector, template, pod_spec, ..Part::default() }
    };
    let by_index = |operator| json!([{"key": INDEX_KEY, "operator": operator, "values": ["0"]}]);
    let [leader, worker] =
        ["/spec/leaderWorkerTemplate/leaderTemplate/spec", "/spec/leaderWorkerTemplate/workerTemplate/spec"];
    if templates["leaderTemplate"].is_null() {
        return vec![part(None, worker, groups.saturating_mul(size), "1", json!([]))];
    }
    vec![
        part(Some("leaders"), leader, groups, "0", by_index("In")),
        part(Some("workers"), worker, groups.saturating_mul(size.saturating_sub(1)), "1", by_index("NotIn")),
    ]
}
