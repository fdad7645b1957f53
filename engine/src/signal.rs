//! Wakes a background thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// A flag that one thread sleeps on.
#[derive(Debug, Default)]
pub struct Signal {
    is_raised: AtomicBool,
    sleeping: Mutex<()>,
    woken: Condvar,
}

impl Signal {
    /// Costs a system call only if the thread sleeps.
    pub fn raise(&self) {
        if !self.is_raised.swap(true, Ordering::SeqCst) {
            drop(self.sleeping.lock());
            self.woken.notify_one();
        }
    }

    /// Returns at once if the signal was raised since the last wait.
    pub fn wait(&self, timeout: Duration) {
        let mut sleeping = self.sleeping.lock();
        self.woken.wait_while_for(
            &mut sleeping,
            |()| !self.is_raised.load(Ordering::SeqCst),
            timeout,
        );
        self.is_raised.swap(false, Ordering::SeqCst);
    }
}
