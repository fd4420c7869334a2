//! Ports that stay free while their server is down.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the range from which systems give ports to outgoing connections.
const CANDIDATES: Range<u16> = 12_000..32_000;

/// A free TCP port on loopback that no other `Port`, in any process, is given while this one lives.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the reservation, so it ends with the process and leaves TCP alone.
    _reservation: Option<UdpSocket>,
}

impl Port {
    /// Picks one at random.
    pub fn free() -> Result<Self> {
        (0..1000).find_map(|_| Self::reserve(fastrand::u16(CANDIDATES))).context("no loopback port is free")
    }

    /// The number to listen on.
    pub fn number(&self) -> u16 {
        self.number
    }

    pub(crate) fn reserve(number: u16) -> Option<Self> {
        let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Self { number, _reservation: Some(reservation) })
    }

    /// A port that a running server already holds.
    pub(crate) fn in_use(number: u16) -> Self {
        Self { number, _reservation: None }
    }
}
