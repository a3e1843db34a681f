//! Stands in for a storage driver. Once the scheduler has picked a node for a claim, it makes a volume in that zone.

use std::sync::Weak;

use serde_json::{Value, json};

use super::control_plane::{Api, collection_of, path_of};
use super::objects::{DRIVER, Edit, ZONE, free_volume};
use super::{items, text};

const SELECTED_NODE_KEY: &str = "volume.kubernetes.io/selected-node";
/// A CSIStorageCapacity with this label does not fall with each volume, as under thin provisioning.
pub const THIN_KEY: &str = "test/thin";

/// Runs until the control plane is dropped.
pub fn run(api: Weak<Api>) {
    Api::follow(api, "/api/v1/persistentvolumeclaims?watch=1&resourceVersion=0", provision);
}

fn gibibytes(quantity: &Value) -> u64 {
    text(quantity).trim_end_matches("Gi").parse().unwrap()
}

fn provision(api: &std::sync::Arc<Api>, claim: &Value) {
    let (metadata, size) = (&claim["metadata"], &claim["spec"]["resources"]["requests"]["storage"]);
    let (node, class) = (text(&metadata["annotations"][SELECTED_NODE_KEY]), text(&claim["spec"]["storageClassName"]));
    let is_ours = metadata["annotations"]["volume.kubernetes.io/storage-provisioner"] == DRIVER;
    if !is_ours || node.is_empty() || claim["spec"]["volumeName"].is_string() {
        return;
    }
    let node = api.call("GET", &format!("/api/v1/nodes/{node}"), &Value::Null).json();
    let zone = text(&node["metadata"]["labels"][ZONE]);
    let owner = json!({"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
    let volume = free_volume(text(&metadata["uid"]), class, (ZONE, zone))
        .spec(json!({"claimRef": owner, "capacity": {"storage": size}}));
    if api.call("GET", &path_of(&volume), &Value::Null).is_ok() {
        return;
    }
    let published = api.call("GET", "/apis/storage.k8s.io/v1/csistoragecapacities", &Value::Null).json();
    let falling = items(&published["items"]).find(|it| {
        it["storageClassName"] == class
            && it["nodeTopology"]["matchLabels"][ZONE] == zone
            && it["metadata"]["labels"][THIN_KEY].is_null()
    });
    if let Some(place) = falling {
        let Some(left) = gibibytes(&place["capacity"]).checked_sub(gibibytes(size)) else {
            // This sends the pod back to the scheduler.
            api.call("PATCH", &path_of(claim), &json!({"metadata": {"annotations": {SELECTED_NODE_KEY: null}}}));
            return;
        };
        let place = place.clone().with(json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIStorageCapacity"}));
        api.call("PATCH", &path_of(&place), &json!({"capacity": format!("{left}Gi")}));
    }
    api.call("POST", &collection_of(&volume), &volume);
}
