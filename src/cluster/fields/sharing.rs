//! Lists and names that are mostly empty, or the same in many objects. Each takes one pointer, and equal ones one copy.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::{Arc, Weak};

use foldhash::fast::FixedState;
use serde::Deserialize;
use smol_str::SmolStr;

const SLOTS: usize = 4096;

pub trait Shareable: Any + Hash + PartialEq + Send + Sync {}

impl<T: Any + Hash + PartialEq + Send + Sync> Shareable for T {}

thread_local!(static IS_FOR_KEEPS: Cell<bool> = const { Cell::new(false) });

/// Makes a record that will be kept. What a request makes is soon dropped, and not worth looking for an equal of.
pub fn for_keeps<T>(make: impl FnOnce() -> T) -> T {
    let before = IS_FOR_KEEPS.replace(true);
    let made = make();
    IS_FOR_KEEPS.set(before);
    made
}

/// Within [`for_keeps`], an equal value that this thread made lately and that is still in use. Otherwise this one.
pub fn shared<T: Shareable>(value: T) -> Arc<T> {
    if !IS_FOR_KEEPS.get() {
        return Arc::new(value);
    }
    // A new value takes over its slot, so there is nothing to sweep.
    thread_local!(static LATELY: RefCell<Vec<Weak<dyn Any + Send + Sync>>> = vec![Weak::<()>::new() as _; SLOTS].into());
    LATELY.with_borrow_mut(|slots| {
        let slot = &mut slots[FixedState::default().hash_one(&value) as usize % SLOTS];
        match slot.upgrade().map(Arc::downcast::<T>) {
            Some(Ok(held)) if *held == value => held,
            _ => {
                let value = Arc::new(value);
                *slot = Arc::<T>::downgrade(&value);
                value
            }
        }
    })
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Vec<T>", bound = "T: Shareable + Deserialize<'de>")]
pub struct SharedList<T>(Option<Arc<Box<[T]>>>);

impl<T: Shareable> From<Vec<T>> for SharedList<T> {
    fn from(items: Vec<T>) -> Self {
        Self((!items.is_empty()).then(|| shared(items.into())))
    }
}

impl<T: Shareable> FromIterator<T> for SharedList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T> Deref for SharedList<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_deref().map_or(&[], |items| items)
    }
}

impl<'a, T> IntoIterator for &'a SharedList<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Debug> Debug for SharedList<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "SmolStr")]
pub struct SharedText(Option<Arc<SmolStr>>);

impl From<SmolStr> for SharedText {
    fn from(text: SmolStr) -> Self {
        Self((!text.is_empty()).then(|| shared(text)))
    }
}

impl Deref for SharedText {
    type Target = SmolStr;

    fn deref(&self) -> &SmolStr {
        static EMPTY: SmolStr = SmolStr::new_static("");
        self.0.as_deref().unwrap_or(&EMPTY)
    }
}

impl Debug for SharedText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lists_are_one() {
        let [first, second, other] = for_keeps(|| [vec![1, 2], vec![1, 2], vec![2, 1]].map(SharedList::from));
        assert!(std::ptr::eq(&*first, &*second));
        assert_eq!([&*second, &*other], [[1, 2], [2, 1]]);
    }

    #[test]
    fn a_value_that_nobody_uses_is_freed() {
        let held = Arc::downgrade(&for_keeps(|| shared(vec![3])));
        assert_eq!(held.strong_count(), 0);
    }
}
