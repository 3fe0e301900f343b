//! The pace of one GPU in its last two periods. Hosts report at different moments, so a GPU that
//! is behind in only one period may just have been seen at another point of the job.

use crate::analysis::findings::Pace;

const MIN_PERIOD_SECONDS: f64 = 10.0;
/// A scrape shows only a moment of its interval.
const MIN_PERIOD_FRAMES: u32 = 3;

#[derive(Default)]
pub struct RecentPace {
    /// The older first.
    pub periods: [Option<Box<Pace>>; 2],
    current: Option<Box<Pace>>,
    frames: u32,
}

impl RecentPace {
    pub fn push(&mut self, pace: Pace) {
        self.current = Pace::mean(self.current.as_deref().into_iter().chain([&pace])).map(Box::new);
        self.frames += 1;
        let seconds = self.current.as_ref().map_or(0.0, |pace| pace.seconds());
        if seconds >= MIN_PERIOD_SECONDS && self.frames >= MIN_PERIOD_FRAMES {
            self.periods = [self.periods[1].take(), self.current.take()];
            self.frames = 0;
        }
    }
}
