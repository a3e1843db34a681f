//! Which Deployment's costs to look at next.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::due::Write;
use crate::cluster::Cluster;
use crate::live::cache::Key;

/// How long the cache gets to show a Deployment's writes before they are made again. It doubles each time.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Agenda {
    /// They go first, so that a change is not held up by the first pass over a large cluster.
    touched: VecDeque<Key>,
    in_that_queue: HashSet<Key>,
    routine: VecDeque<Key>,
    sent: HashMap<Key, Sent>,
}

/// Until the cache shows these writes, it would ask for them again.
struct Sent {
    writes: Vec<Write>,
    /// `None` while they are on their way, and once the wait is over.
    until: Option<Instant>,
    is_overdue: bool,
    patience: Duration,
}

impl Agenda {
    pub fn add_touched(&mut self, deployments: BTreeSet<Key>) {
        self.touched.extend(deployments.into_iter().filter(|key| self.in_that_queue.insert(key.clone())));
    }

    pub fn add_routine(&mut self, deployments: BTreeSet<Key>) {
        self.routine.extend(deployments);
    }

    pub fn has_ended_its_pass(&self) -> bool {
        self.routine.is_empty()
    }

    pub fn len(&self) -> usize {
        self.touched.len() + self.routine.len()
    }

    pub fn add_overdue(&mut self, now: Instant) {
        for (key, sent) in &mut self.sent {
            if sent.until.take_if(|until| *until <= now).is_some() {
                sent.is_overdue = true;
                self.routine.push_front(key.clone());
            }
        }
    }

    /// One whose writes are awaited is passed over. It comes up again when they show, or are overdue.
    pub fn next(&mut self, cluster: &Cluster) -> Option<Key> {
        loop {
            let touched = self.touched.pop_front().inspect(|key| _ = self.in_that_queue.remove(key));
            let key = touched.or_else(|| self.routine.pop_front())?;
            match self.sent.get(&key) {
                Some(sent) if !sent.writes.iter().any(|write| write.is_outstanding(cluster, &key.0)) => {
                    self.sent.remove(&key);
                }
                Some(sent) if !sent.is_overdue => continue,
                _ => {}
            }
            return Some(key);
        }
    }

    pub fn note_sending(&mut self, key: &Key, writes: &[Write]) {
        let patience = self.sent.remove(key).map_or(FIRST_PATIENCE, |sent| LONGEST_PATIENCE.min(2 * sent.patience));
        if !writes.is_empty() {
            self.sent.insert(key.clone(), Sent { writes: writes.into(), until: None, is_overdue: false, patience });
        }
    }

    pub fn note_sent(&mut self, key: &Key, now: Instant) {
        if let Some(sent) = self.sent.get_mut(key) {
            sent.until = Some(now + sent.patience);
        }
    }
}
