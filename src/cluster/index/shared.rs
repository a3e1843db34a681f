//! Containers whose copies share what they do not change. Each question about other nodes takes a copy of all of them.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;

use crate::cluster::Text;

/// As many nodes as one word of a set of them holds.
pub const CHUNK: usize = usize::BITS as usize;

/// A list. The last chunk is filled up with default values.
#[derive(Clone, Debug, Default)]
pub struct Chunked<T> {
    chunks: Vec<Arc<[T; CHUNK]>>,
    length: usize,
}

impl<T: Clone + Default> Chunked<T> {
    pub fn len(&self) -> usize {
        self.length
    }

    /// Adds a default value, and returns its index.
    pub fn grow(&mut self) -> usize {
        if self.length.is_multiple_of(CHUNK) {
            let blank = T::default();
            self.chunks.push(Arc::new(std::array::from_fn(|_| blank.clone())));
        }
        self.length += 1;
        self.length - 1
    }

    pub fn chunks(&self) -> &[Arc<[T; CHUNK]>] {
        &self.chunks
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flat_map(|chunk| chunk.iter()).take(self.length)
    }
}

impl<T> Index<usize> for Chunked<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.chunks[index / CHUNK][index % CHUNK]
    }
}

impl<T: Clone> IndexMut<usize> for Chunked<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut Arc::make_mut(&mut self.chunks[index / CHUNK])[index % CHUNK]
    }
}

/// Ids by name. A copy keeps its additions apart.
#[derive(Clone, Debug, Default)]
pub struct Directory {
    shared: Arc<HashMap<Text, u32>>,
    added: HashMap<Text, u32>,
}

impl Directory {
    pub fn get(&self, name: &str) -> Option<u32> {
        self.shared.get(name).or_else(|| self.added.get(name)).copied()
    }

    pub fn len(&self) -> usize {
        self.shared.len() + self.added.len()
    }

    /// The name must be a new one.
    pub fn add(&mut self, name: Text, id: u32) {
        self.own().insert(name, id);
    }

    pub fn reserve(&mut self, more: usize) {
        self.own().reserve(more);
    }

    fn own(&mut self) -> &mut HashMap<Text, u32> {
        Arc::get_mut(&mut self.shared).unwrap_or(&mut self.added)
    }

    pub fn remove(&mut self, name: &str) {
        if self.added.remove(name).is_none() {
            Arc::make_mut(&mut self.shared).remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_changes_without_its_original() {
        let (mut list, mut names) = (Chunked::<u32>::default(), Directory::default());
        (0..100).for_each(|_| _ = list.grow());
        names.add("kept".into(), 1);
        let (mut other_list, mut other_names) = (list.clone(), names.clone());
        let last = other_list.grow();
        (other_list[3], other_list[last]) = (7, 8);
        other_names.add("added".into(), 2);
        other_names.remove("kept");
        assert_eq!([&list, &other_list].map(|it| (it.len(), it.iter().sum::<u32>())), [(100, 0), (101, 15)]);
        assert_eq!(
            [&names, &other_names].map(|it| [it.get("kept"), it.get("added")]),
            [[Some(1), None], [None, Some(2)]]
        );
    }
}
