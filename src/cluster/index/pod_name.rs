//! A pod's name without its owner's, with which it nearly always starts. What is left is short enough to be inline.

use smol_str::format_smolstr;

use crate::cluster::fields::labels::Text;

/// Before a name that is kept whole.
const WHOLE: char = '/';

pub struct PodName(Text);

impl PodName {
    pub fn new(name: &str, owner: &str) -> Self {
        let rest = name.strip_prefix(owner).filter(|rest| !rest.starts_with(WHOLE));
        Self(rest.map_or_else(|| format_smolstr!("{WHOLE}{name}"), Text::from))
    }

    fn parts<'n>(&'n self, owner: &'n str) -> [&'n str; 2] {
        self.0.strip_prefix(WHOLE).map_or([owner, &self.0], |whole| ["", whole])
    }

    pub fn is(&self, name: &str, owner: &str) -> bool {
        let [start, rest] = self.parts(owner);
        name.strip_prefix(start) == Some(rest)
    }

    pub fn whole(&self, owner: &str) -> Text {
        self.parts(owner).into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_whole() {
        for (name, owner) in
            [("web-1", "web"), ("web", "web"), ("etcd-node", "node"), ("bare", ""), ("a/b", "a"), ("/", "")]
        {
            let kept = PodName::new(name, owner);
            assert!(kept.whole(owner) == name && kept.is(name, owner) && !kept.is("web-2", owner), "{name}");
        }
    }
}
