use foldline::Events;
use foldline::serde::{Deserialize, Serialize};

/// What happens on a stream `reservation-<id>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(crate = "foldline::serde")]
pub enum ReservationEvent {
    /// A room is promised to a guest.
    ReservationPlaced {
        /// As on its door.
        room: String,
        /// Who booked it.
        guest: String,
    },
    /// The guest has the key.
    GuestCheckedIn,
    /// The guest has left.
    GuestCheckedOut,
    /// The promise is withdrawn.
    ReservationCancelled,
}

impl Events for ReservationEvent {
    const CATEGORY: &str = "reservation";
}
