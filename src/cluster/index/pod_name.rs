//! Pods' names in six bytes. A controller names a pod after itself, with a dash and five characters or an ordinal.

use slab::Slab;

use crate::cluster::Text;

/// What follows the owner's name, filled up with zeros. Or else [`WHOLE`] and an index into [`PodNames`].
#[derive(Clone, Copy, Debug, Default)]
pub struct PodName([u8; 6]);

/// No UTF-8 text has this byte.
const WHOLE: u8 = 0xff;

/// The names that do not fit.
#[derive(Default)]
pub struct PodNames(Slab<Text>);

impl PodName {
    fn index(self) -> Option<usize> {
        let [mark, _, index @ ..] = self.0;
        (mark == WHOLE).then_some(u32::from_le_bytes(index) as usize)
    }
}

impl PodNames {
    pub fn add(&mut self, name: &Text, owner: &str) -> PodName {
        let mut bytes = [0; 6];
        match name.strip_prefix(owner) {
            Some(rest) if rest.len() <= bytes.len() && !rest.contains('\0') => {
                bytes[..rest.len()].copy_from_slice(rest.as_bytes());
            }
            _ => {
                bytes[0] = WHOLE;
                bytes[2..].copy_from_slice(&(self.0.insert(name.clone()) as u32).to_le_bytes());
            }
        }
        PodName(bytes)
    }

    pub fn remove(&mut self, name: PodName) {
        if let Some(index) = name.index() {
            self.0.remove(index);
        }
    }

    pub fn parts<'n>(&'n self, name: &'n PodName, owner: &'n str) -> [&'n str; 2] {
        match name.index() {
            Some(index) => ["", &self.0[index]],
            None => [owner, str::from_utf8(&name.0).unwrap_or_default().trim_end_matches('\0')],
        }
    }

    pub fn is(&self, name: PodName, owner: &str, whole: &str) -> bool {
        let [start, rest] = self.parts(&name, owner);
        whole.strip_prefix(start) == Some(rest)
    }

    pub fn whole(&self, name: PodName, owner: &str) -> Text {
        self.parts(&name, owner).into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_whole_and_leaves_nothing_behind() {
        let mut names = PodNames::default();
        let short = [("web-1", "web"), ("web", "web"), ("web-x7k2p", "web"), ("bare", ""), ("web-é", "web")];
        let others = [("web-0-x7k2p", "web"), ("etcd-node", "node"), ("web\0", "web")];
        let kept: Vec<_> = short.iter().chain(&others).map(|it| (names.add(&it.0.into(), it.1), it)).collect();
        assert_eq!(names.0.len(), others.len());
        for (kept, &(name, owner)) in kept {
            assert_eq!(names.whole(kept, owner), name);
            assert!(names.is(kept, owner, name) && !names.is(kept, owner, "web-2"), "{name}");
            names.remove(kept);
        }
        assert!(names.0.is_empty());
    }
}
