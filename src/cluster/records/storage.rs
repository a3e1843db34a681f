//! Volumes, and the classes and drivers that provide them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;

use super::claim::{AccessModes, Claim};
use crate::cluster::fields::labels::Operator;
use crate::cluster::fields::meta::{Meta, Object};
use crate::cluster::fields::presence::Present;
use crate::cluster::fields::resources::Resources;
use crate::cluster::fields::sharing::shared;
use crate::cluster::index::table::{Keyed, Lookup, tally};
use crate::cluster::{Labels, NodeSelector, NodeTerm, Requirement, Text, ZONE_KEY};

/// Zone and region labels, each with its retired spelling.
pub const LOCATION_KEYS: [(&str, &str); 2] = [
    (ZONE_KEY, "failure-domain.beta.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"),
];

/// The in-tree provisioners whose volumes the scheduler counts as a CSI driver's: `isCSIMigrationOn`, in
/// `nodevolumelimits/utils.go`.
const MIGRATED: [(&str, &str); 5] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Volume {
    pub modes: AccessModes,
    pub required_nodes: Option<Arc<NodeSelector>>,
    /// Its zone and region labels.
    pub location: Labels,
    pub csi_driver: Option<Text>,
    /// Mounted without being attached, so nothing holds it to one node.
    pub never_attached: bool,
    /// `None` once a claim has it.
    pub offer: Option<Box<Offer>>,
}

/// What a claim looks at in a volume that is still to be had.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Offer {
    pub class: Text,
    /// An older snapshot does not say.
    pub bytes: Option<i64>,
    is_block: bool,
    labels: Labels,
    reserved_for: Option<ClaimReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct ClaimReference {
    namespace: Text,
    name: Text,
}

impl Volume {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            access_modes: AccessModes,
            node_affinity: Affinity,
            csi: Option<Csi>,
            aws_elastic_block_store: Present,
            gce_persistent_disk: Present,
            azure_disk: Present,
            cinder: Present,
            portworx_volume: Present,
            #[serde(alias = "hostPath", alias = "local", alias = "cephfs", alias = "azureFile", alias = "glusterfs")]
            nfs: Present,
            storage_class_name: Text,
            capacity: Resources,
            volume_mode: Text,
            claim_ref: Option<ClaimReference>,
        }
        #[derive(Default, Deserialize)]
        struct Affinity {
            required: Option<NodeSelector>,
        }
        #[derive(Deserialize)]
        struct Csi {
            driver: Text,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            phase: Text,
        }

        let Object::<Spec, Status> { metadata, spec, status } = serde_json::from_str(json)?;
        let locates = |key: &Text| LOCATION_KEYS.iter().any(|(current, retired)| key == current || key == retired);
        let is_to_be_had =
            matches!(status.phase.as_str(), "" | "Pending" | "Available") && metadata.deletion_timestamp.is_none();
        let offer = is_to_be_had.then(|| Offer {
            class: metadata.annotation(|all| all.retired_storage_class.clone()).unwrap_or(spec.storage_class_name),
            bytes: spec.capacity.get("storage").copied(),
            is_block: spec.volume_mode == "Block",
            labels: metadata.labels.clone(),
            reserved_for: spec.claim_ref,
        });
        let in_tree = [
            spec.aws_elastic_block_store,
            spec.gce_persistent_disk,
            spec.azure_disk,
            spec.cinder,
            spec.portworx_volume,
        ];
        let migrated = in_tree.iter().zip(MIGRATED).find_map(|(source, (_, driver))| source.0.then(|| driver.into()));
        Ok(Self {
            modes: spec.access_modes,
            required_nodes: spec.node_affinity.required.map(shared),
            location: metadata.labels.entries().filter(|(key, _)| locates(key)).collect(),
            csi_driver: spec.csi.map(|csi| csi.driver).or(migrated),
            never_attached: spec.nfs.0,
            offer: offer.map(Box::new),
        })
    }

    /// Whether any such claim could bind it: `FindMatchingVolume`, in `component-helpers/storage/volume`.
    pub fn suits(&self, claim: &Claim, class: &str) -> bool {
        self.offer.as_ref().is_some_and(|offer| {
            offer.reserved_for.is_none()
                && offer.class == class
                && offer.bytes.is_none_or(|bytes| bytes >= claim.bytes)
                && offer.is_block == claim.is_block
                && self.modes.include(claim.modes)
                && claim.selector.as_ref().is_none_or(|selector| selector.matches(&offer.labels))
        })
    }

    /// The name of the claim in this namespace that it is set aside for.
    pub fn reserved_in(&self, namespace: &str) -> Option<&Text> {
        self.offer.as_ref()?.reserved_for.as_ref().filter(|claim| claim.namespace == namespace).map(|claim| &claim.name)
    }
}

/// The volumes, of which few are still to be had.
#[derive(Default)]
pub struct Volumes {
    all: Lookup<Volume>,
    on_offer: BTreeSet<Text>,
}

impl Volumes {
    pub fn named(&self, name: &str) -> Option<&Volume> {
        self.all.named(name)
    }

    /// Lets a claim share its volume's name, which is too long to be inline.
    pub fn share_name(&self, mut claim: Claim) -> Claim {
        if let Some(name) = self.all.key(&claim.volume_name) {
            claim.volume_name = name.clone();
        }
        claim
    }

    pub fn on_offer(&self) -> impl Iterator<Item = (&Text, &Volume)> {
        self.on_offer.iter().filter_map(|name| Some((name, self.named(name)?)))
    }

    pub fn put(&mut self, name: &Text, volume: Volume) {
        self.on_offer.remove(name);
        self.on_offer.extend(volume.offer.as_ref().map(|_| name.clone()));
        self.all.put(name, volume);
    }
}

