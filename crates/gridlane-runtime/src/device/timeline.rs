//! Carries the times of commands, and of the host's own work, to whoever is listening.
//!
//! The timeline's lock is taken before the server's, so that times reach each listener in order.

use std::any::Any;
use std::fmt;
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};

use web_time::Instant;

use super::Channel;
use crate::memory::MemoryUsage;
use crate::server::Timed;
use crate::sync::Mutex;

pub(crate) trait Listener: Any + Send {
    /// These commands have settled, and memory stands so. If `save`, no more may ever follow.
    fn settled(&mut self, commands: &[Timed], usage: &MemoryUsage, save: bool);

    /// This thread began some work at `start`, and has just ended it. `details` is a JSON object.
    fn host_work(&mut self, _what: (&str, &str), _start: Instant, _details: fmt::Arguments<'_>) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ListenerId(u64);

#[derive(Default)]
struct Listeners {
    all: Vec<(ListenerId, Box<dyn Listener>)>,
    added: u64,
}

#[derive(Default)]
pub(crate) struct Timeline {
    /// Whether there is any listener. It is all that a launch looks at when there is none.
    on: AtomicBool,
    listeners: Mutex<Listeners>,
}

impl Timeline {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.on.load(Ordering::Relaxed)
    }

    /// It hears of what settles from now on.
    pub(crate) fn add(&self, channel: &Channel, listener: impl Listener) -> ListenerId {
        self.deliver(channel, false);
        let mut listeners = self.listeners.lock();
        let id = ListenerId(listeners.added);
        listeners.added += 1;
        listeners.all.push((id, Box::new(listener)));
        self.switch(&listeners, channel);
        id
    }

    pub(crate) fn remove(&self, channel: &Channel, id: ListenerId) {
        let mut listeners = self.listeners.lock();
        listeners.all.retain(|(known, _)| *known != id);
        self.switch(&listeners, channel);
    }

    /// Lends out a listener of this type that has been added and not removed.
    pub(crate) fn with<L: Listener, R>(&self, id: ListenerId, f: impl FnOnce(&mut L) -> R) -> R {
        let mut listeners = self.listeners.lock();
        let found = listeners.all.iter_mut().find(|(known, _)| *known == id);
        let own = found.and_then(|(_, it)| (&mut **it as &mut dyn Any).downcast_mut());
        f(own.expect("the caller has added it"))
    }

    fn switch(&self, listeners: &Listeners, channel: &Channel) {
        let on = !listeners.all.is_empty();
        self.on.store(on, Ordering::Relaxed);
        channel.call(|server| server.timing = on);
    }

    /// Takes in what has settled, and how memory stands.
    #[inline]
    pub(crate) fn collect(&self, channel: &Channel) {
        if self.is_on() {
            self.deliver(channel, false);
        }
    }

    /// As [`collect`](Self::collect), and has listeners bring their files up to date. A shared device
    /// is never closed, so this follows every wait.
    #[inline]
    pub(crate) fn save(&self, channel: &Channel) {
        if self.is_on() {
            self.deliver(channel, true);
        }
    }

    #[cold]
    fn deliver(&self, channel: &Channel, save: bool) {
        let mut listeners = self.listeners.lock();
        let (timed, usage) = channel.call(|server| (take(&mut server.timed), server.pool.usage()));
        for (_, listener) in &mut listeners.all {
            listener.settled(&timed, &usage, save);
        }
    }

    /// See [`Listener::host_work`]. `what` is a category and a name.
    pub(crate) fn host_work(
        &self,
        what: (&str, &str),
        start: Instant,
        details: fmt::Arguments<'_>,
    ) {
        if self.is_on() {
            for (_, listener) in &mut self.listeners.lock().all {
                listener.host_work(what, start, details);
            }
        }
    }
}
