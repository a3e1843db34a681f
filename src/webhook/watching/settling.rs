//! Holds a new verdict back until it has lasted, or has kept coming back. A workload that keeps changing stays in trouble.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::board::{Notice, Notices, Standing};
use super::trouble::{Health, Trouble};
use crate::assessment::Severity;
use crate::commands::subject::Subject;

// These are multiples of the settling time.
const JOB_WAIT: u32 = 15;
const LONGEST_WAIT: u32 = 32;
const REWORD_AFTER: u32 = 15;
const FORGET_AFTER: u32 = 180;

struct Case {
    told: Option<Arc<Notice>>,
    /// How often `told` has changed without a long rest, and when it last did.
    changes: u32,
    changed_at: Instant,
    /// Since when it has been other than told, and whether it has been sound or in trouble all that time.
    differs: Option<(Instant, bool)>,
    /// The time that it has spent in troubles too short to tell, less half the time between them, and as of when.
    backlog: (Duration, Instant),
    /// Since when it has been sound with every pod ready, and whether that has lasted since its trouble.
    ready_since: Option<Instant>,
    has_recovered: bool,
    worded_at: Option<Instant>,
    wants_words: bool,
}

impl Case {
    fn new(told: Option<Arc<Notice>>, now: Instant) -> Self {
        Self {
            changes: told.is_some().into(),
            told,
            changed_at: now,
            differs: None,
            backlog: (Duration::ZERO, now),
            ready_since: None,
            has_recovered: false,
            worded_at: None,
            wants_words: false,
        }
    }

    fn backlog_at(&self, now: Instant) -> Duration {
        let (backlog, then) = self.backlog;
        match self.differs {
            Some((since, _)) => backlog + (now - since),
            None => backlog.saturating_sub((now - then) / 2),
        }
    }

    /// Only the way out of a trouble slows down, so a flapping workload stays shown as in trouble.
    fn has_settled(&self, subject: &Subject, settle: Duration, now: Instant) -> bool {
        let Some((since, _)) = self.differs else { return false };
        match self.told {
            Some(_) => now - since >= settle * 2u32.saturating_pow(self.changes.saturating_sub(1)).min(LONGEST_WAIT),
            None if matches!(&*subject.kind, "Job" | "Pod") => self.backlog_at(now) >= settle * JOB_WAIT,
            None => self.backlog_at(now) >= settle,
        }
    }

    fn standing(&self) -> Standing {
        match &self.told {
            Some(notice) => Standing::Troubled(notice.clone()),
            None if self.has_recovered => Standing::Recovered,
            None => Standing::Unready,
        }
    }
}

/// Keeps nothing of a workload that has long been sound.
pub struct Settling {
    cases: BTreeMap<Subject, Case>,
    settle: Duration,
    has_news: bool,
}

impl Settling {
    pub fn new(settle: Duration, told: &BTreeMap<Subject, Trouble>, now: Instant) -> Self {
        let case = |trouble| Case::new(Some(Notice::taken_over(trouble)), now);
        let cases = told.iter().map(|(subject, trouble)| (subject.clone(), case(trouble))).collect();
        Self { cases, settle, has_news: true }
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.cases.keys()
    }

    /// Takes a verdict that was reached without fixes.
    pub fn observe(&mut self, subject: &Subject, health: Health, now: Instant) {
        self.compare(subject, health, now);
    }

    /// Those to judge once more, with fixes, and then to [`Self::confirm`].
    pub fn due(&mut self, now: Instant) -> Vec<Subject> {
        self.cases.retain(|_, case| {
            if now - case.changed_at >= self.settle * FORGET_AFTER {
                self.has_news |= case.told.is_none() && case.changes > 0;
                case.changes = case.told.is_some().into();
            }
            case.changes > 0 || case.differs.is_some() || !case.backlog_at(now).is_zero()
        });
        let due =
            self.cases.iter().filter(|(subject, case)| case.wants_words || case.has_settled(subject, self.settle, now));
        due.map(|(subject, _)| subject.clone()).collect()
    }

    pub fn confirm(&mut self, subject: &Subject, health: Health, now: Instant) {
        let Some(seen) = self.compare(subject, health, now) else { return };
        let Some(case) = self.cases.get_mut(subject) else { return };
        if case.has_settled(subject, self.settle, now) {
            (case.changes, case.changed_at, case.differs) = (case.changes.saturating_add(1), now, None);
            (case.backlog, case.has_recovered) = ((Duration::ZERO, now), false);
        }
        if case.differs.is_none() {
            (case.told, case.worded_at, case.wants_words) = (seen.map(Arc::new), Some(now), false);
            self.has_news = true;
        }
    }

    /// All notices, if any has changed since the last call.
    pub fn take_news(&mut self, now: Instant) -> Option<Notices> {
        for case in
            self.cases.values_mut().filter(|case| case.changes > 0 && case.told.is_none() && !case.has_recovered)
        {
            case.has_recovered = case.ready_since.is_some_and(|since| now - since >= self.settle);
            self.has_news |= case.has_recovered;
        }
        let told = self.cases.iter().filter(|(_, case)| case.changes > 0);
        std::mem::take(&mut self.has_news)
            .then(|| told.map(|(subject, case)| (subject.clone(), case.standing())).collect())
    }

