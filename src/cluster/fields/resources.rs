//! Amounts of CPU, memory and the rest, and how a pod's containers add up.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer};

use super::labels::{SortedMap, Text};
use super::quantity::{LARGEST, Quantity};
use super::sharing::shared;

/// Amounts by resource name: millicores for CPU, else whole units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Option<Arc<SortedMap<i64>>>);

impl std::ops::Deref for Resources {
    type Target = SortedMap<i64>;
    fn deref(&self) -> &Self::Target {
        static NONE: LazyLock<SortedMap<i64>> = LazyLock::new(SortedMap::default);
        self.0.as_deref().unwrap_or_else(|| &NONE)
    }
}

/// A cluster has few distinct requests, so they are shared.
impl FromIterator<(Text, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Text, i64)>>(entries: I) -> Self {
        let amounts: SortedMap<_> = entries.into_iter().collect();
        Self((!amounts.is_empty()).then(|| shared(amounts)))
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = SortedMap::<Quantity>::deserialize(deserializer)?;
        Ok(written.iter().map(|(name, quantity)| (name.clone(), quantity.amount_of(name))).collect())
    }
}

/// Such as a GPU. Kubernetes' own resources have no domain.
pub fn is_extended(name: &str) -> bool {
    name.contains('/')
}

impl Resources {
    pub fn amount(&self, name: &str) -> i64 {
        self.get(name).copied().unwrap_or(0)
    }

    pub fn or(&self, fallback: &Self) -> Self {
        match (self.is_empty(), fallback.iter().all(|(name, _)| self.contains(name))) {
            (true, _) => fallback.clone(),
            (_, true) => self.clone(),
            _ => self.entries().chain(fallback.entries()).collect(),
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.combine(other, sum)
    }

    pub fn max(&self, other: &Self) -> Self {
        self.combine(other, i64::max)
    }

    fn combine(&self, other: &Self, merge: impl Fn(i64, i64) -> i64) -> Self {
        if self.is_empty() || other.is_empty() {
            return if self.is_empty() { other.clone() } else { self.clone() };
        }
        let names = self.iter().chain(other.iter()).map(|(name, _)| name);
        names.map(|name| (name.clone(), merge(self.amount(name), other.amount(name)))).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    App,
    Init,
    Sidecar,
}

/// What a pod needs at its peak. Init containers come first, in their order.
pub fn peak<'a>(containers: impl Iterator<Item = (Role, &'a Resources)>) -> Resources {
    // Resources that an init container does not name peak later, when all the rest run.
    let mut by_name = BTreeMap::<&Text, Peak>::new();
    for (role, amounts) in containers {
        amounts.iter().for_each(|(name, &amount)| by_name.entry(name).or_insert(Peak::NONE).add(role, amount));
    }
    by_name.into_iter().map(|(name, peak)| (name.clone(), peak.amount())).collect()
}

/// The same for one resource.
pub fn peak_of_one(containers: impl Iterator<Item = (Role, i64)>) -> i64 {
    let mut peak = Peak::NONE;
    containers.for_each(|(role, amount)| peak.add(role, amount));
    peak.amount()
}

struct Peak {
    running: i64,
    starting: i64,
}

impl Peak {
    const NONE: Self = Self { running: 0, starting: i64::MIN };

    /// An init container adds to what runs by then.
    fn add(&mut self, role: Role, amount: i64) {
        match role {
            Role::Init => self.starting = sum(self.running, amount).max(self.starting),
            Role::App | Role::Sidecar => self.running = sum(self.running, amount),
        }
    }

    fn amount(&self) -> i64 {
        self.running.max(self.starting)
    }
}

fn sum(first: i64, second: i64) -> i64 {
    (first + second).clamp(-LARGEST, LARGEST)
}
