//! PersistentVolumeClaims, and the templates that make them.

use std::sync::Arc;

use serde::Deserialize;

use crate::cluster::fields::meta::{Meta, Object};
use crate::cluster::{Requirements, Selector, Text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    OnePod,
    OneNode,
    ManyNodes,
}

/// A set of access modes. Where none is stated, it restricts nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(from = "Vec<Text>")]
pub struct AccessModes(u8);

const MODES: [&str; 4] = ["ReadWriteOncePod", "ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"];

impl From<Vec<Text>> for AccessModes {
    fn from(modes: Vec<Text>) -> Self {
        Self(MODES.iter().rev().fold(0, |bits, known| bits << 1 | u8::from(modes.iter().any(|mode| mode == known))))
    }
}

impl AccessModes {
    pub fn access(self) -> Access {
        match self.0 {
            bits if bits & 1 != 0 => Access::OnePod,
            0b10 => Access::OneNode,
            _ => Access::ManyNodes,
        }
    }

    pub fn include(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Claim {
    pub modes: AccessModes,
    /// Empty until it is bound.
    pub volume_name: Text,
    /// `None` asks for the default class, and an empty name for a volume without one.
    pub class: Option<Text>,
    pub bytes: i64,
    pub selector: Option<Selector>,
    pub is_block: bool,
    /// The node for which its volume is being provisioned.
    pub selected_node: Option<Arc<Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    access_modes: AccessModes,
    volume_name: Text,
    storage_class_name: Option<Text>,
    resources: Requirements,
    selector: Option<Selector>,
    volume_mode: Text,
}

impl Claim {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        let Object::<Spec> { metadata, spec, .. } = serde_json::from_str(json)?;
        Ok(Self::new(&metadata, spec))
    }

    fn new(meta: &Meta, spec: Spec) -> Self {
        Self {
            modes: spec.access_modes,
            volume_name: spec.volume_name,
            class: meta.annotation(|all| all.retired_storage_class.clone()).or(spec.storage_class_name),
            bytes: spec.resources.requests.amount("storage"),
            selector: spec.selector,
            is_block: spec.volume_mode == "Block",
            selected_node: meta.annotation(|all| all.selected_node.clone()).map(Arc::new),
        }
    }
}

/// Makes a claim for each pod: a StatefulSet's, or a generic ephemeral volume's.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(from = "WrittenTemplate")]
pub struct ClaimTemplate {
    pub name: Text,
    pub claim: Claim,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenTemplate {
    metadata: TemplateMeta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    name: Text,
    annotations: Option<TemplateAnnotations>,
}

#[derive(Deserialize)]
struct TemplateAnnotations {
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    retired_storage_class: Option<Text>,
}

impl From<WrittenTemplate> for ClaimTemplate {
    fn from(WrittenTemplate { metadata, spec }: WrittenTemplate) -> Self {
        let claim = Claim::new(&Meta::default(), spec);
        let class = metadata.annotations.and_then(|all| all.retired_storage_class).or(claim.class);
        Self { name: metadata.name, claim: Claim { class, ..claim } }
    }
}
