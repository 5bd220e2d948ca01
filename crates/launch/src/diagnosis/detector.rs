//! The deadlock detector: it decides when to ask the ranks for snapshots, and what those prove.
//!
//! A *survey* is one snapshot of every rank. The snapshots are not simultaneous, but if each rank is
//! still in two successive surveys and did nothing between them, then at the moment between the
//! surveys all were still at once. With no byte on its way then, nothing can ever happen again.

use std::time::{Duration, Instant};

use super::picture::{draw, name_ranks};
use super::{Inquiry, Report, Snapshot};

/// The pause between a survey that proves nothing and the next. It bounds how late a deadlock is found.
const PAUSE: Duration = Duration::from_millis(300);
/// A large job is asked more rarely, so that the head has time for its output.
const PAUSE_PER_RANK: Duration = Duration::from_micros(100);
/// A rank that has yet to join its job may discard an inquiry.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// How long a standstill that other threads could end lasts before it is shown.
const PROBABLE_AFTER: Duration = Duration::from_secs(10);
/// A longer gap between two surveys counts as this much: the job may have been suspended.
const COUNTED_GAP_MAX: Duration = Duration::from_secs(2);

/// What the owner of a [`DeadlockDetector`] has to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// Send this inquiry to every rank.
    Ask(Inquiry),
    /// End the job with this report.
    Deadlock(String),
    /// Show this report, of a probable deadlock or of one that is to end nothing. A job gets one at
    /// most of each.
    Probable(String),
}

#[derive(Clone, Copy, Default)]
struct Standing {
    parked: bool,
    finished: bool,
    is_dead: bool,
}

struct Survey {
    inquiry: Inquiry,
    answers: Vec<Option<Snapshot>>,
    missing: usize,
}

impl Survey {
    fn take(&mut self, rank: usize, snapshot: Snapshot) {
        self.missing -= usize::from(self.answers[rank].replace(snapshot).is_none());
    }
}

/// It is not `sealed`, since a wait for it ends by itself.
fn snapshot_of_the_dead() -> Snapshot {
    Snapshot {
        parked: true,
        still: true,
        finished: true,
        is_dead: Some(true),
        ..Snapshot::default()
    }
}

/// Detects deadlocks in one job.
pub struct DeadlockDetector {
    standings: Vec<Standing>,
    /// How many ranks are parked: those that have not finished, and those that have.
    parked: [usize; 2],
    inquiries: u64,
    survey: Option<Survey>,
    /// The survey before the one under way, if it looked like a deadlock.
    earlier: Option<Vec<Snapshot>>,
    /// The last survey had a rank that waits for a finished one.
    saw_abandoned: bool,
    /// When to open the next survey, or to repeat the open one.
    not_before: Instant,
    retry_interval: Duration,
    /// For how long the whole job has been seen still, when it last was, and with what activities.
    standstill: Option<(Duration, Instant, Vec<u64>)>,
    has_warned: bool,
    has_given_verdict: bool,
    picture: Option<Survey>,
}

impl DeadlockDetector {
    /// For a job of `size` ranks.
    pub fn new(size: usize) -> Self {
        Self {
            standings: vec![Standing::default(); size],
            parked: [0; 2],
            inquiries: 0,
            survey: None,
            earlier: None,
            saw_abandoned: false,
            not_before: Instant::now(),
            retry_interval: ASK_AGAIN_AFTER,
            standstill: None,
            has_warned: false,
            has_given_verdict: false,
            picture: None,
        }
    }

    /// Takes what `rank` says. [`poll`](Self::poll) comes next.
    pub fn hear(&mut self, rank: usize, report: Report) {
        let (parked, finished) = match &report {
            _ if self.standings[rank].is_dead => return,
            Report::Dead => (true, true),
            Report::Parked { finished } => (true, *finished),
            Report::Answer { snapshot, .. } => (snapshot.parked, snapshot.finished),
        };
        let is_dead = report == Report::Dead;
        let standing = Standing { parked, finished, is_dead };
        let before = std::mem::replace(&mut self.standings[rank], standing);
        self.parked[usize::from(before.finished)] -= usize::from(before.parked);
        self.parked[usize::from(finished)] += usize::from(parked);

        if is_dead {
            // What the ranks have said so far, they said before they knew.
            (self.survey, self.earlier, self.not_before) = (None, None, Instant::now() + PAUSE);
            self.picture.iter_mut().for_each(|picture| picture.take(rank, snapshot_of_the_dead()));
        }
        let Report::Answer { inquiry, snapshot } = report else { return };
        let mut open = self.survey.iter_mut().chain(&mut self.picture);
        if let Some(survey) = open.find(|survey| survey.inquiry.number == inquiry) {
            survey.take(rank, *snapshot);
        }
    }

