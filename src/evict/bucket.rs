//! A token bucket on tokio's clock, which tests can pause.

use tokio::time::Instant;

pub(super) struct Bucket {
    per_second: f64,
    capacity: f64,
    tokens: f64,
    filled_at: Instant,
}

impl Bucket {
    pub(super) fn full(per_second: f64, burst: u32) -> Self {
        Self { per_second, capacity: burst.into(), tokens: burst.into(), filled_at: Instant::now() }
    }

    pub(super) fn available(&mut self) -> usize {
        let now = Instant::now();
        self.tokens = self.capacity.min(self.tokens + (now - self.filled_at).as_secs_f64() * self.per_second);
        self.filled_at = now;
        // Ten tenths add up to just under one.
        (self.tokens + 1e-9) as usize
    }

    pub(super) fn take(&mut self) {
        self.available();
        self.tokens -= 1.0;
    }
}
