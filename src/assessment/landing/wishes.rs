//! Where an author wants the replicas.

use crate::cluster::Text;

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub key: Text,
    pub value: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Wish {
    OnePer(Text),
    EvenOver(Text),
    Prefer(Label),
    AtLeast(u32, Label),
}

impl Wish {
    pub fn key(&self) -> &Text {
        match self {
            Self::OnePer(key) | Self::EvenOver(key) => key,
            Self::Prefer(label) | Self::AtLeast(_, label) => &label.key,
        }
    }

    pub fn label(&self) -> Option<&Label> {
        match self {
            Self::OnePer(_) | Self::EvenOver(_) => None,
            Self::Prefer(label) | Self::AtLeast(_, label) => Some(label),
        }
    }
}

/// The largest `maxSkew` that leaves no domain with fewer than `least` pods. One pod short of that, every other domain
/// holds `least - 1 + maxSkew` at most, and those must not add up to the replicas.
pub fn skew_that_keeps(least: u32, replicas: u32, domains: usize) -> Option<u32> {
    let share = replicas.checked_sub(least)?.checked_div(u32::try_from(domains).ok()?.checked_sub(1)?)?;
    share.checked_sub(least.checked_sub(1)?).filter(|&skew| skew > 0)
}

#[cfg(test)]
mod tests {
    use super::skew_that_keeps;

    #[test]
    fn the_skew_is_the_largest_that_keeps_the_least() {
        for (least, replicas, domains) in (1..5).flat_map(|n| (1..14).flat_map(move |r| (2..5).map(move |d| (n, r, d))))
        {
            let can_fall_short = |skew: u32| (0..least).any(|held| held + (domains - 1) * (held + skew) >= replicas);
            let largest = (1..=replicas).rev().find(|&skew| !can_fall_short(skew));
            assert_eq!(
                skew_that_keeps(least, replicas, domains as usize),
                largest,
                "{least} of {replicas} in {domains}"
            );
        }
        assert_eq!(skew_that_keeps(1, 5, 2), Some(4));
        assert_eq!(skew_that_keeps(1, 5, 1), None);
    }
}
