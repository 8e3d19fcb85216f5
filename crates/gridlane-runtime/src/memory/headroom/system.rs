//! What the system says of its memory, and of the control groups that hold this process.

use std::path::{Path, PathBuf};

/// Gives the text of a file.
type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

fn read(path: &Path) -> Option<String> {
    cfg!(all(target_os = "linux", not(miri))).then(|| std::fs::read_to_string(path).ok())?
}

/// The machine's memory, or the tightest limit of the control groups, if that is less.
pub fn capacity() -> u64 {
    let limit = tightest_limit(&read).unwrap_or(u64::MAX);
    physical_memory().min(limit).min(isize::MAX as u64)
}

/// The memory that this process could take now without swapping, if the system says.
pub(super) fn available() -> Option<u64> {
    available_in(&read)
}

#[cfg(unix)]
fn physical_memory() -> u64 {
    // SAFETY: `sysconf` only reads its argument.
    let (pages, page) = unsafe {
        (
            libc::sysconf(libc::_SC_PHYS_PAGES),
            libc::sysconf(libc::_SC_PAGESIZE),
        )
    };
    match (u64::try_from(pages), u64::try_from(page)) {
        (Ok(pages @ 1..), Ok(page @ 1..)) => pages.saturating_mul(page),
        _ => u64::MAX,
    }
}

/// Unknown here, so the limit is whatever the system refuses.
#[cfg(not(unix))]
fn physical_memory() -> u64 {
    u64::MAX
}

pub(super) fn tightest_limit(read: Read<'_>) -> Option<u64> {
    groups(read).iter().filter_map(|it| it.limit(read)).min()
}

pub(super) fn available_in(read: Read<'_>) -> Option<u64> {
    let machine = read(Path::new("/proc/meminfo")).and_then(|it| field(&it, "MemAvailable:"));
    let groups = groups(read);
    let rooms = groups.iter().filter_map(|group| group.room(read));
    rooms.chain(machine.map(|it| it.saturating_mul(1024))).min()
}

/// The number on the line that starts with `name`.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

/// What a version of cgroups calls its figures.
struct Names {
    limit: &'static str,
    usage: &'static str,
    /// The fields of `memory.stat` that count cached files, with those of the groups below.
    cached: [&'static str; 2],
}

const VERSION_1: Names = Names {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cached: ["total_active_file", "total_inactive_file"],
};

const VERSION_2: Names = Names {
    limit: "memory.max",
    usage: "memory.current",
    cached: ["active_file", "inactive_file"],
};

struct Group {
    folder: PathBuf,
    names: &'static Names,
}

impl Group {
    fn number(&self, read: Read<'_>, file: &str) -> Option<u64> {
        read(&self.folder.join(file))?.trim().parse().ok()
    }

    fn limit(&self, read: Read<'_>) -> Option<u64> {
        // Version 1 shows no limit as a number near 2^63.
        (self.number(read, self.names.limit)).filter(|&limit| limit < 1 << 62)
    }

    /// The limit less what is in use. The system drops cached files before it kills anything.
    fn room(&self, read: Read<'_>) -> Option<u64> {
        let limit = self.limit(read)?;
        let usage = self.number(read, self.names.usage).unwrap_or(0);
        let stat = read(&self.folder.join("memory.stat")).unwrap_or_default();
        let cached = (self.names.cached.iter()).filter_map(|name| field(&stat, name));
        Some(limit.saturating_sub(cached.fold(usage, u64::saturating_sub)))
    }
}

/// This process's groups and all above them, in either version of cgroups.
fn groups(read: Read<'_>) -> Vec<Group> {
    let [groups, mounts] = ["/proc/self/cgroup", "/proc/self/mountinfo"]
        .map(|path| read(Path::new(path)).unwrap_or_default());
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let groups_under = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let mut place = place.split(' ').skip(3);
        let (root, mount_point) = (place.next()?, Path::new(place.next()?));
        let mut kind = kind.split(' ');
        let (unified, names) = match (kind.next()?, kind.nth(1)?) {
            ("cgroup2", _) => (true, &VERSION_2),
            ("cgroup", options) if has_memory(options) => (false, &VERSION_1),
            _ => return None,
        };
        let group = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            (if unified {
                controllers.is_empty()
            } else {
                has_memory(controllers)
            })
            .then_some(group)
        })?;
        // A container may see only its own part of the tree, mounted as if it were the root.
        let group = Path::new(group).strip_prefix(root).unwrap_or(Path::new(""));
        let folders = group.ancestors().map(|it| mount_point.join(it));
        Some(Vec::from_iter(
            folders.map(|folder| Group { folder, names }),
        ))
    };
    mounts.lines().filter_map(groups_under).flatten().collect()
}
