//! Labels, and the selectors that match them.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::sharing::{SharedList, shared};

/// Short strings are stored inline and long ones are shared, so there is no intern table to sweep.
pub type Text = smol_str::SmolStr;

/// Text that many objects have, and that is often too long to be inline.
struct Key(Text);

impl Key {
    /// It shares the text of an equal key that this thread read lately.
    fn of(text: &str) -> Self {
        const WORTH_SHARING: std::ops::RangeInclusive<usize> = 24..=317;
        thread_local!(static LATELY: RefCell<Vec<Text>> = vec![Text::default(); 1024].into());
        if !WORTH_SHARING.contains(&text.len()) {
            return Self(text.into());
        }
        LATELY.with_borrow_mut(|slots| {
            let index = xxh3_64(text.as_bytes()) as usize % slots.len();
            if slots[index] != text {
                slots[index] = text.into();
            }
            Self(slots[index].clone())
        })
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Sharing;
        impl Visitor<'_> for Sharing {
            type Value = Key;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }
            fn visit_str<E>(self, text: &str) -> Result<Key, E> {
                Ok(Key::of(text))
            }
        }
        deserializer.deserialize_str(Sharing)
    }
}

pub fn shared_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    Key::deserialize(deserializer).map(|key| key.0)
}

/// A small map. Maps with the same keys, such as the labels of one chart's pods, share them.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SortedMap<V> {
    keys: SharedList<Text>,
    values: Box<[V]>,
}

pub type Labels = SortedMap<Text>;

