//! Telling the caller how far the work has got.

/// A part of the work. Each counts its own bytes from zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Finding the last commit.
    Commits,
    /// Rebuilding the keys from the checkpoint and the records after it.
    Keys,
    /// Reading every entry.
    Entries,
    /// Copying files.
    Copy,
}

/// How far a step has got. It moves a file at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// The step.
    pub step: Step,
    /// The bytes that it has read.
    pub done: u64,
    /// The bytes that it has to read.
    pub total: u64,
}

pub struct ProgressMeter<'a> {
    now: Progress,
    tell: &'a mut dyn FnMut(Progress),
}

impl<'a> ProgressMeter<'a> {
    pub fn new(tell: &'a mut dyn FnMut(Progress)) -> Self {
        Self {
            now: Progress {
                step: Step::Commits,
                done: 0,
                total: 0,
            },
            tell,
        }
    }

    pub fn begin(&mut self, step: Step, total: u64) {
        self.now = Progress {
            step,
            done: 0,
            total,
        };
        (self.tell)(self.now);
    }

    /// A file that is being written may have grown since it was measured.
    pub fn advance(&mut self, bytes: u64) {
        self.now.done += bytes;
        self.now.total = self.now.total.max(self.now.done);
        (self.tell)(self.now);
    }
}
