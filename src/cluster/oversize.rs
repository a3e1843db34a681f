//! Bounds what the server keeps of one object that a tenant can write.

use std::fmt::{self, Debug, Write};

use super::gaps::Reach;
use super::{Kind, Pod, PodShape, PodState, Record, Text, Workload};

/// The record of a shorter object cannot be large, so it is not measured.
const SHORT_JSON: usize = 8 << 10;
/// For a pod, about 100 short anti-affinity terms.
const LARGEST_RECORD: usize = 32 << 10;

/// Only what the record keeps counts, so environment values and annotations do not.
pub fn is_oversized(kind: Kind, json: &str, record: &Record) -> bool {
    kind.is_a_tenants() && json.len() > SHORT_JSON && is_too_large(record)
}

/// A pod's shape repeats the rules of its spec, so each has the limit to itself.
fn is_too_large(record: &Record) -> bool {
    match record {
        Record::Pod(pod) => is_long(&pod.made_from) || is_long(&pod.shape) || is_long(&pod.owner),
        _ => is_long(record),
    }
}

fn is_long(part: &impl Debug) -> bool {
    prints_longer_than(part, LARGEST_RECORD)
}

/// The derived `Debug` visits every string and every entry, so no field can be forgotten.
fn prints_longer_than(value: &impl Debug, limit: usize) -> bool {
    struct Room(usize);
    impl Write for Room {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 = self.0.checked_sub(text.len()).ok_or(fmt::Error)?;
            Ok(())
        }
    }
    write!(Room(limit), "{value:?}").is_err()
}

/// What is kept of an oversized object.
pub struct Remains {
    pub record: Option<Record>,
    pub reach: Reach,
}

pub fn cut_down(kind: Kind, name: &Text, record: Record) -> Remains {
    let mut reach = Reach::by_name(kind, name);
    let record = match record {
        Record::Pod(pod) => {
            reach = Reach { owner: pod.owner.workload.clone(), ..Reach::default() };
            let shape = if is_long(&pod.shape) { cut_shape(&pod, &mut reach) } else { pod.shape };
            Some(Record::Pod(Pod { shape, made_from: Default::default(), ..pod }))
        }
        // Its digest still tells a rollback.
        Record::Revision(mut owned) => {
            let template = owned.revision.active.take().map(|active| active.template);
            reach = match template {
                // Whoever would adopt an orphan shares a label with it.
                Some(template) if owned.owner.name.is_empty() => Reach::by_labels(template.labels.iter().map(Some)),
                _ => Reach { owner: Some(owned.owner.clone()), ..Reach::default() },
            };
            Some(Record::Revision(owned))
        }
        // Its annotations still tell whether it wants to hear that it was not judged.
        Record::Workload(workload) => Some(Record::Workload(Workload { template: Default::default(), ..workload })),
        Record::VerticalAutoscaler(autoscaler) => {
            reach = Reach { owner: autoscaler.target.of_any_kind(), ..Reach::default() };
            None
        }
        // Only a target's name can be this long, and no workload has such a name.
        Record::PodAutoscaler(_) | Record::ScaledObject(_) => {
            reach = Reach::default();
            None
        }
        _ => None,
    };
    reach.owner.take_if(|owner| is_long(owner));
    Remains { record: record.filter(|record| !is_too_large(record)), reach }
}

/// Keeps the CPU and memory that it takes, and each other part that is short. `reach` is told of the rest.
fn cut_shape(pod: &Pod, reach: &mut Reach) -> PodShape {
    fn if_short<T: Clone + Debug + Default>(part: &T, is_cut: &mut bool) -> T {
        *is_cut = prints_longer_than(part, LARGEST_RECORD / 8);
        if *is_cut { T::default() } else { part.clone() }
    }
    let shape = &pod.shape;
    // A term selects only pods that have every label that it requires, so one of those will do.
    let selectors = shape.repels.iter().filter_map(|term| term.label_selector.as_ref());
    let repelled = Reach::by_labels(selectors.map(|selector| selector.required_pairs().next()));
    let mut lost = Reach { owner: reach.owner.clone(), ..repelled };
    let basic = shape.requests.entries().filter(|(name, _)| name == "cpu" || name == "memory").collect();
    let kept = PodShape {
        labels: if_short(&shape.labels, &mut lost.has_labels),
        ports: if_short(&shape.ports, &mut lost.has_host_ports),
        claims: if_short(&shape.claims, &mut lost.has_claims),
        requests: if_short(&shape.requests, &mut lost.has_extended_resources).or(&basic),
        priority: shape.priority,
        ..PodShape::default()
    };
    // Only a pod on a node is anyone's neighbour.
    if matches!(pod.state, PodState::Ready | PodState::Unready) {
        *reach = lost;
    }
    kept
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_cut_down(terms: usize, tolerations: usize) -> bool {
        let term = |index| {
            let demand = json!({"key": format!("key-{index}"), "operator": "Exists"});
            json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchExpressions": [demand]}})
        };
        let required: Vec<_> = (0..terms).map(term).collect();
        let spec = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
            "tolerations": vec![json!({"key": "dedicated", "operator": "Exists"}); tolerations],
            "containers": [{"name": "main", "env": [{"name": "LONG", "value": "x".repeat(SHORT_JSON)}]}]});
        let json = json!({"metadata": {"name": "web"}, "spec": spec}).to_string();
        is_oversized(Kind::Pod, &json, &Record::Pod(Pod::decode(&json).unwrap().unwrap()))
    }

    #[test]
    fn a_pods_terms_count_once_and_its_spec_is_bounded_too() {
        assert_eq!([is_cut_down(100, 0), is_cut_down(200, 0), is_cut_down(0, 1000)], [false, true, true]);
    }
}
