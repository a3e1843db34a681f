//! What the searches for a smallest change share.

use crate::cluster::Strategy;

/// Whether the rollout is good enough under a strategy.
pub type Works<'w> = &'w dyn Fn(Strategy) -> bool;

/// How far an update strategy may be changed.
#[derive(Clone, Copy)]
pub struct StrategyLimits {
    /// Keeps one replica serving, and lets at most a quarter go down, rounded up.
    pub gentle: bool,
    /// The lowest that `maxSurge` may be set to, if it may be changed.
    pub least_surge: Option<u32>,
    /// A percentage shrinks with a later scale-down, where a plain 1 would take the last pod down.
    pub as_percentage: bool,
}

/// The result for the smallest number that gives one. The first few are tried in turn and the rest by halving.
pub fn least_that_works<T>(least: u32, most: u32, attempt: impl Fn(u32) -> Option<T>) -> Option<T> {
    let mut low = least.saturating_add(2);
    if let Some(found) = (least..low).take_while(|&number| number <= most).find_map(&attempt) {
        return Some(found);
    }
    let mut high = most;
    let mut found = if low <= most { attempt(most)? } else { return None };
    while low < high {
        let middle = low + (high - low) / 2;
        match attempt(middle) {
            Some(smaller) => {
                high = middle;
                found = smaller;
            }
            None => low = middle + 1,
        }
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_threshold_within_its_range() {
        for threshold in 0..40 {
            let found = least_that_works(3, 30, |number| (number >= threshold).then_some(number));
            assert_eq!(found, Some(threshold.max(3)).filter(|&least| least <= 30));
        }
    }
}
