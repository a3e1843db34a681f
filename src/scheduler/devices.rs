//! The devices that a pod asks for, through claims or as an extended resource that a DeviceClass serves.

use std::cmp::Reverse;

use crate::cluster::fields::resources::is_extended;
use crate::cluster::records::devices::{DeviceClass, Devices, IMPLICIT_PREFIX};
use crate::cluster::{Cluster, PodShape, Text};

/// So many devices of one class.
pub struct Demand<'c> {
    pub class_name: &'c Text,
    /// `None` if there is no such class.
    pub class: Option<&'c DeviceClass>,
    pub count: i64,
    /// The extended resource that it is asked for as. A node that lists it serves it without the class.
    pub resource: Option<Text>,
}

impl Demand<'_> {
    pub fn devices(&self) -> Option<&Devices> {
        self.class?.devices.as_ref()
    }
}

/// Of several that name it, the newest.
pub fn class_serving<'c>(cluster: &'c Cluster, resource: &str) -> Option<(&'c Text, &'c DeviceClass)> {
    let serves = |(name, class): &(&Text, &DeviceClass)| {
        class.extended_resource_name == resource || resource.strip_prefix(IMPLICIT_PREFIX) == Some(name)
    };
    // One that is only a manifest will be the newest.
    let age = |(name, class): &(&'c Text, &'c DeviceClass)| (class.created.is_none(), &class.created, Reverse(*name));
    cluster.device_classes.within("").filter(serves).max_by_key(age)
}

/// A claim whose template is not known asks for nothing here.
pub fn demands<'c>(cluster: &'c Cluster, namespace: &str, pod: &PodShape) -> Vec<Demand<'c>> {
    let templates = pod.devices.iter().filter_map(|it| cluster.device_requests.get(namespace, it.template.as_ref()?));
    let claimed = templates.flat_map(|template| &template.counts).map(|(name, count)| Demand {
        class_name: name,
        class: cluster.device_classes.named(name),
        count: i64::from(*count),
        resource: None,
    });
    let requested = pod.requests.iter().filter(|(name, count)| **count > 0 && is_extended(name));
    let served = requested.filter_map(|(resource, &count)| {
        let (class_name, class) = class_serving(cluster, resource)?;
        Some(Demand { class_name, class: Some(class), count, resource: Some(resource.clone()) })
    });
    claimed.chain(served).collect()
}

/// Whether one device could serve both.
pub fn overlap(first: &Devices, second: &Devices) -> bool {
    matches!(first, Devices::All) || matches!(second, Devices::All) || first == second
}
