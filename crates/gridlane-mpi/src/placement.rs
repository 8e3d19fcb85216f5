//! Which device, and how many of the cores, each rank on a machine takes.

use gridlane::{Client, Settings};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use crate::{Result, World};

/// The cores that a process may run on, a byte for each.
const MASK_LEN: usize = 1024;

/// The ranks on this machine.
pub(crate) struct Neighbourhood {
    pub rank: usize,
    pub size: usize,
    /// This rank's share of the cores.
    cores: usize,
}

impl Neighbourhood {
    pub fn survey(world: &SimpleCommunicator) -> Self {
        let local = world.split_shared(world.rank());
        let (rank, size) = (local.rank() as usize, local.size() as usize);
        let mut masks = vec![0u8; size * MASK_LEN];
        local.all_gather_into(&affinity()[..], &mut masks[..]);
        let masks: Vec<_> = masks.chunks(MASK_LEN).collect();
        let usable = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            rank,
            size,
            cores: share_of_cores(&masks, rank, usable),
        }
    }
}

#[cfg(target_os = "linux")]
fn affinity() -> [u8; MASK_LEN] {
    // SAFETY: zeros are an empty set, the call is given its size, and it has `MASK_LEN` bits.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let known = libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0;
        let bits = 8 * size_of_val(&set);
        std::array::from_fn(|core| u8::from(!known || (core < bits && libc::CPU_ISSET(core, &set))))
    }
}

/// Unknown here, so all ranks count as sharing all cores.
#[cfg(not(target_os = "linux"))]
fn affinity() -> [u8; MASK_LEN] {
    [1; MASK_LEN]
}

/// Splits a rank's `usable` cores among the ranks that may run on any of them. A launcher that has
/// bound each rank to cores of its own has done the splitting already.
fn share_of_cores(masks: &[&[u8]], rank: usize, usable: usize) -> usize {
    let competes = |other: &&&[u8]| other.iter().zip(masks[rank]).any(|(a, b)| a & b != 0);
    let rivals = masks.iter().filter(competes).count().max(1);
    let position = masks[..rank].iter().filter(competes).count();
    (usable / rivals + usize::from(position < usable % rivals)).max(1)
}

impl World {
    /// Opens this rank's device, of the kind that `GRIDLANE_DEVICE` names or else of the best kind.
    /// See [`open_with`](Self::open_with).
    pub fn open_default(&self) -> Result<Client> {
        self.open_with(&Settings::from_env()?)
    }

    /// Opens this rank's device of a kind, such as `"cuda"`. See [`open_with`](Self::open_with).
    pub fn open(&self, id: &str) -> Result<Client> {
        self.open_with(&Settings::from_env()?.with_device(id))
    }

    /// As [`Client::open_with`], with the machine shared out by local rank.
    ///
    /// Unless the id has an index, the ranks on a machine take its GPUs in turn, and each opens
    /// only its own. Unless the settings give a number of threads, the CPU device gets this rank's
    /// share of the cores. A memory trace or a profile goes to `FILE.rank-N`.
    pub fn open_with(&self, settings: &Settings) -> Result<Client> {
        let mut settings = settings.clone();
        settings.cpu_threads.get_or_insert(self.neighbourhood.cores);
        let files = [&mut settings.memory_trace, &mut settings.profile];
        for file in files.into_iter().flatten().filter(|_| self.size() > 1) {
            file.add_extension(format!("rank-{}", self.rank()));
        }
        Ok(Client::open_in_turn(&settings, self.local_rank())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(masks: &[&[u8]], usable: usize) -> Vec<usize> {
        (0..masks.len())
            .map(|rank| share_of_cores(masks, rank, usable))
            .collect()
    }

    #[test]
    fn ranks_split_only_the_cores_that_they_share() {
        let (all, low, high): (&[u8], &[u8], &[u8]) = (&[1, 1], &[1, 0], &[0, 1]);
        assert_eq!(shares(&[all, all, all], 8), [3, 3, 2]);
        assert_eq!(shares(&[all, all, all], 2), [1, 1, 1]);
        assert_eq!(shares(&[low, high], 4), [4, 4]);
        assert_eq!(shares(&[low, high, low], 5), [3, 5, 2]);
    }
}
