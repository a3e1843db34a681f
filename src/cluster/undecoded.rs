//! What is kept of an object that does not decode, so that it costs only the verdicts that it bears on.

use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::meta::OwnerReference;
use super::gaps::Reach;
use super::oversize::{Remains, cut_down};
use super::records::limits::ScaleTarget;
use super::{Kind, Text, WorkloadId, WorkloadKind};

/// No object has a longer name.
const LONGEST_NAME: usize = 253;

pub fn remains(kind: Kind, name: &Text, json: &str) -> Remains {
    let object: Value = serde_json::from_str(json).unwrap_or_default();
    let workload = match kind {
        Kind::Workload(_) => {
            // Its outline lets an audit name it, and heed its annotations.
            let replicas = object["spec"]["replicas"].as_u64().and_then(|count| i32::try_from(count).ok());
            let spec = json!({"replicas": replicas, "selector": {}, "template": {}});
            let outlines = [object["metadata"].clone(), json!({"name": name})];
            let mut records = outlines.iter().map(|it| kind.decode(&json!({"metadata": it, "spec": spec}).to_string()));
            match records.find_map(|record| record.ok().flatten()) {
                Some(record) => return cut_down(kind, name, record),
                None => None,
            }
        }
        Kind::PodAutoscaler | Kind::ScaledObject => scaled_by(&object),
        Kind::VerticalAutoscaler => {
            ScaleTarget::deserialize(&object["spec"]["targetRef"]).ok().and_then(|it| it.of_any_kind())
        }
        Kind::ReplicaSet | Kind::ControllerRevision => owner_of(&object),
        _ => None,
    };
    let reach = match workload.filter(|workload| workload.name.len() <= LONGEST_NAME) {
        Some(workload) => Reach { owner: Some(workload), ..Reach::default() },
        None => Reach::by_name(kind, name),
    };
    Remains { record: None, reach }
}

fn scaled_by(autoscaler: &Value) -> Option<WorkloadId> {
    let mut target = ScaleTarget::deserialize(&autoscaler["spec"]["scaleTargetRef"]).ok()?;
    if target.kind.is_empty() {
        target.kind = WorkloadKind::Deployment.name().into();
    }
    target.workload()
}

fn owner_of(revision: &Value) -> Option<WorkloadId> {
    let owners = Vec::<OwnerReference>::deserialize(&revision["metadata"]["ownerReferences"]).ok()?;
    let owner = owners.into_iter().find(|owner| owner.controller)?;
    Some(WorkloadId { kind: WorkloadKind::in_group(owner.group(), &owner.kind)?, name: owner.name })
}
