//! The room for new volumes that a CSI driver publishes.

use serde::Deserialize;

use crate::cluster::{Quantity, Selector, Text};

/// A CSIStorageCapacity.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageCapacity {
    pub storage_class_name: Text,
    /// `None` stands for no node.
    pub node_topology: Option<Selector>,
    capacity: Option<Quantity>,
    maximum_volume_size: Option<Quantity>,
}

impl StorageCapacity {
    /// The size of the largest volume that the scheduler would ask for here.
    pub fn largest(&self) -> i64 {
        self.maximum_volume_size.as_ref().or(self.capacity.as_ref()).map_or(0, |bytes| bytes.amount_of("storage"))
    }

    /// What all new volumes have together. `None` if the driver does not say.
    pub fn total(&self) -> Option<i64> {
        self.capacity.as_ref().map(|bytes| bytes.amount_of("storage"))
    }
}
