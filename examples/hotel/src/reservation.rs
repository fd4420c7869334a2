use std::fmt;

use foldline::Decider;

use crate::ReservationEvent::{self, *};
use crate::Stay;

/// Where a reservation is in its life, which decides what may happen to it next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reservation {
    /// Nobody has placed it.
    #[default]
    Unknown,
    /// The guest is expected.
    Placed,
    /// The guest has checked in.
    InHouse,
    /// The guest has left, or has cancelled.
    Closed,
}

/// What the front desk asks of a reservation.
#[derive(Clone, Debug)]
pub enum Request {
    /// Promise a room to a guest.
    Place(Stay),
    /// Hand over the key.
    CheckIn,
    /// Take the key back.
    CheckOut,
    /// Withdraw the promise, before the guest arrives.
    Cancel,
}

/// The request does not fit a reservation in this state.
#[derive(Debug, PartialEq)]
pub struct Refusal(pub Reservation);

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "not possible while the reservation is {:?}", self.0)
    }
}

impl Decider for Reservation {
    type Event = ReservationEvent;
    type Command = Request;
    type Rejection = Refusal;

    fn decide(&self, request: &Request) -> Result<Vec<ReservationEvent>, Refusal> {
        match (self, request.clone()) {
            (Self::Unknown, Request::Place(Stay { room, guest })) => Ok(vec![ReservationPlaced { room, guest }]),
            (Self::Placed, Request::CheckIn) => Ok(vec![GuestCheckedIn]),
            (Self::Placed, Request::Cancel) => Ok(vec![ReservationCancelled]),
            (Self::InHouse, Request::CheckOut) => Ok(vec![GuestCheckedOut]),
            _ => Err(Refusal(*self)),
        }
    }

    fn evolve(&mut self, event: ReservationEvent) {
        *self = match event {
            ReservationPlaced { .. } => Self::Placed,
            GuestCheckedIn => Self::InHouse,
            GuestCheckedOut | ReservationCancelled => Self::Closed,
        };
    }
}
