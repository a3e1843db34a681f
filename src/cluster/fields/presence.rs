//! Fields of which it only matters that they are there.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::labels::SortedMap;

/// Whether a field was written, without its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct Present(pub bool);

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<IgnoredAny>::deserialize(deserializer)?.is_some()))
    }
}

/// Flattened into a struct, it tells whether that had fields beyond its own, as from a newer Kubernetes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct UnknownFields(pub bool);

impl<'de> Deserialize<'de> for UnknownFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(SortedMap::<Option<IgnoredAny>>::deserialize(deserializer)?.iter().any(|(_, value)| value.is_some())))
    }
}
