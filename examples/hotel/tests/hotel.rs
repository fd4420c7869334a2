//! None of these needs a server.

use foldline::testkit::conformance;
use foldline::{given, tokio};
use hotel::ReservationEvent::{self, *};
use hotel::{Board, Occupancy, Refusal, Request, Reservation, Stay};

fn placed() -> ReservationEvent {
    ReservationPlaced { room: "101".into(), guest: "g7".into() }
}

#[test]
fn a_stay_shows_only_while_the_guest_is_in_house() {
    let stay = Stay { room: "101".into(), guest: "g7".into() };
    assert_eq!(given([placed()]).fold::<Occupancy>().view(), None);
    assert_eq!(given([placed(), GuestCheckedIn]).fold::<Occupancy>().view(), Some(stay));
    assert_eq!(given([placed(), GuestCheckedIn, GuestCheckedOut]).fold::<Occupancy>().view(), None);
    assert_eq!(given([placed(), GuestCheckedIn, ReservationCancelled]).fold::<Occupancy>().view(), None);
}

#[test]
fn an_orphan_event_changes_nothing() {
    for orphan in [GuestCheckedIn, GuestCheckedOut, ReservationCancelled] {
        assert_eq!(given([orphan.clone(), placed()]).fold::<Occupancy>().view(), None);
        assert!(given([orphan, placed(), GuestCheckedIn]).fold::<Occupancy>().view().is_some());
    }
}

#[test]
fn only_an_expected_guest_checks_in() {
    assert_eq!(given([placed()]).when::<Reservation>(Request::CheckIn), Ok(vec![GuestCheckedIn]));
    assert_eq!(given([]).when::<Reservation>(Request::CheckIn), Err(Refusal(Reservation::Unknown)));
    let cancelled = given([placed(), ReservationCancelled]);
    assert_eq!(cancelled.when::<Reservation>(Request::CheckIn), Err(Refusal(Reservation::Closed)));
}

#[tokio::test]
async fn the_board_is_a_sink() {
    conformance::check(Board::default(), conformance::Options::default()).await;
}
