//! Which of the user's lines a launch is made for.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::Location;

thread_local!(static OUTERMOST: Cell<Option<&'static Location<'static>>> = const { Cell::new(None) });

/// Makes a library's faults name the line that called the library.
///
/// A [`Fault`](gridlane_ir::Fault) names the line of its launch, which `#[track_caller]` carries out
/// through functions but not through closures. While a `CallSite` lives, every launch on its thread
/// counts as made by the caller of the `#[track_caller]` function that entered it. If several are
/// entered, the first counts.
#[must_use = "it counts only until it is dropped"]
#[derive(Debug)]
pub struct CallSite {
    is_outermost: bool,
    on_this_thread: PhantomData<*const ()>,
}

impl CallSite {
    /// Call it first in a public function that has `#[track_caller]`.
    #[inline]
    #[track_caller]
    pub fn enter() -> Self {
        Self {
            is_outermost: OUTERMOST.replace(Some(Self::current())).is_none(),
            on_this_thread: PhantomData,
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn current() -> &'static Location<'static> {
        OUTERMOST.get().unwrap_or(Location::caller())
    }
}

impl Drop for CallSite {
    #[inline]
    fn drop(&mut self) {
        if self.is_outermost {
            OUTERMOST.set(None);
        }
    }
}