    /// When to [`poll`](Self::poll) even if nothing is heard.
    pub fn deadline(&self) -> Option<Instant> {
        let [waiting, finished] = self.parked;
        let is_suspect =
            waiting + finished == self.standings.len() || (waiting > 0 && finished > 0);
        (is_suspect || self.survey.is_some()).then_some(self.not_before)
    }

    /// What to do now, if anything.
    pub fn poll(&mut self, now: Instant) -> Option<Finding> {
        if let Some(survey) = self.survey.take_if(|survey| survey.missing == 0) {
            self.not_before = now + PAUSE + PAUSE_PER_RANK * self.standings.len() as u32;
            return self.evaluate(survey, now);
        }
        self.deadline().filter(|&due| due <= now)?;
        let Some(open) = self.survey.as_ref().map(|survey| survey.inquiry) else {
            return Some(self.ask(None, now));
        };
        // Back off, since inquiries pile up in the socket of a stopped rank.
        self.retry_interval = self.retry_interval.saturating_mul(2);
        self.not_before = now + self.retry_interval;
        Some(Finding::Ask(open))
    }

    fn ask(&mut self, focus: Option<usize>, now: Instant) -> Finding {
        (self.retry_interval, self.not_before) = (ASK_AGAIN_AFTER, now + ASK_AGAIN_AFTER);
        let survey = self.open_survey(focus);
        Finding::Ask(self.survey.insert(survey).inquiry)
    }

    fn open_survey(&mut self, focus: Option<usize>) -> Survey {
        self.inquiries += 1;
        let (inquiry, size) = (Inquiry { number: self.inquiries, focus }, self.standings.len());
        let mut survey = Survey { inquiry, answers: vec![None; size], missing: size };
        let dead = (0..size).filter(|&rank| self.standings[rank].is_dead);
        dead.for_each(|rank| survey.take(rank, snapshot_of_the_dead()));
        survey
    }

    fn evaluate(
        &mut self,
        Survey { inquiry, answers, .. }: Survey,
        now: Instant,
    ) -> Option<Finding> {
        let ranks: Vec<Snapshot> = answers.into_iter().flatten().collect();
        let report = |headline: &str| draw(headline, &ranks.iter().map(Some).collect::<Vec<_>>());
        if let Some(earlier) = self.earlier.take() {
            let is_unchanged =
                |rank: usize| earlier[rank].still && earlier[rank].activity == ranks[rank].activity;
            if is_stuck(&earlier) && is_stuck(&ranks) && (0..ranks.len()).all(is_unchanged) {
                let headline = match ranks.iter().find_map(|rank| rank.loss.as_ref()) {
                    Some(loss) => format!("{loss}, and all ranks wait"),
                    None => "deadlock: no rank can ever proceed".into(),
                };
                return self.verdict(&ranks, report(&headline));
            }
            if let Some(rank) = inquiry.focus.filter(|&rank| is_unchanged(rank)) {
                let has_said_all = |other: usize| {
                    let (ours, theirs) =
                        (ranks[rank].flow_with(other), ranks[other].flow_with(rank));
                    is_unchanged(other)
                        && (ours.sent, ours.received) == (theirs.received, theirs.sent)
                };
                if is_abandoned(&ranks, rank, has_said_all) {
                    let headline = format!("deadlock: rank {rank} can never proceed");
                    return self.verdict(&ranks, report(&headline));
                }
            }
        } else {
            let focus = (0..ranks.len()).find(|&rank| is_abandoned(&ranks, rank, |_| true));
            // One pause lets the other ranks reach their own waits, for a picture that shows them.
            let has_lasted = std::mem::replace(&mut self.saw_abandoned, focus.is_some());
            if is_stuck(&ranks) || (focus.is_some() && has_lasted) {
                self.earlier = Some(ranks);
                return Some(self.ask(focus, now));
            }
        }
        self.has_long_stood_still(&ranks, now).then(|| {
            let (seconds, doubts) = (PROBABLE_AFTER.as_secs(), doubts(&ranks));
            let headline =
                format!("probable deadlock: nothing has moved for {seconds} s, but {doubts}");
            Finding::Probable(report(&headline))
        })
    }

