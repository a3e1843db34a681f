//! Dynamic resource allocation, as far as it can be told by counting devices.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::Text;
use crate::cluster::fields::meta::Object;
use crate::cluster::fields::presence::Present;
use crate::cluster::index::table::{Keyed, Table, tally};

/// Every DeviceClass serves this, followed by its name.
pub const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, Debug)]
pub struct DeviceClass {
    pub extended_resource_name: Text,
    pub created: Option<Text>,
    /// `None` where it takes CEL to tell.
    pub devices: Option<Devices>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Devices {
    All,
    OfDriver(Text),
}

impl Devices {
    pub fn include(&self, driver: &str) -> bool {
        !matches!(self, Self::OfDriver(only) if only != driver)
    }

    /// Of `device.driver == "NAME"`, which is all that many classes say.
    fn selected_by(expression: &str) -> Option<Self> {
        let name = expression.trim().strip_prefix("device.driver")?.trim_start().strip_prefix("==")?.trim_start();
        let name = ['"', '\''].into_iter().find_map(|quote| name.strip_prefix(quote)?.strip_suffix(quote))?;
        name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it)).then(|| Self::OfDriver(name.into()))
    }
}

impl DeviceClass {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            extended_resource_name: Text,
            selectors: Vec<Value>,
        }
        let Object::<Spec> { metadata, spec, .. } = serde_json::from_str(json)?;
        let devices = match &spec.selectors[..] {
            [] => Some(Devices::All),
            [selector] => selector["cel"]["expression"].as_str().and_then(Devices::selected_by),
            _ => None,
        };
        Ok(Self { extended_resource_name: spec.extended_resource_name, created: metadata.creation_timestamp, devices })
    }
}

/// A driver, and the name of one of its pools.
pub type PoolId = (Text, Text);

#[derive(Clone, Debug)]
pub struct ResourceSlice {
    pub pool: PoolId,
    generation: i64,
    node: Text,
    pub devices: u32,
    /// Each is whole, on that one node, and free for any one claim.
    is_countable: bool,
}

impl ResourceSlice {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            driver: Text,
            pool: Pool,
            node_name: Text,
            devices: Vec<Device>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Pool {
            name: Text,
            generation: i64,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Device {
            taints: Present,
            consumes_counters: Present,
            binding_conditions: Present,
            node_allocatable_resources: Present,
            allow_multiple_allocations: bool,
        }
        let Spec { driver, pool, node_name, devices } = serde_json::from_str::<Object<Spec>>(json)?.spec;
        let is_plain = |it: &Device| {
            let extras = [it.taints, it.consumes_counters, it.binding_conditions, it.node_allocatable_resources];
            !it.allow_multiple_allocations && extras.iter().all(|extra| !extra.0)
        };
        Ok(Self {
            pool: (driver, pool.name),
            generation: pool.generation,
            is_countable: devices.is_empty() || (!node_name.is_empty() && devices.iter().all(is_plain)),
            node: node_name,
            devices: devices.len() as u32,
        })
    }
}

#[derive(Default)]
pub struct ResourceSlices {
    all: Table<ResourceSlice>,
    by_node: HashMap<Text, BTreeSet<Text>>,
    /// How many each driver has that can be counted, and how many that cannot.
    by_driver: BTreeMap<(Text, bool), u32>,
}

impl ResourceSlices {
    /// Of a pool, only the newest generation counts.
    pub fn on<'s>(&'s self, node: &str) -> impl Iterator<Item = &'s ResourceSlice> + use<'s> {
        let slices = self.by_node.get(node).into_iter().flatten().filter_map(|name| self.all.named(name));
        let others = slices.clone();
        slices.filter(move |slice| others.clone().all(|it| it.pool != slice.pool || it.generation <= slice.generation))
    }

    pub fn node_count(&self) -> usize {
        self.by_node.len()
    }

    pub fn can_count(&self, devices: &Devices) -> bool {
        self.by_driver.keys().all(|(driver, is_countable)| *is_countable || !devices.include(driver))
    }

    pub fn put(&mut self, name: &Text, slice: ResourceSlice) {
        self.remove("", name);
        tally(&mut self.by_driver, (slice.pool.0.clone(), slice.is_countable), 1);
        self.by_node.entry(slice.node.clone()).or_default().insert(name.clone());
        self.all.put(&Text::default(), name, slice);
    }
}