    /// Starts or stops the clock. It returns what could be told, or `None` if there is no such thing.
    fn compare(&mut self, subject: &Subject, health: Health, now: Instant) -> Option<Option<Notice>> {
        if let Some(case) = self.cases.get_mut(subject) {
            case.ready_since = matches!(health, Health::Sound).then(|| case.ready_since.unwrap_or(now));
        }
        let seen = match (health, self.cases.get_mut(subject)) {
            (Health::Sound | Health::Unready, None) => return None,
            (Health::Sound | Health::Unready, Some(_)) => None,
            (Health::Unread(_), Some(case)) if case.told.is_some() => {
                (case.differs, case.wants_words) = (None, false);
                return None;
            }
            (Health::Unwatched | Health::Unread(None), _) => {
                self.has_news |= self.cases.remove(subject).is_some_and(|case| case.changes > 0);
                return None;
            }
            (Health::Unread(Some(finding)), _) => Some((Severity::NotJudged, vec![finding])),
            (Health::Troubled(severity, findings), _) => Some((severity, findings)),
        };
        let seen = seen.map(|(severity, findings)| Notice { trouble: Trouble::of(severity, &findings), findings });
        let case = self.cases.entry(subject.clone()).or_insert_with(|| Case::new(None, now));
        let is_as_told = seen.as_ref().map(|it| &it.trouble) == case.told.as_ref().map(|it| &it.trouble);
        // Going from one trouble to another does not restart the clock, or neither might ever be told.
        let running = case.differs.filter(|&(_, was_sound)| was_sound == seen.is_none());
        if case.told.is_none() && case.differs.is_some() == is_as_told {
            case.backlog = (case.backlog_at(now), now);
        }
        case.differs = (!is_as_told).then(|| running.unwrap_or((now, seen.is_none())));
        let has_old_words = case.worded_at.is_none_or(|then| now - then >= self.settle * REWORD_AFTER);
        case.wants_words = is_as_told && seen.is_some() && has_old_words;
        Some(seen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::WorkloadKind;
    use crate::findings::finding::{Code, Finding};

    /// Each letter is a second, and a verdict settles in two. `.` is sound, `a` and `b` are troubles, `?` is unread or
    /// not judged, `u` has an unready pod, and a blank is unwatched or untold.
    fn told(kind: WorkloadKind, seen: &str) -> String {
        let subject = Subject { namespace: "shop".into(), kind: kind.name().into(), name: "web".into() };
        let letters = [('a', Code::RolloutDeadlock), ('b', Code::NoNodeFits), ('?', Code::NotJudged)];
        let finding = |letter| Finding::new(letters.iter().find(|it| it.0 == letter).unwrap().1, String::new());
        let health = |letter| match letter {
            '.' => Health::Sound,
            'u' => Health::Unready,
            ' ' => Health::Unwatched,
            '?' => Health::Unread(Some(finding(letter))),
            _ => Health::Troubled(Severity::StuckNow, vec![finding(letter)]),
        };
        let (start, mut notices) = (Instant::now(), Notices::new());
        let mut settling = Settling::new(Duration::from_secs(2), &BTreeMap::new(), start);
        let step = |(second, letter)| {
            let now = start + Duration::from_secs(second as u64);
            settling.observe(&subject, health(letter), now);
            settling.due(now).iter().for_each(|due| settling.confirm(due, health(letter), now));
            notices = settling.take_news(now).unwrap_or(notices.clone());
            let letter_of = |notice: &Arc<Notice>| letters.iter().find(|it| notice.trouble.codes == [it.1]).unwrap().0;
            match notices.get(&subject) {
                Some(Standing::Troubled(notice)) => letter_of(notice),
                Some(Standing::Unready) => 'u',
                Some(Standing::Recovered) => '.',
                None => ' ',
            }
        };
        seen.chars().enumerate().map(step).collect()
    }

    #[test]
    fn only_what_lasts_is_told() {
        for (seen, expected) in [
            ("..aaaa....", "    aaaa.."),
            ("a..a..a..a", "          "),
            ("aa....aa....", "            "),
            ("a.a.a.a.a.", "        aa"),
            ("aa.aa.aa.a", "    aaaaaa"),
            ("aaauuu.u..u....", "  aaauuuuuuuu.."),
            ("abababab", "  aaaaaa"),
            ("aaab.b.b.", "  aaaaaaa"),
            ("aaa  ...", "  a     "),
            ("aaa????...", "  aaaaaaa."),
            ("????...", "  ????."),
            ("aaaa....aaaa....aaaa....aaaa..........", "  aaaa....aaaaaaaaaaaaaaaaaaaaaaaaaa.."),
        ] {
            assert_eq!(told(WorkloadKind::Deployment, seen), expected, "{seen}");
        }
    }

    #[test]
    fn a_job_must_be_stuck_for_longer() {
        assert_eq!(told(WorkloadKind::Job, &"a".repeat(31)), " ".repeat(30) + "a");
    }
}
