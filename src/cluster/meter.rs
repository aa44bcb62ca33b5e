//! Bounds how much of a stream one object may take, before a parser has all of it in memory.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

pub(super) struct Meter {
    used: Cell<usize>,
    limit: usize,
    refusal: fn() -> io::Error,
}

impl Meter {
    pub(super) fn new(limit: usize, refusal: fn() -> io::Error) -> Self {
        Self { used: Cell::new(0), limit, refusal }
    }

    pub(super) fn around<R: Read>(&self, stream: R) -> BufReader<Metered<'_, R>> {
        BufReader::new(Metered { meter: self, stream })
    }

    /// Marks the end of an object.
    pub(super) fn reset(&self) {
        self.used.set(0);
    }
}

pub(super) struct Metered<'a, R> {
    meter: &'a Meter,
    stream: R,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Meter { used, limit, refusal } = self.meter;
        if used.get() > *limit {
            return Err(refusal());
        }
        self.stream.read(buffer).inspect(|read| used.set(used.get() + read))
    }
}
