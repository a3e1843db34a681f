//! Extended resources that come through dynamic resource allocation, and so need be in no node's allocatable.

use serde::Deserialize;

use crate::cluster::Text;

/// Every DeviceClass serves this, followed by its name.
pub const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// Its spec.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceClass {
    pub extended_resource_name: Text,
}