impl Keyed for Volumes {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        self.all.keys()
    }

    fn count(&self) -> usize {
        self.all.count()
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        self.on_offer.remove(name);
        self.all.remove(namespace, name);
    }
}

#[derive(Clone, Debug)]
pub struct StorageClass {
    /// `None` for a class of volumes that somebody makes by hand.
    pub provisioner: Option<Text>,
    /// Otherwise a claim is bound at once, wherever its pod could go.
    pub waits_for_a_pod: bool,
    pub allowed_nodes: Option<NodeSelector>,
    /// For a default class, when it was made. The newest counts.
    pub default_since: Option<Text>,
}

impl StorageClass {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Written<'a> {
            #[serde(borrow)]
            metadata: Meta<'a>,
            provisioner: Text,
            volume_binding_mode: Text,
            allowed_topologies: Vec<Term>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Term {
            match_label_expressions: Vec<Allowed>,
        }
        #[derive(Deserialize)]
        struct Allowed {
            key: Text,
            values: Box<[Text]>,
        }

        let Written { metadata, provisioner, volume_binding_mode, allowed_topologies } = serde_json::from_str(json)?;
        let requirement = |Allowed { key, values }| Requirement { key, operator: Operator::In, values };
        let term = |term: Term| NodeTerm {
            match_expressions: term.match_label_expressions.into_iter().map(requirement).collect(),
            ..NodeTerm::default()
        };
        let terms: Box<[_]> = allowed_topologies.into_iter().map(term).collect();
        let marks = metadata.annotations.iter().flat_map(|all| [&all.is_default_class, &all.retired_is_default_class]);
        let is_default = marks.flatten().any(|mark| mark == "true");
        let migrated = MIGRATED.iter().find(|(in_tree, _)| provisioner == *in_tree).map(|&(_, driver)| driver.into());
        Ok(Self {
            provisioner: migrated.or(Some(provisioner)).filter(|name| name != "kubernetes.io/no-provisioner"),
            waits_for_a_pod: volume_binding_mode == "WaitForFirstConsumer",
            allowed_nodes: (!terms.is_empty()).then_some(NodeSelector { node_selector_terms: terms }),
            // One that is only a manifest will be the newest.
            default_since: is_default.then(|| metadata.creation_timestamp.unwrap_or("9999".into())),
        })
    }
}

/// A CSIDriver's spec.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageDriver {
    pub attach_required: Option<bool>,
    /// The API server keeps this field only where the scheduler heeds it, by default from 1.37.
    pub prevent_pod_scheduling_if_missing: bool,
    /// It publishes CSIStorageCapacity objects, and gets no volume where they show no room.
    pub storage_capacity: bool,
}

/// A CSINode's spec.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct StorageNode {
    drivers: Option<Box<[NodeDriver]>>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeDriver {
    name: Text,
    topology_keys: Option<Box<[Text]>>,
    allocatable: Option<Allocatable>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct Allocatable {
    count: Option<u32>,
}

impl StorageNode {
    fn limits(&self) -> impl Iterator<Item = (&Text, u32)> {
        self.drivers.iter().flatten().filter_map(|driver| Some((&driver.name, driver.allocatable?.count?)))
    }

    fn topology_keys(&self) -> impl Iterator<Item = (&Text, &Text)> {
        let drivers = self.drivers.iter().flatten();
        drivers.flat_map(|driver| driver.topology_keys.iter().flatten().map(|key| (&driver.name, key)))
    }
}

/// What the nodes' storage drivers say of themselves.
#[derive(Default)]
pub struct StorageNodes {
    all: Lookup<StorageNode>,
    /// How many nodes have each driver with each limit, and with each topology key.
    by_limit: BTreeMap<(Text, u32), u32>,
    by_key: BTreeMap<(Text, Text), u32>,
}

impl StorageNodes {
    pub fn attach_limit(&self, node: &str, driver: &str) -> Option<u32> {
        self.all.named(node)?.limits().find(|(name, _)| *name == driver).map(|(_, limit)| limit)
    }

    pub fn has_driver(&self, node: &str, driver: &str) -> bool {
        self.all.named(node).is_some_and(|node| node.drivers.iter().flatten().any(|held| held.name == driver))
    }

    pub fn has_attach_limits(&self) -> bool {
        !self.by_limit.is_empty()
    }

    pub fn lowest_attach_limit(&self, driver: &Text) -> Option<u32> {
        self.by_limit.range((driver.clone(), 0)..=(driver.clone(), u32::MAX)).next().map(|(&(_, limit), _)| limit)
    }

    /// The node labels by which the driver's volumes are tied to a place.
    pub fn topology_keys<'s>(&'s self, driver: &'s str) -> impl Iterator<Item = &'s Text> {
        self.by_key.keys().filter(move |(name, _)| name == driver).map(|(_, key)| key)
    }

    pub fn put(&mut self, name: &Text, node: StorageNode) {
        self.remove("", name);
        self.count_in(&node, 1);
        self.all.put(name, node);
    }

    fn count_in(&mut self, node: &StorageNode, by: i32) {
        node.limits().for_each(|(driver, limit)| tally(&mut self.by_limit, (driver.clone(), limit), by));
        node.topology_keys().for_each(|(driver, key)| tally(&mut self.by_key, (driver.clone(), key.clone()), by));
    }
}

impl Keyed for StorageNodes {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        self.all.keys()
    }

    fn count(&self) -> usize {
        self.all.count()
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        if let Some(node) = self.all.named(name).cloned() {
            self.count_in(&node, -1);
            self.all.remove(namespace, name);
        }
    }
}
