//! How long a watch is asked to last, and whether it has.
//!
//! A position is worth something only in the history that it came from. A server whose etcd was restored takes one
//! from the lost history without a word, and then says nothing until its revisions have caught up, or leaves out
//! what came before. No restore goes by without cutting the connection, so only a watch that has run its course is
//! resumed. Any other end calls for a list.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(290);
const SHORTEST: Duration = Duration::from_secs(20);
/// The server's clock starts a little before ours, and its last word takes a while to come.
pub const SLACK: Duration = Duration::from_secs(5);

pub struct Life {
    pub asked: Duration,
    /// How long the last watch lasted, if it was cut.
    cut_after: Option<Duration>,
}

impl Default for Life {
    fn default() -> Self {
        Self { asked: LONGEST, cut_after: None }
    }
}

impl Life {
    /// Whether the next watch may go on from this one.
    ///
    /// A proxy that cuts every stream at one age would cost a list each time, so later watches end before that age.
    pub fn ended(&mut self, lasted: Duration, is_clean: bool) -> bool {
        let is_whole = is_clean && lasted.abs_diff(self.asked) <= SLACK;
        let before = std::mem::replace(&mut self.cut_after, (!is_whole).then_some(lasted));
        if !is_whole && lasted > SHORTEST + SLACK && before.is_some_and(|before| before.abs_diff(lasted) <= SLACK) {
            self.asked = (lasted * 3 / 4).clamp(SHORTEST, self.asked);
        }
        is_whole
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_watch_that_has_run_its_course_is_resumed_and_a_proxys_habit_is_learnt() {
        let mut life = Life::default();
        for (what, lasted, is_clean, resumes, asked) in [
            ("its time is up", 290, true, true, 290),
            ("the server shuts down", 100, true, false, 290),
            ("the server dies at the last moment", 290, false, false, 290),
            ("this process was frozen", 900, true, false, 290),
            ("the server dies", 2, false, false, 290),
            ("and again", 2, false, false, 290),
            ("a proxy cuts it", 60, false, false, 290),
            ("and again", 60, false, false, 45),
            ("it ends before the proxy cuts it", 45, true, true, 45),
        ] {
            assert_eq!(
                (life.ended(Duration::from_secs(lasted), is_clean), life.asked.as_secs()),
                (resumes, asked),
                "{what}"
            );
        }
    }
}
