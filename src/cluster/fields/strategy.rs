//! Update strategies, and the numbers that the controllers derive from them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::presence::UnknownFields;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    pub fn rounded_down(self, total: u32) -> u32 {
        self.resolve(total, 0)
    }

    pub fn rounded_up(self, total: u32) -> u32 {
        self.resolve(total, 99)
    }

    fn resolve(self, total: u32, rounding: u64) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => ((u64::from(percent) * u64::from(total) + rounding) / 100).min(MOST) as u32,
        }
    }
}

/// The API's integers have 32 bits and a sign.
const MOST: u64 = i32::MAX as u64;

impl TryFrom<Value> for Amount {
    type Error = String;
    fn try_from(value: Value) -> Result<Self, String> {
        let percent = || value.as_str()?.strip_suffix('%').filter(|digits| !digits.starts_with('+'))?.parse().ok();
        let count = value.as_u64().filter(|count| *count <= MOST).map(|count| Self::Count(count as u32));
        count.or_else(|| percent().map(Self::Percent)).ok_or_else(|| format!("{value} is not a count or a percentage"))
    }
}

impl From<Amount> for Value {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Count(count) => count.into(),
            Amount::Percent(_) => amount.to_string().into(),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum StrategyType {
    #[default]
    #[serde(alias = "")]
    RollingUpdate,
    Recreate,
    OnDelete,
    /// One of a newer Kubernetes, or with a field of one.
    #[serde(other)]
    Unknown,
}

/// A strategy with its defaults applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strategy {
    pub kind: StrategyType,
    pub max_surge: Amount,
    pub max_unavailable: Amount,
    pub partition: u32,
}

impl Strategy {
    pub fn is_rolling(&self) -> bool {
        self.kind == StrategyType::RollingUpdate
    }

    /// How many pods a Deployment may run beyond `replicas`.
    pub fn surge(&self, replicas: u32) -> u32 {
        if self.is_rolling() { self.max_surge.rounded_up(replicas) } else { 0 }
    }

    /// How many pods a Deployment or StatefulSet may take down. Where nothing could move, the controller allows one.
    pub fn unavailable(&self, replicas: u32) -> u32 {
        if !self.is_rolling() {
            return replicas;
        }
        let least = u32::from(self.surge(replicas) == 0);
        self.max_unavailable.rounded_down(replicas).max(least).min(replicas)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WrittenStrategy {
    #[serde(rename = "type")]
    pub kind: StrategyType,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub partition: u32,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl WrittenStrategy {
    pub fn or(&self, defaults: Strategy) -> Strategy {
        let written = self.rolling_update.unwrap_or_default();
        Strategy {
            kind: if written.unknown.0 { StrategyType::Unknown } else { self.kind },
            max_surge: written.max_surge.unwrap_or(defaults.max_surge),
            max_unavailable: written.max_unavailable.unwrap_or(defaults.max_unavailable),
            partition: written.partition,
        }
    }
}
