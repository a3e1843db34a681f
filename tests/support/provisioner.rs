//! Stands in for a storage driver. Once the scheduler has picked a node for a claim, it makes a volume in that zone.

use std::sync::Weak;

use serde_json::{Value, json};

use super::control_plane::{Api, collection_of};
use super::objects::{DRIVER, Edit, ZONE, free_volume};
use super::text;

/// Runs until the control plane is dropped.
pub fn run(api: Weak<Api>) {
    Api::follow(api, "/api/v1/persistentvolumeclaims?watch=1&resourceVersion=0", provision);
}

fn provision(api: &std::sync::Arc<Api>, claim: &Value) {
    let metadata = &claim["metadata"];
    let node = text(&metadata["annotations"]["volume.kubernetes.io/selected-node"]);
    let is_ours = metadata["annotations"]["volume.kubernetes.io/storage-provisioner"] == DRIVER;
    if is_ours && !node.is_empty() && claim["spec"]["volumeName"].is_null() {
        let node = api.call("GET", &format!("/api/v1/nodes/{node}"), &Value::Null).json();
        let zone = text(&node["metadata"]["labels"][ZONE]);
        let owner = json!({"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
        let volume = free_volume(text(&metadata["uid"]), text(&claim["spec"]["storageClassName"]), (ZONE, zone));
        api.call("POST", &collection_of(&volume), &volume.spec(json!({"claimRef": owner})));
    }
}
