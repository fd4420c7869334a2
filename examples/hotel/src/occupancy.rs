use foldline::serde::Serialize;
use foldline::{Head, Projection, Timestamp};

use crate::ReservationEvent::{self, *};

/// Who is in which room now. It remembers a booking, and shows it only while the guest is in house.
#[derive(Default, Serialize)]
#[serde(crate = "foldline::serde")]
pub struct Occupancy {
    booking: Option<Stay>,
    in_house: bool,
}

/// What readers see of a reservation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(crate = "foldline::serde")]
pub struct Stay {
    /// As on its door.
    pub room: String,
    /// Who is in it.
    pub guest: String,
}

impl Projection for Occupancy {
    type Event = ReservationEvent;
    type View = Stay;

    fn apply(&mut self, event: ReservationEvent, _: Timestamp) {
        match event {
            ReservationPlaced { room, guest } => self.booking = Some(Stay { room, guest }),
            GuestCheckedIn => self.in_house = self.booking.is_some(),
            GuestCheckedOut | ReservationCancelled => *self = Self::default(),
        }
    }

    fn view(&self, _: Head<'_>) -> Option<Stay> {
        self.booking.clone().filter(|_| self.in_house)
    }
}
