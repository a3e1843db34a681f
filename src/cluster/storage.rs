//! Claims, and the volumes that tie them to nodes.

use serde::Deserialize;

use super::labels::{Labels, Text};
use super::meta::{Object, ZONE_KEY};
use super::pod_spec::{NodeSelector, Present};

/// Zone and region labels, each with its retired spelling.
pub const LOCATION_KEYS: [(&str, &str); 2] = [
    (ZONE_KEY, "failure-domain.beta.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Vec<Text>")]
pub enum Access {
    OnePod,
    OneNode,
    #[default]
    ManyNodes,
}

impl From<Vec<Text>> for Access {
    fn from(modes: Vec<Text>) -> Self {
        if modes.iter().any(|mode| mode == "ReadWriteOncePod") {
            Self::OnePod
        } else if modes.iter().any(|mode| mode.ends_with("Many")) {
            Self::ManyNodes
        } else {
            Self::OneNode
        }
    }
}

/// A PersistentVolumeClaim's spec.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Claim {
    pub access_modes: Access,
    pub volume_name: Text,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub access: Access,
    pub required_nodes: Option<NodeSelector>,
    /// Its zone and region labels.
    pub location: Labels,
    pub csi_driver: Option<Text>,
    /// Mounted without being attached, so nothing holds it to one node.
    pub never_attached: bool,
}

impl Volume {
    pub(super) fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            access_modes: Access,
            node_affinity: Affinity,
            csi: Option<Csi>,
            #[serde(alias = "hostPath", alias = "local", alias = "cephfs", alias = "azureFile", alias = "glusterfs")]
            nfs: Present,
        }
        #[derive(Default, Deserialize)]
        struct Affinity {
            required: Option<NodeSelector>,
        }
        #[derive(Deserialize)]
        struct Csi {
            driver: Text,
        }
        let Object::<Spec> { metadata, spec, .. } = serde_json::from_str(json)?;
        let locates = |key: &Text| LOCATION_KEYS.iter().any(|(current, retired)| key == current || key == retired);
        Ok(Self {
            access: spec.access_modes,
            required_nodes: spec.node_affinity.required,
            location: metadata.labels.entries().filter(|(key, _)| locates(key)).collect(),
            csi_driver: spec.csi.map(|csi| csi.driver),
            never_attached: spec.nfs.0,
        })
    }
}

/// A CSIDriver's spec.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageDriver {
    pub attach_required: Option<bool>,
}
