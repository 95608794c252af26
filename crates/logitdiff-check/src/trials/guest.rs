//! Sends requests within the budget, and bears a server that is busy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use logitdiff_core::Error;
use logitdiff_sources::Progress;
use logitdiff_sources::live::{Attempt, Dialect, Generation, LiveServer, Refusal, Wire};

const BETWEEN_CHECKS: Duration = Duration::from_millis(50);
/// So that requests which start together still arrive in their order.
const BETWEEN_STARTS: Duration = Duration::from_millis(2);
/// A request outlives the budget by this, so that its timeout is not taken for the server's fault.
const GRACE: Duration = Duration::from_secs(1);

const AFTER_A_DROP: Duration = Duration::from_millis(250);
/// Where the budget ends on requests that have taken this long, and so many times as long as any before them, the server
/// hangs.
const SHORTEST_HANG: Duration = Duration::from_secs(2);
const HANG_OVER_THE_SLOWEST: u32 = 10;

pub struct Guest<'a> {
    pub server: Arc<LiveServer>,
    /// Once it is set, nothing more is sent.
    pub stop: Option<Stop>,
    pub requests: usize,
    start: Instant,
    deadline: Instant,
    progress: Progress<'a>,
    /// Those of the last wave that failed, since a dying server fails some before it stops answering.
    failed: Vec<Wire>,
    slowest_wave: Option<Duration>,
}

pub enum Stop {
    OutOfTime,
    Interrupted,
    Lost { error: Error, in_flight: Vec<Wire> },
}

#[derive(Clone)]
pub struct Order {
    pub wire: Wire,
    /// With the number of alternatives.
    pub dialect: (Dialect, usize),
    /// It waits for the first token of the order before it.
    pub joins: bool,
    pub hang_up: Option<HangUp>,
}

#[derive(Clone, Copy)]
pub enum HangUp {
    AfterPieces(usize),
    After(Duration),
}

#[derive(Clone)]
pub struct Delivery {
    pub result: Result<Generation, Refusal>,
    pub sent: Instant,
    /// When each piece of the reply came. In a stream, a piece is about a token.
    pub arrivals: Vec<Instant>,
    pub has_hung_up: bool,
    /// An earlier try may have filled the cache.
    pub was_retried: bool,
}

enum Event {
    Started,
    Delivered(Box<Delivery>),
    Lost(Error),
}