    /// A lost link ends the job whatever the ranks ask for.
    fn verdict(&mut self, ranks: &[Snapshot], report: String) -> Option<Finding> {
        let only_warns = ranks.iter().any(|rank| rank.only_warns == Some(true));
        if !only_warns || ranks.iter().any(|rank| rank.loss.is_some()) {
            return Some(Finding::Deadlock(report));
        }
        let is_first = !std::mem::replace(&mut self.has_given_verdict, true);
        is_first.then(|| Finding::Probable(format!("warning: {report}")))
    }

    /// Whether to warn of a probable deadlock now. It is true once at most.
    fn has_long_stood_still(&mut self, ranks: &[Snapshot], now: Instant) -> bool {
        if self.has_warned || !stands_still(ranks) || is_stuck(ranks) {
            self.standstill = None;
            return false;
        }
        let activities: Vec<u64> =
            ranks.iter().map(|rank| rank.polling.unwrap_or(rank.activity)).collect();
        self.standstill.take_if(|(.., earlier)| *earlier != activities);
        let (lasted, seen, _) = self.standstill.get_or_insert((Duration::ZERO, now, activities));
        *lasted += COUNTED_GAP_MAX.min(now - std::mem::replace(seen, now));
        self.has_warned = *lasted >= PROBABLE_AFTER;
        self.has_warned
    }

    /// Begins a picture of the running job. The inquiry goes to every rank.
    pub fn open_picture(&mut self) -> Inquiry {
        let survey = self.open_survey(None);
        self.picture.insert(survey).inquiry
    }

    /// Whether a picture is open that lacks a rank.
    pub fn picture_is_incomplete(&self) -> bool {
        self.picture.as_ref().is_some_and(|picture| picture.missing > 0)
    }

    /// The open picture, as far as it has come.
    pub fn close_picture(&mut self, headline: &str) -> Option<String> {
        let answers = self.picture.take()?.answers;
        Some(draw(headline, &answers.iter().map(Option::as_ref).collect::<Vec<_>>()))
    }
}

/// Why a standstill may yet end.
fn doubts(ranks: &[Snapshot]) -> String {
    let doubt = |before: &str, after: &str, has: fn(&Snapshot) -> bool| {
        let mut some = (0..ranks.len()).filter(|&rank| has(&ranks[rank])).peekable();
        some.peek().is_some().then(|| format!("{before} {} {after}", name_ranks(some)))
    };
    let doubts = [
        doubt("other threads of", "could still act", |rank| rank.other_threads > 0),
        doubt("a timer of", "could still fire", Snapshot::may_be_interrupted),
        doubt("the polling of", "could still end", |rank| rank.polling.is_some()),
    ];
    Vec::from_iter(doubts.into_iter().flatten()).join(", and ")
}

/// Only a timer, or a thread that does not sleep, could set the job going again. Ranks that have all finished and
/// need nothing of each other are about to be told so.
fn stands_still(ranks: &[Snapshot]) -> bool {
    let under_way = ranks.iter().fold(0_u64, |bytes, rank| {
        bytes.wrapping_add(rank.traffic.sent).wrapping_sub(rank.traffic.received)
    });
    // The counts never agree again after a lost link, which is reason enough to end a job that waits.
    (under_way == 0 || ranks.iter().any(|rank| rank.loss.is_some()))
        && ranks.iter().all(|rank| (rank.still || rank.polling.is_some()) && !rank.open_ended)
        && ranks.iter().any(|rank| !rank.finished || !rank.lifelines.is_empty())
}

fn is_stuck(ranks: &[Snapshot]) -> bool {
    let is_helpless =
        |rank: &Snapshot| rank.still && rank.other_threads == 0 && !rank.may_be_interrupted();
    stands_still(ranks) && ranks.iter().all(is_helpless)
}

/// Whether `rank` waits for ranks that will never act again. Neither its other threads nor the rest
/// of the job can help it then.
fn is_abandoned(ranks: &[Snapshot], rank: usize, has_said_all: impl Fn(usize) -> bool) -> bool {
    let is_gone = |&other: &usize| {
        ranks.get(other).is_some_and(|other| other.sealed && other.still) && has_said_all(other)
    };
    ranks[rank].still
        && !ranks[rank].may_be_interrupted()
        && ranks[rank].lifelines.iter().any(|any| !any.is_empty() && any.iter().all(is_gone))
}
