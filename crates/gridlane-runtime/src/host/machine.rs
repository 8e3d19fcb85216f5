//! What this process may use of the machine.

use std::path::Path;

/// The cores that this thread's affinity and the process's CPU quota allow.
pub(super) fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The processor's model name, or its architecture where the system does not say.
pub fn processor_name() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model
        .map_or(std::env::consts::ARCH, |(_, name)| name.trim())
        .to_owned()
}

/// The machine's memory, or the tightest limit of the control groups that hold this process, if that is less.
pub(crate) fn memory_capacity() -> u64 {
    let read = |path: &Path| std::fs::read_to_string(path).ok();
    let limit = if cfg!(target_os = "linux") {
        cgroup_limit(read)
    } else {
        None
    };
    physical_memory()
        .min(limit.unwrap_or(u64::MAX))
        .min(isize::MAX as u64)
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

/// The least limit on the way from this process's groups up to their roots, in either version of cgroups.
fn cgroup_limit(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let groups = read(Path::new("/proc/self/cgroup"))?;
    let mounts = read(Path::new("/proc/self/mountinfo"))?;
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let limit_under = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let mut place = place.split(' ').skip(3);
        let (root, mount_point) = (place.next()?, Path::new(place.next()?));
        let mut kind = kind.split(' ');
        let (unified, file) = match (kind.next()?, kind.nth(1)?) {
            ("cgroup2", _) => (true, "memory.max"),
            ("cgroup", options) if has_memory(options) => (false, "memory.limit_in_bytes"),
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
        let limit_of = |group: &Path| {
            read(&mount_point.join(group).join(file))?
                .trim()
                .parse::<u64>()
                .ok()
        };
        group.ancestors().filter_map(limit_of).min()
    };
    mounts.lines().filter_map(limit_under).min()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn limit(files: &[(&str, &str)]) -> Option<u64> {
        cgroup_limit(|path| {
            files
                .iter()
                .find(|(name, _)| Path::new(name) == path)
                .map(|(_, text)| text.to_string())
        })
    }

    const UNIFIED: (&str, &str) = (
        "/proc/self/mountinfo",
        "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 none rw\n",
    );

    #[test]
    fn a_parent_group_can_set_the_limit() {
        let files = [
            UNIFIED,
            ("/proc/self/cgroup", "0::/jobs/a/b\n"),
            ("/sys/fs/cgroup/jobs/a/b/memory.max", "max\n"),
            ("/sys/fs/cgroup/jobs/a/memory.max", "9000\n"),
            ("/sys/fs/cgroup/jobs/memory.max", "5000\n"),
        ];
        assert_eq!(limit(&files), Some(5000));
    }

    #[test]
    fn a_container_sees_its_version_1_group_as_the_root() {
        let files = [
            (
                "/proc/self/mountinfo",
                "1 0 0:1 /docker/x /cg/cpu ro - cgroup none rw,cpu\n2 0 0:2 /docker/x /cg/mem ro - cgroup none rw,memory\n",
            ),
            ("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/x\n"),
            ("/cg/cpu/memory.limit_in_bytes", "1\n"),
            ("/cg/mem/memory.limit_in_bytes", "4096\n"),
        ];
        assert_eq!(limit(&files), Some(4096));
    }

    #[test]
    fn missing_or_garbled_files_set_no_limit() {
        assert_eq!(limit(&[]), None);
        assert_eq!(
            limit(&[
                UNIFIED,
                ("/proc/self/cgroup", "0::/\n"),
                ("/sys/fs/cgroup/memory.max", "max\n")
            ]),
            None
        );
        assert_eq!(
            limit(&[
                ("/proc/self/mountinfo", " - \n- -\n1 2 3 4 5 - cgroup2"),
                ("/proc/self/cgroup", "::\n:")
            ]),
            None
        );
    }
}