impl<'a> Guest<'a> {
    pub fn new(server: Arc<LiveServer>, start: Instant, budget: Duration, progress: Progress<'a>) -> Self {
        Self {
            server,
            stop: None,
            requests: 0,
            start,
            deadline: start + budget,
            progress,
            failed: Vec::new(),
            slowest_wave: None,
        }
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Sends orders that are to be in flight together. None once the search must stop.
    pub fn send(&mut self, orders: &[Order]) -> Option<Vec<Delivery>> {
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let (start, deliveries) = (Instant::now(), self.deliver(orders, &is_abandoned));
        is_abandoned.store(true, Ordering::Relaxed);
        let waited = start.elapsed();
        let is_a_hang = |slowest: Duration| waited > SHORTEST_HANG.max(HANG_OVER_THE_SLOWEST * slowest);
        if matches!(self.stop, Some(Stop::OutOfTime)) && self.slowest_wave.is_some_and(is_a_hang) {
            let cause = format!("no whole reply came within {} s", waited.as_secs());
            self.lose(
                Error::of_source(cause, "Check its log."),
                orders,
                &vec![None; orders.len()],
            );
        }
        self.slowest_wave = self.slowest_wave.max(Some(waited));
        self.failed.clear();
        for (order, delivery) in orders.iter().zip(deliveries.as_ref()?) {
            if matches!(delivery.result, Err(Refusal::Failed(_))) {
                self.failed.push(order.wire.clone());
            }
        }
        deliveries
    }

    fn deliver(&mut self, orders: &[Order], is_abandoned: &Arc<AtomicBool>) -> Option<Vec<Delivery>> {
        let (sender, events) = mpsc::channel();
        let mut deliveries: Vec<Option<Delivery>> = vec![None; orders.len()];
        let (mut sent, mut last_has_started) = (0, true);
        while deliveries.iter().any(Option::is_none) {
            self.go_on()?;
            if orders.get(sent).is_some_and(|order| last_has_started || !order.joins) {
                if sent > 0 {
                    thread::sleep(BETWEEN_STARTS);
                }
                let errand = Errand {
                    server: Arc::clone(&self.server),
                    order: orders[sent].clone(),
                    index: sent,
                    deadline: self.deadline + GRACE,
                    is_abandoned: Arc::clone(is_abandoned),
                    events: sender.clone(),
                };
                // The thread is not joined, so that Ctrl-C need not wait for a slow reply.
                thread::spawn(move || errand.run());
                (sent, last_has_started) = (sent + 1, false);
                self.requests += 1;
                continue;
            }
            let Ok((index, event)) = events.recv_timeout(BETWEEN_CHECKS) else {
                continue;
            };
            last_has_started |= index + 1 == sent;
            match event {
                Event::Started => {}
                Event::Delivered(delivery) => deliveries[index] = Some(*delivery),
                Event::Lost(error) => self.lose(error, &orders[..sent], &deliveries),
            }
        }
        deliveries.into_iter().collect()
    }

    fn go_on(&mut self) -> Option<()> {
        let budget = (self.deadline - self.start).as_secs();
        if self.stop.is_none() && !(self.progress)(self.start.elapsed().as_secs(), budget) {
            self.stop = Some(Stop::Interrupted);
        }
        if self.stop.is_none() && self.time_left().is_zero() {
            self.stop = Some(Stop::OutOfTime);
        }
        self.stop.is_none().then_some(())
    }

    fn lose(&mut self, error: Error, orders: &[Order], deliveries: &[Option<Delivery>]) {
        let mut in_flight = std::mem::take(&mut self.failed);
        if in_flight.is_empty() {
            for (order, delivery) in orders.iter().zip(deliveries) {
                if delivery.as_ref().is_none_or(|own| own.result.is_err()) {
                    in_flight.push(order.wire.clone());
                }
            }
        }
        self.stop = Some(Stop::Lost { error, in_flight });
    }
}

/// One request, on a thread of its own.
struct Errand {
    server: Arc<LiveServer>,
    order: Order,
    index: usize,
    deadline: Instant,
    is_abandoned: Arc<AtomicBool>,
    events: Sender<(usize, Event)>,
}

impl Errand {
    fn run(self) {
        let mut was_dropped = false;
        for earlier_tries in 0.. {
            let (attempt, mut delivery) = self.try_once(earlier_tries);
            let dropped_before = std::mem::replace(&mut was_dropped, matches!(attempt, Attempt::Dropped(_)));
            let pause = match attempt {
                _ if delivery.has_hung_up => return self.tell(Event::Delivered(Box::new(delivery))),
                Attempt::Answered(result) => {
                    delivery.result = result;
                    return self.tell(Event::Delivered(Box::new(delivery)));
                }
                Attempt::Busy { pause } => pause,
                // One more try tells a dropped connection from a server that has gone.
                Attempt::Dropped(_) if !dropped_before => AFTER_A_DROP,
                Attempt::Dropped(error) | Attempt::Lost(error) => return self.tell(Event::Lost(error)),
            };
            thread::sleep(pause.min(self.time_left()));
            if self.is_abandoned.load(Ordering::Relaxed) {
                return;
            }
        }
    }

    fn try_once(&self, earlier_tries: u32) -> (Attempt, Delivery) {
        let (timeout, most_pieces) = match self.order.hang_up {
            None => (self.time_left(), usize::MAX),
            Some(HangUp::AfterPieces(pieces)) => (self.time_left(), pieces),
            Some(HangUp::After(patience)) => (patience, 1),
        };
        let (sent, mut arrivals) = (Instant::now(), Vec::new());
        let mut keeps_reading = || {
            if arrivals.is_empty() {
                self.tell(Event::Started);
            }
            arrivals.push(Instant::now());
            arrivals.len() < most_pieces && !self.is_abandoned.load(Ordering::Relaxed)
        };
        let Order { wire, dialect, .. } = &self.order;
        let attempt = self
            .server
            .attempt(wire, *dialect, timeout, earlier_tries, &mut keeps_reading);
        let is_due = arrivals.len() >= most_pieces || sent.elapsed() >= timeout;
        let delivery = Delivery {
            result: Ok(Generation::default()),
            sent,
            arrivals,
            has_hung_up: self.order.hang_up.is_some() && is_due,
            was_retried: earlier_tries > 0,
        };
        (attempt, delivery)
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    fn tell(&self, event: Event) {
        // Nobody listens once the search has stopped.
        let _ = self.events.send((self.index, event));
    }
}