impl Keyed for ResourceSlices {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        self.all.keys()
    }

    fn count(&self) -> usize {
        self.all.count()
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        let Some(slice) = self.all.named(name) else { return };
        tally(&mut self.by_driver, (slice.pool.0.clone(), slice.is_countable), -1);
        if self.by_node.get_mut(&slice.node).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.by_node.remove(&slice.node);
        }
        self.all.remove(namespace, name);
    }
}

/// What each claim from a ResourceClaimTemplate asks for.
#[derive(Clone, Debug)]
pub struct DeviceRequests {
    /// By class, how many devices.
    pub counts: Vec<(Text, u32)>,
    /// Otherwise it has selectors, alternatives, constraints or the like.
    pub is_countable: bool,
}

impl DeviceRequests {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Template {
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            devices: Wanted,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wanted {
            requests: Vec<Request>,
            constraints: Vec<Present>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Request {
            exactly: Option<Exact>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Exact {
            device_class_name: Text,
            count: Option<u32>,
            allocation_mode: Text,
            selectors: Vec<Present>,
            admin_access: bool,
            capacity: Present,
        }
        let Wanted { requests, constraints } = serde_json::from_str::<Object<Template>>(json)?.spec.spec.devices;
        let is_plain =
            |it: &Exact| it.allocation_mode != "All" && it.selectors.is_empty() && !it.admin_access && !it.capacity.0;
        let is_countable =
            constraints.is_empty() && requests.iter().all(|it| it.exactly.as_ref().is_some_and(is_plain));
        let exact = requests.into_iter().filter_map(|request| request.exactly).filter(|it| !it.admin_access);
        Ok(Self { counts: exact.map(|it| (it.device_class_name, it.count.unwrap_or(1))).collect(), is_countable })
    }
}

/// The devices that a ResourceClaim has been given.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// The pool of each.
    pub devices: Vec<PoolId>,
    /// The pods that it is kept for. It is empty if something else keeps it.
    pub pods: Vec<Text>,
}

impl Allocation {
    /// `None` for a claim that has no device.
    pub fn decode(json: &str) -> serde_json::Result<Option<Self>> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            allocation: Allocated,
            reserved_for: Vec<Consumer>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Allocated {
            devices: Results,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Results {
            results: Vec<Device>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Device {
            driver: Text,
            pool: Text,
            admin_access: bool,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Consumer {
            resource: Text,
            name: Text,
        }
        let Status { allocation, reserved_for } = serde_json::from_str::<Object<Present, Status>>(json)?.status;
        let taken = allocation.devices.results.into_iter().filter(|device| !device.admin_access);
        let devices: Vec<_> = taken.map(|device| (device.driver, device.pool)).collect();
        let pods = reserved_for.into_iter().map(|consumer| (consumer.resource == "pods").then_some(consumer.name));
        let pods = pods.collect::<Option<_>>().unwrap_or_default();
        Ok((!devices.is_empty()).then_some(Self { devices, pods }))
    }
}

#[derive(Default)]
pub struct Allocations {
    all: Table<Allocation>,
    /// The namespace and the name of each claim.
    by_pool: HashMap<PoolId, BTreeSet<(Text, Text)>>,
}

impl Allocations {
    /// Each with its namespace.
    pub fn in_pool<'s>(&'s self, pool: &PoolId) -> impl Iterator<Item = (&'s Text, &'s Allocation)> + use<'s> {
        let claims = self.by_pool.get(pool).into_iter().flatten();
        claims.filter_map(|(namespace, name)| Some((namespace, self.all.get(namespace, name)?)))
    }

    pub fn put(&mut self, namespace: &Text, name: &Text, allocation: Allocation) {
        self.remove(namespace, name);
        for pool in &allocation.devices {
            self.by_pool.entry(pool.clone()).or_default().insert((namespace.clone(), name.clone()));
        }
        self.all.put(namespace, name, allocation);
    }
}

impl Keyed for Allocations {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        self.all.keys()
    }

    fn count(&self) -> usize {
        self.all.count()
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        let key = (namespace.into(), name.into());
        for pool in self.all.get(namespace, name).into_iter().flat_map(|allocation| &allocation.devices) {
            if self.by_pool.get_mut(pool).is_some_and(|claims| claims.remove(&key) && claims.is_empty()) {
                self.by_pool.remove(pool);
            }
        }
        self.all.remove(namespace, name);
    }
}
