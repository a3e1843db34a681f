//! Container images, known only by a hash of their name. They bear on scores and never on a verdict.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer};
use xxhash_rust::xxh3::xxh3_64;

use super::labels::Text;

/// No image's name starts with it.
const HASH_MARK: char = '#';

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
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

    fn distinct(&self) -> impl Iterator<Item = ImageId> {
        self.0.chunk_by(|a, b| a.0 == b.0).map(|alike| alike[0].0)
    }
}

/// How many nodes have each image. Copies share it until one of them changes it.
#[derive(Clone, Default)]
pub struct ImageHolders(Arc<HashMap<ImageId, u32>>);

impl ImageHolders {
    pub fn of(&self, image: ImageId) -> u32 {
        self.0.get(&image).copied().unwrap_or(0)
    }

    pub fn add(&mut self, pulled: &PulledImages) {
        for image in pulled.distinct() {
            *Arc::make_mut(&mut self.0).entry(image).or_default() += 1;
        }
    }

    pub fn remove(&mut self, pulled: &PulledImages) {
        for image in pulled.distinct() {
            let holders = Arc::make_mut(&mut self.0);
            match holders.get_mut(&image) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = holders.remove(&image),
            }
        }
    }
}
