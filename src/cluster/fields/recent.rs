//! Lets equal values that come one after another share one allocation: label keys, requests, a zone's selector.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

const SLOTS: usize = 1024;

/// A new value evicts the one in its slot, so there is nothing to sweep. Each thread has its own.
pub struct Recent<T>(RefCell<Vec<Option<T>>>);

impl<T: Clone> Recent<T> {
    pub const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    pub fn share<K: Hash + ?Sized>(&self, key: &K, is_it: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> T {
        let mut slots = self.0.borrow_mut();
        slots.resize(SLOTS, None);
        let slot = &mut slots[FixedState::default().hash_one(key) as usize % SLOTS];
        slot.take_if(|held| !is_it(held));
        slot.get_or_insert_with(make).clone()
    }
}
