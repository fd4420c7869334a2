//! How long a connection has been waiting for its client.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::BoxError;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep, sleep_until};

/// Since when the client has had the turn. `None` while the server works on a request.
pub(crate) struct Waiting(Mutex<Option<Instant>>);

impl Waiting {
    pub fn from_now() -> Self {
        Self(Mutex::new(Some(Instant::now())))
    }

    pub fn since(&self) -> Option<Instant> {
        *self.lock()
    }

    pub fn begin(&self) {
        self.lock().get_or_insert_with(Instant::now);
    }

    pub fn end(&self) {
        self.lock().take();
    }

    fn lock(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request's body, which fails unless all of it arrives in time. tower-http's timeout starts again at every byte.
pub(crate) struct TimedBody {
    body: Incoming,
    deadline: Instant,
    /// Most requests never need one.
    timer: Option<Pin<Box<Sleep>>>,
    waiting: Arc<Waiting>,
}

impl TimedBody {
    pub fn new(body: Incoming, timeout: Duration, waiting: Arc<Waiting>) -> Self {
        Self { body, deadline: Instant::now() + timeout, timer: None, waiting }
    }
}

impl Body for TimedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { body, deadline, timer, waiting } = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(context) {
            waiting.end();
            return Poll::Ready(frame.map(|frame| Ok(frame?)));
        }
        waiting.begin();
        ready!(timer.get_or_insert_with(|| Box::pin(sleep_until(*deadline))).as_mut().poll(context));
        Poll::Ready(Some(Err(io::Error::new(io::ErrorKind::TimedOut, "the body came too slowly").into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
