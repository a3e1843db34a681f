//! Bounds what the server keeps of one object that a tenant can write.

use std::fmt::{self, Debug, Write};

use super::pod::{Pod, PodState};
use super::pod_shape::PodShape;
use super::record::{Kind, Record};

/// The record of a shorter object cannot be large, so it is not measured.
const SHORT_JSON: usize = 8 << 10;
/// About 60 short anti-affinity terms. Other requests look at pods, so theirs is the lower limit.
const LARGEST_POD: usize = 16 << 10;
const LARGEST_RECORD: usize = 32 << 10;

/// Only what the record keeps counts, so environment values and annotations do not.
pub fn is_oversized(kind: Kind, json: &str, record: &Record) -> bool {
    let is_a_tenants = kind.is_namespaced() && kind != Kind::AutoscalerStatus;
    let limit = if kind == Kind::Pod { LARGEST_POD } else { LARGEST_RECORD };
    is_a_tenants && json.len() > SHORT_JSON && prints_longer_than(record, limit)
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
        Record::Pod(pod) => Some(Record::Pod(Pod { shape: room_taken_by(&pod.shape), ..pod })),
        // Its digest still tells a rollback.
        Record::Revision(mut owned) => {
            owned.revision.active = None;
            Some(Record::Revision(owned))
        }
        _ => None,
    };
    Remains { record: record.filter(|record| !prints_longer_than(record, LARGEST_POD)), leaves_gap }
}

fn room_taken_by(shape: &PodShape) -> PodShape {
    let requests = shape.requests.entries().filter(|(name, _)| name == "cpu" || name == "memory").collect();
    PodShape { requests, priority: shape.priority, ..PodShape::default() }
}
