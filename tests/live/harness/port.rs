//! Loopback ports for child processes to listen on.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::sync::atomic::{AtomicU16, Ordering};

/// A TCP port that stays ours while nothing listens on it, such as during a restart.
///
/// It lies below the range that the kernel gives to outgoing connections. Holding the UDP port of the same number
/// keeps other test processes off it.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(20_000);
        loop {
            let number = NEXT.fetch_add(1, Ordering::Relaxed);
            assert!(number < 30_000, "no free port on loopback");
            let address = (Ipv4Addr::LOCALHOST, number);
            if let Ok(claim) = UdpSocket::bind(address)
                && TcpListener::bind(address).is_ok()
            {
                return Self(claim);
            }
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.local_addr().unwrap().port().fmt(f)
    }
}
