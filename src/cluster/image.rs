//! Container images, known only by a hash of their name. They bear on scores and never on a verdict.

use serde::{Deserialize, Deserializer};
use xxhash_rust::xxh3::xxh3_64;

use super::labels::Text;

/// No image's name starts with it.
const HASH_MARK: char = '#';

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageId(u64);

impl ImageId {
    /// The scheduler adds a missing tag, and otherwise compares names as they are written.
    pub fn of(name: &str) -> Self {
        if let Some(hash) = name.strip_prefix(HASH_MARK).and_then(|hash| u64::from_str_radix(hash, 16).ok()) {
            return Self(hash);
        }
        let has_tag = name.rfind(':') > name.rfind('/');
        Self(if has_tag { xxh3_64(name.as_bytes()) } else { xxh3_64(format!("{name}:latest").as_bytes()) })
    }

    /// What a snapshot holds in place of the name.
    pub fn redacted(self) -> String {
        format!("{HASH_MARK}{:016x}", self.0)
    }
}

impl<'de> Deserialize<'de> for ImageId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(&Option::<Text>::deserialize(deserializer)?.unwrap_or_default()))
    }
}

/// The images that a node has pulled, with their sizes in bytes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Option<Vec<Listed>>")]
pub struct PulledImages(Box<[(ImageId, i64)]>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    names: Option<Vec<ImageId>>,
    size_bytes: i64,
}

impl From<Option<Vec<Listed>>> for PulledImages {
    fn from(listed: Option<Vec<Listed>>) -> Self {
        let by_name = |image: Listed| image.names.into_iter().flatten().map(move |name| (name, image.size_bytes));
        let mut images: Box<[_]> = listed.into_iter().flatten().flat_map(by_name).collect();
        images.sort_unstable();
        Self(images)
    }
}

impl PulledImages {
    pub fn size_of(&self, image: ImageId) -> Option<i64> {
        self.0.binary_search_by_key(&image, |&(held, _)| held).ok().map(|index| self.0[index].1)
    }
}