impl<V: fmt::Debug> fmt::Debug for SortedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<V> SortedMap<V> {
    /// Apart from `from_iter`, which would compile the sort anew for each type of iterator.
    fn of_entries(mut entries: Vec<(Text, V)>) -> Self {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|later, first| later.0 == first.0);
        let keys = entries.iter_mut().map(|(key, _)| std::mem::take(key)).collect();
        let mut values = Vec::with_capacity(entries.len());
        values.extend(entries.into_iter().map(|(_, value)| value));
        Self { keys, values: values.into() }
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.keys.binary_search_by(|held| held.as_str().cmp(key))
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        // Most keys differ in length, so a scan of a few compares less text than a search.
        let index = match self.keys.len() {
            ..=16 => self.keys.iter().position(|held| held == key)?,
            _ => self.position(key).ok()?,
        };
        Some(&self.values[index])
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &V)> {
        self.keys.iter().zip(&self.values)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Text, &mut V)> {
        self.keys.iter().zip(&mut self.values)
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

impl<V: Clone> SortedMap<V> {
    pub fn entries(&self) -> impl Iterator<Item = (Text, V)> {
        self.iter().map(|(key, value)| (key.clone(), value.clone()))
    }

    pub fn with(&self, key: &str, value: V) -> Self {
        match self.position(key) {
            Ok(index) => {
                let mut changed = self.clone();
                changed.values[index] = value;
                changed
            }
            Err(index) => Self {
                keys: inserted(&self.keys, index, key.into()).into(),
                values: inserted(&self.values, index, value).into(),
            },
        }
    }

    pub fn without(&self, keys: &[&str]) -> Self {
        self.entries().filter(|(key, _)| !keys.contains(&key.as_str())).collect()
    }

    /// This map, with the keys that it lacks taken from `fallback`.
    pub fn or(&self, fallback: &Self) -> Self {
        if fallback.is_empty() { self.clone() } else { self.entries().chain(fallback.entries()).collect() }
    }
}

fn inserted<T: Clone>(items: &[T], index: usize, item: T) -> Vec<T> {
    let mut longer = Vec::with_capacity(items.len() + 1);
    longer.extend_from_slice(items);
    longer.insert(index, item);
    longer
}

/// The first entry for a key wins.
impl<V> FromIterator<(Text, V)> for SortedMap<V> {
    fn from_iter<I: IntoIterator<Item = (Text, V)>>(entries: I) -> Self {
        Self::of_entries(entries.into_iter().collect())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for SortedMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<V>(PhantomData<V>);
        impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
            type Value = SortedMap<V>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .map(|entry| entry.map(|(Key(key), value)| (key, value)))
                    .collect()
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

pub fn hash_of_pair(first: &str, second: &str) -> u64 {
    xxh3_64_with_seed(second.as_bytes(), xxh3_64(first.as_bytes()))
}

/// A Bloom filter of label pairs. It rules out most non-matches without touching a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(Rust, packed(8))]
pub struct Fingerprint(u128);

impl Fingerprint {
    /// Covered by no real set of labels.
    pub const UNMATCHABLE: Self = Self(u128::MAX);

    fn of<'a>(pairs: impl Iterator<Item = (&'a Text, &'a Text)>) -> Self {
        Self(pairs.fold(0, |bits, (key, value)| {
            let hash = hash_of_pair(key, value);
            bits | 1 << (hash & 127) | 1 << (hash >> 7 & 127) | 1 << (hash >> 14 & 127)
        }))
    }

    pub fn covers(self, required: Self) -> bool {
        self.0 & required.0 == required.0
    }

    pub fn common(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Labels {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.iter())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// `Gte` and `Lte` occur in Karpenter's NodePools only.
    Gte,
    Lte,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct Requirement {
    #[serde(deserialize_with = "shared_key")]
    pub key: Text,
    pub operator: Operator,
    #[serde(default)]
    pub values: Box<[Text]>,
}

impl Requirement {
    pub fn new(key: &Text, operator: Operator, value: &Text) -> Self {
        Self { key: key.clone(), operator, values: Box::new([value.clone()]) }
    }

    /// Whether a label with this value, or its absence, meets the requirement.
    pub fn admits(&self, value: Option<&Text>) -> bool {
        let ordering = || match (&*self.values, value) {
            ([bound], Some(value)) => Some(value.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => !value.is_some_and(|value| self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => ordering().is_some_and(|order| order.is_gt()),
            Operator::Lt => ordering().is_some_and(|order| order.is_lt()),
            Operator::Gte => ordering().is_some_and(|order| order.is_ge()),
            Operator::Lte => ordering().is_some_and(|order| order.is_le()),
        }
    }

    pub fn is_well_formed(&self) -> bool {
        match self.operator {
            Operator::In | Operator::NotIn => !self.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => self.values.is_empty(),
            Operator::Gt | Operator::Lt => self.values.len() == 1,
            Operator::Gte | Operator::Lte => false,
        }
    }
}

pub fn is_a_label_value(value: &str) -> bool {
    let is_alphanumeric = |end: Option<&u8>| end.is_none_or(u8::is_ascii_alphanumeric);
    let bytes = value.as_bytes();
    bytes.len() <= 63
        && is_alphanumeric(bytes.first())
        && is_alphanumeric(bytes.last())
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = &self.key;
        let values = self.values.join(",");
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(f, "{key}={values}"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            operator => write!(f, "{key} {operator:?} ({values})"),
        }
    }
}

/// A label selector. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "WrittenSelector")]
pub struct Selector(Box<[Arc<Requirement>]>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl From<WrittenSelector> for Selector {
    fn from(written: WrittenSelector) -> Self {
        let equalities = written.match_labels.iter().map(|(key, value)| Requirement::new(key, Operator::In, value));
        equalities.chain(written.match_expressions).collect()
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        Self::of_shared(requirements.into_iter().map(shared).collect())
    }
}

impl Selector {
    fn of_shared(mut requirements: Vec<Arc<Requirement>>) -> Self {
        requirements.sort();
        requirements.dedup();
        Self(requirements.into())
    }

    pub fn of_pairs(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| Requirement::new(key, Operator::In, value)).collect()
    }

    pub fn requirements(&self) -> &[Arc<Requirement>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mentions(&self, key: &str) -> bool {
        self.0.iter().any(|requirement| requirement.key == key)
    }

    /// With one more requirement.
    pub fn and(&self, requirement: Requirement) -> Self {
        self.0.iter().map(|held| Requirement::clone(held)).chain([requirement]).collect()
    }

    pub fn without(&self, is_dropped: impl Fn(&Text) -> bool) -> Self {
        Self(self.0.iter().filter(|requirement| !is_dropped(&requirement.key)).cloned().collect())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.admits(labels.get(&requirement.key)))
    }

    /// The label pairs that every match must carry.
    pub fn required_pairs(&self) -> impl Iterator<Item = (&Text, &Text)> {
        self.0.iter().filter_map(|requirement| match (requirement.operator, &*requirement.values) {
            (Operator::In, [value]) => Some((&requirement.key, value)),
            _ => None,
        })
    }

    /// The one pair that it asks for, if it asks nothing else.
    pub fn sole_pair(&self) -> Option<(&Text, &Text)> {
        if self.0.len() == 1 { self.required_pairs().next() } else { None }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.required_pairs())
    }

    /// Merges `matchLabelKeys` and `mismatchLabelKeys` as the API server does. Keys that the pod lacks are skipped.
    pub fn with_label_keys(&self, pod: &Labels, same: &[Text], different: &[Text]) -> Self {
        let keys = same.iter().map(|key| (key, Operator::In)).chain(different.iter().map(|key| (key, Operator::NotIn)));
        let added = keys.filter_map(|(key, operator)| Some(Requirement::new(key, operator, pod.get(key)?)));
        Self::of_shared(self.0.iter().cloned().chain(added.map(shared)).collect())
    }

    pub fn is_well_formed(&self) -> bool {
        self.0.iter().all(|demand| demand.is_well_formed() && !matches!(demand.operator, Operator::Gt | Operator::Lt))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("{}");
        }
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}
