//! Waiting for a condition.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough that only a hang reaches it, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);
pub const POLL: Duration = Duration::from_millis(100);

#[track_caller]
pub fn until_some<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(POLL);
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}
