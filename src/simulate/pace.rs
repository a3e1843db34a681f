//! How long things take in a run. The unit is arbitrary, since only the order of events matters.

use std::ops::Range;

pub struct Pace {
    pub to_sync: u64,
    pub to_schedule: Range<u64>,
    /// The scheduler's back-off, after a pod found no node.
    pub to_retry: Range<u64>,
    pub to_start: Range<u64>,
    pub to_delete: Range<u64>,
    pub to_stop: Range<u64>,
}

impl Pace {
    /// Controllers and the scheduler are quick, and a kubelet is slow.
    pub const USUAL: Self = Self {
        to_sync: 10,
        to_schedule: 5..25,
        to_retry: 100..400,
        to_start: 100..400,
        to_delete: 0..15,
        to_stop: 50..400,
    };
    /// New pods turn ready together, so old ones go in batches.
    pub const IN_BATCHES: Self =
        Self { to_sync: 0, to_schedule: 1..2, to_retry: 1..2, to_start: 100..101, to_delete: 0..1, to_stop: 0..1 };
    /// They turn ready far apart, so old ones go one by one.
    pub const ONE_BY_ONE: Self = Self { to_start: 100..1_000_000, ..Self::IN_BATCHES };
}
