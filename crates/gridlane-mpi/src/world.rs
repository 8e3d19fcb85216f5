//! This process's place in the job, from MPI's start to its end.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use mpi::environment::{self, Universe};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator};
use mpi::{Threading, ffi};

use crate::cycles::Tally;
use crate::placement::Neighbourhood;
use crate::{Error, Result};

/// MPI counts in `int`s, so larger transfers go in parts.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

static IN_USE: AtomicBool = AtomicBool::new(false);

/// All the processes of a job. It stays on the thread that made it.
///
/// Dropping it waits for every other rank to do the same, and meanwhile fails any call of theirs
/// that needs this rank. So a rank that returns early with an error, or panics, hangs no other.
pub struct World {
    /// A copy of `MPI_COMM_WORLD`, so that the program's own messages never meet ours.
    communicator: ManuallyDrop<SimpleCommunicator>,
    rank: usize,
    size: usize,
    pub(crate) neighbourhood: Neighbourhood,
    /// How many collective calls this rank has entered.
    pub(crate) collectives: Cell<u64>,
    pub(crate) tally: RefCell<Tally>,
    /// `MPI_IN_PLACE`, if its value in this library is known.
    pub(crate) in_place: Option<*const c_void>,
    pub(crate) max_message_bytes: usize,
    /// Ends MPI when dropped. `None` if the program started MPI itself.
    _universe: Option<Universe>,
    _one_thread: PhantomData<*const ()>,
}

impl World {
    /// Starts MPI, or joins it if the program has started it on this thread. Every rank calls this.
    /// With no launcher, the job is this one process. MPI must provide `MPI_THREAD_FUNNELED` or more.
    ///
    /// If this starts MPI, dropping the result ends it, and MPI cannot be started twice.
    pub fn init() -> Result<Self> {
        if IN_USE.swap(true, Ordering::Acquire) {
            return Err(Error::Unavailable(
                "this process already has a `World`; share that one".into(),
            ));
        }
        let universe = start().inspect_err(|_| IN_USE.store(false, Ordering::Release))?;
        let communicator = SimpleCommunicator::world().duplicate();
        // SAFETY: the communicator is ours. After a transport error MPI may still be using a
        // buffer, so ending the job is the only safe answer, and no result needs checking.
        unsafe { ffi::MPI_Comm_set_errhandler(communicator.as_raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        Ok(Self {
            rank: communicator.rank() as usize,
            size: communicator.size() as usize,
            tally: RefCell::new(Tally::new(communicator.size() as usize)),
            neighbourhood: Neighbourhood::survey(&communicator),
            communicator: ManuallyDrop::new(communicator),
            collectives: Cell::new(0),
            in_place: in_place_marker(),
            max_message_bytes: MAX_MESSAGE_BYTES,
            _universe: universe,
            _one_thread: PhantomData,
        })
    }

    /// This process's number in the job, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many processes the job has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// This process's number among those on its machine, from 0.
    pub fn local_rank(&self) -> usize {
        self.neighbourhood.rank
    }

    /// How many of the job's processes are on this machine.
    pub fn local_size(&self) -> usize {
        self.neighbourhood.size
    }

    /// Lowers the size beyond which a transfer goes in parts, so that tests reach that code.
    #[doc(hidden)]
    pub fn limit_message_bytes(&mut self, bytes: usize) {
        self.max_message_bytes = bytes.clamp(size_of::<u64>(), MAX_MESSAGE_BYTES);
    }

    pub(crate) fn raw(&self) -> ffi::MPI_Comm {
        self.communicator.as_raw()
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        if environment::is_finalized() {
            return Err(ended());
        }
        Ok(())
    }

    /// A rank that the user named, in MPI's terms.
    pub(crate) fn check_rank(&self, rank: usize) -> gridlane::Result<c_int> {
        if rank < self.size {
            return Ok(rank as c_int);
        }
        Err(gridlane::Error::Invalid(format!(
            "there is no rank {rank}: this job has ranks 0 to {}",
            self.size - 1
        )))
    }
}

fn ended() -> Error {
    Error::Unavailable("it has ended in this process, and cannot be started again".into())
}

fn start() -> Result<Option<Universe>> {
    if environment::is_finalized() {
        return Err(ended());
    }
    // Gridlane's own threads never call MPI, but a library at a lower level may assume there are none.
    let started = mpi::initialize_with_threading(Threading::Funneled);
    if environment::threading_support() == Threading::Single {
        let remedy = match started {
            Some(_) => "use an MPI library that is built with support for threads",
            None => "start it with `MPI_THREAD_FUNNELED` or more, or leave that to `World::init`",
        };
        return Err(Error::Unavailable(format!(
            "it provides only `MPI_THREAD_SINGLE`, and Gridlane runs threads of its own; {remedy}"
        )));
    }
    if let Some((universe, _)) = started {
        return Ok(Some(universe));
    }
    let mut is_main = 0;
    // SAFETY: MPI is running, and any thread may ask this.
    unsafe { ffi::MPI_Is_thread_main(&mut is_main) };
    if is_main == 0 && environment::threading_support() != Threading::Multiple {
        return Err(Error::Unavailable(
            "another thread started it; call `World::init` there, or start it with \
             `MPI_THREAD_MULTIPLE`"
                .into(),
        ));
    }
    Ok(None)
}

/// `MPI_IN_PLACE` is a macro, which the bindings leave out. Each family's ABI fixes its value.
fn in_place_marker() -> Option<*const c_void> {
    let library = environment::library_version().ok()?;
    let int_handles = size_of::<ffi::MPI_Comm>() == size_of::<c_int>();
    let is = |name| library.contains(name);
    let address = if is("Open MPI") {
        1
    } else if int_handles && (is("MPICH") || is("MVAPICH") || is("Intel(R) MPI")) {
        usize::MAX
    } else {
        return None;
    };
    Some(std::ptr::without_provenance(address))
}

impl Drop for World {
    fn drop(&mut self) {
        if self.check_running().is_ok() {
            self.leave();
            self.collect_probes();
            // SAFETY: nothing uses it after this.
            unsafe { ManuallyDrop::drop(&mut self.communicator) };
        }
        IN_USE.store(false, Ordering::Release);
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank, self.size)
    }
}
