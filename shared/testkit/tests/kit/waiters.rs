use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldline_engine::{Class, Error, Waiter};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

/// A waiter on a sink that holds every stream at one version, with that version and the count of polls.
fn waiter() -> (Waiter, Arc<[AtomicU64; 2]>) {
    let shared = Arc::new([0, 0].map(AtomicU64::new));
    let polled = shared.clone();
    let versions = move |ids: Arc<[String]>| {
        let [version, polls] = &*polled;
        polls.fetch_add(1, Relaxed);
        std::future::ready(Ok(vec![version.load(Relaxed); ids.len()]))
    };
    (Waiter::new(versions), shared)
}

async fn polls_for_a_second_of_waiting(readers: usize) -> u64 {
    let (waiter, shared) = waiter();
    let [version, polls] = &*shared;
    let ids: Vec<_> = (0..readers).map(|n| (n % 10).to_string()).collect();
    let waits = ids.iter().map(|id| async {
        waiter.wait(id, 2).await.unwrap();
        assert_eq!(version.load(Relaxed), 2, "it returned before the write");
    });
    let write = async {
        version.store(1, Relaxed);
        sleep(Duration::from_secs(1)).await;
        version.store(2, Relaxed);
    };
    tokio::join!(join_all(waits), write);
    polls.load(Relaxed)
}

#[tokio::test(start_paused = true)]
async fn many_readers_cost_the_polls_of_one() {
    let (one, many) = (polls_for_a_second_of_waiting(1).await, polls_for_a_second_of_waiting(1000).await);
    assert!(one < 50 && many < 2 * one, "one reader cost {one} polls, and a thousand cost {many}");
}

#[tokio::test(start_paused = true)]
async fn polling_ends_when_the_last_reader_gives_up() {
    let (waiter, shared) = waiter();
    timeout(Duration::from_secs(1), waiter.wait("a", 1)).await.unwrap_err();
    let polls = shared[1].load(Relaxed);
    sleep(Duration::from_secs(60)).await;
    assert!(shared[1].load(Relaxed) <= polls + 1);
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_fails_or_is_silent_fails_its_readers() {
    let failing = Waiter::new(|_| async { Err(Error::transient("down")) });
    assert_eq!(failing.wait("a", 1).await.unwrap_err().message, "down");
    assert_eq!(Waiter::new(|_| std::future::pending()).wait("a", 1).await.unwrap_err().class, Class::Transient);
}
