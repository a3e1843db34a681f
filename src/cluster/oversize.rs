//! Bounds what the server keeps of one object that a tenant can write.

use std::fmt::{self, Debug, Write};

use super::pod::{Pod, PodState};
use super::pod_shape::PodShape;
use super::record::{Kind, Record};

/// The record of a shorter object cannot be large, so it is not measured.
const SHORT_JSON: usize = 8 << 10;
/// For a pod, about 100 short anti-affinity terms.
const LARGEST_RECORD: usize = 32 << 10;

/// Only what the record keeps counts, so environment values and annotations do not.
pub fn is_oversized(kind: Kind, json: &str, record: &Record) -> bool {
    let is_a_tenants = kind.is_namespaced() && kind != Kind::AutoscalerStatus;
    is_a_tenants && json.len() > SHORT_JSON && is_too_large(record)
}

/// A pod's shape repeats the rules of its spec, so each has the limit to itself.
fn is_too_large(record: &Record) -> bool {
    let is_long = |part: &dyn Debug| prints_longer_than(&part, LARGEST_RECORD);
    match record {
        Record::Pod(pod) => is_long(&pod.made_from) || is_long(&Pod { made_from: Default::default(), ..pod.clone() }),
        _ => is_long(record),
    }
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
    /// Whether the lost part could bear on a verdict in its namespace. In any other, it could only stand in a pod's
    /// way or be missed as its neighbour, and neither makes a stall self-inflicted.
    pub leaves_gap: bool,
}

pub fn cut_down(record: Record) -> Remains {
    let leaves_gap =
        !matches!(&record, Record::Pod(pod) if pod.state == PodState::Unbound && pod.owner.workload.is_none());
    let record = match record {
        Record::Pod(pod) => {
            Some(Record::Pod(Pod { shape: room_taken_by(&pod.shape), made_from: Default::default(), ..pod }))
        }
        // Its digest still tells a rollback.
        Record::Revision(mut owned) => {
            owned.revision.active = None;
            Some(Record::Revision(owned))
        }
        _ => None,
    };
    Remains { record: record.filter(|record| !is_too_large(record)), leaves_gap }
}

fn room_taken_by(shape: &PodShape) -> PodShape {
    let requests = shape.requests.entries().filter(|(name, _)| name == "cpu" || name == "memory").collect();
    PodShape { requests, priority: shape.priority, ..PodShape::default() }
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
