//! A kernel is compiled once for all processes, and a bad cache is only a slow one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use gridlane::backend::BinaryCache;
use gridlane::prelude::*;
use gridlane::{Result, Settings, Tuner};
use gridlane_conformance::{on_every_device, open, reopen};

use super::{add_constant, files, gather, over};
use crate::runtime::{assert_fails, scratch_path};

on_every_device!(
    processes_share_a_folder_and_may_be_killed,
    a_second_run_compiles_and_tunes_nothing,
    a_change_inside_a_helper_is_compiled,
    a_cached_kernel_reports_its_own_lines,
    a_cache_that_cannot_be_written_is_a_miss,
    warming_compiles_and_runs_nothing,
);

const KERNEL: &str = "gridlane-kernel";
const FOLDER: &str = "GRIDLANE_TEST_CACHE";

/// Whether the device has binaries to keep.
fn keeps_kernels(client: &Client) -> bool {
    client.properties().id == "cpu" || is_cuda(client)
}

fn is_cuda(client: &Client) -> bool {
    client.properties().id.starts_with("cuda")
}

fn cached_in(folder: &Path, client: &Client) -> Client {
    reopen(client, |settings| settings.with_cache(folder))
}

/// Checks three kernels, and tunes among two more.
fn program(client: &Client) -> Result<()> {
    let mut x = client.zeros(5)?;
    for amount in [1, 2, 4] {
        add_constant::launch(client, over(&x), &mut x, amount)?;
    }
    Tuner::new("program", &[5usize, 16]).run(client, (), |&units| {
        add_constant::launch(client, Grid::new(1, units), &mut x, 8)
    })?;
    assert_eq!(client.read(&x)?, [15; 5]);
    Ok(())
}

/// The cache folder, in a process that [`start_child`] started.
fn childs_folder() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(PathBuf::from)
}

fn start_child(folder: &Path) -> Child {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--nocapture"]);
    let command = command.env(FOLDER, folder).stdout(Stdio::piped());
    command.spawn().unwrap()
}

/// Waits for a child that must pass, and gives its standard output.
fn finish(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && text.contains("1 passed"),
        "{text}"
    );
    text
}

fn processes_share_a_folder_and_may_be_killed(client: &Client) -> Result<()> {
    if let Some(folder) = childs_folder() {
        return program(&cached_in(&folder, client));
    }
    let folder = scratch_path();
    let mut children: Vec<_> = (0..8).map(|_| start_child(&folder)).collect();
    while !folder.exists() && children[0].try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut victim = children.pop().unwrap();
    victim.kill().and_then(|()| victim.wait()).unwrap();
    children.into_iter().for_each(|child| drop(finish(child)));

    let kernels = files(&folder, KERNEL);
    // CUDA also keeps the empty kernel with which it tries its compiler out.
    let kept = 5 + usize::from(is_cuda(client));
    assert_eq!(kernels.len(), if keeps_kernels(client) { kept } else { 0 });
    for path in kernels.iter().chain(&files(&folder, "jsonl")) {
        let bytes = fs::read(path).unwrap();
        fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
    }
    let client = cached_in(&folder, client);
    program(&client)?;
    assert_eq!(client.cache_stats().kernels_loaded, 0);
    Ok(())
}

fn a_second_run_compiles_and_tunes_nothing(client: &Client) -> Result<()> {
    if let Some(folder) = childs_folder() {
        let client = cached_in(&folder, client);
        program(&client)?;
        let stats = client.cache_stats();
        println!(
            "compiled {}, tuned {}.",
            stats.kernels_compiled, stats.keys_tuned
        );
        return Ok(());
    }
    let folder = scratch_path();
    let contents = || {
        let files = fs::read_dir(&folder).unwrap().map(Result::unwrap);
        let sizes = files.map(|file| (file.file_name(), file.metadata().unwrap().len()));
        std::collections::BTreeMap::from_iter(sizes)
    };
    assert!(finish(start_child(&folder)).contains("compiled 5, tuned 1."));
    let before = contents();
    let second = finish(start_child(&folder));
    let compiled = if keeps_kernels(client) { 0 } else { 4 };
    assert!(
        second.contains(&format!("compiled {compiled}, tuned 0.")),
        "{second}"
    );
    assert_eq!(contents(), before);
    Ok(())
}

/// Two builds of one program, which differ in one constant.
macro_rules! build {
    ($build:ident, $constant:literal) => {
        mod $build {
            use gridlane::prelude::*;

            #[device]
            fn helper(x: u32) -> u32 {
                x * $constant
            }

            #[kernel]
            pub fn apply(x: &mut [u32]) {
                x[0] = helper(x[0]);
            }
        }
    };
}
build!(before, 3);
build!(after, 5);

fn a_change_inside_a_helper_is_compiled(client: &Client) -> Result<()> {
    let folder = scratch_path();
    let [old, new] = [(); 2].map(|()| cached_in(&folder, client));
    let (mut x, mut y) = (old.create(&[7])?, new.create(&[7])?);
    before::apply::launch(&old, Grid::new(1, 1), &mut x)?;
    after::apply::launch(&new, Grid::new(1, 1), &mut y)?;
    assert_eq!((old.read(&x)?, new.read(&y)?), (vec![21], vec![35]));
    Ok(())
}

mod moved {
    use gridlane::prelude::*;

    pub const LINE: u32 = line!() + 4;
    #[kernel]
    pub fn gather(from: &[u32], indices: &[u32], to: &mut [u32]) {
        if ABSOLUTE_POS < to.len() {
            to[ABSOLUTE_POS] = from[indices[ABSOLUTE_POS] as usize];
        }
    }
}

fn a_cached_kernel_reports_its_own_lines(client: &Client) -> Result<()> {
    let folder = scratch_path();
    let here = format!("cache.rs:{}", moved::LINE);
    for place in ["mod.rs", &here] {
        let client = &cached_in(&folder, client);
        let (far, mut out) = (client.create(&[9])?, client.empty(1)?);
        match place {
            "mod.rs" => gather::launch(client, over(&out), &far, &far, &mut out)?,
            _ => moved::gather::launch(client, over(&out), &far, &far, &mut out)?,
        }
        assert_fails(client.read(&out), &[place, "index 9"]);
    }
    Ok(())
}

fn a_cache_that_cannot_be_written_is_a_miss(client: &Client) -> Result<()> {
    let file = scratch_path();
    fs::write(&file, "not a folder").unwrap();
    program(&cached_in(&file, client))
}

fn warming_compiles_and_runs_nothing(client: &Client) -> Result<()> {
    let (mut x, mut unwritten) = (client.create(&[0])?, client.empty(1)?);
    let launches = |x: &mut Buffer<u32>| {
        (1..=4).try_for_each(|amount| add_constant::launch(client, over(x), x, amount))?;
        Tuner::new("warm", &[2usize, 4]).run(client, (), |&units| {
            add_constant::launch(client, Grid::new(1, units), x, 10)
        })
    };
    client.warm(|| launches(&mut client.empty(0)?))?;
    assert_eq!(client.cache_stats().kernels_compiled, 6);
    client.warm(|| launches(&mut x).and(launches(&mut unwritten)))?;
    assert_eq!(
        (client.read(&x)?, client.cache_stats().keys_tuned),
        (vec![0], 0)
    );
    assert_fails(client.read(&unwritten), &["`warm`"]);

    launches(&mut x)?;
    assert_eq!(
        (client.read(&x)?, client.cache_stats().kernels_compiled),
        (vec![20], 6)
    );
    let too_large = || add_constant::launch(client, Grid::new(1, 1 << 20), &mut x, 1);
    assert_fails(client.warm(too_large), &["a cube of"]);
    Ok(())
}

#[test]
fn cpu_objects_are_not_shared_between_settings() -> Result<()> {
    let (folder, cpu) = (scratch_path(), open("cpu"));
    let baseline = if cfg!(target_arch = "x86_64") {
        "sse2"
    } else {
        "neon"
    };
    let changes: [&dyn Fn(Settings) -> Settings; 4] = [
        &|same| same,
        &|settings| settings.with_plane_dim(2),
        &|settings| settings.with_fuse(true),
        &|settings| settings.with_cpu_target(baseline),
    ];
    for loaded in [0, 1] {
        for change in changes {
            let client = reopen(&cpu, |settings| change(settings.with_cache(&folder)));
            let mut x = client.zeros(3)?;
            add_constant::launch(&client, over(&x), &mut x, 6)?;
            assert_eq!(
                (client.read(&x)?, client.cache_stats().kernels_loaded),
                (vec![6; 3], loaded)
            );
        }
    }
    Ok(())
}

/// The system kills a process whose file outgrows its limit, and that is sure to be mid-write.
#[cfg(unix)]
#[test]
fn a_cpu_process_that_is_killed_while_writing_leaves_no_entry() -> Result<()> {
    use std::os::unix::process::ExitStatusExt;

    if let Some(folder) = childs_folder() {
        for (resource, bytes) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_FSIZE, 200)] {
            let limit = libc::rlimit {
                rlim_cur: bytes,
                rlim_max: bytes,
            };
            // SAFETY: the limit is valid for the call.
            assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
        }
        // SAFETY: no handler is installed. Python, for one, starts programs with this ignored.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_DFL) };
        return program(&cached_in(&folder, &open("cpu")));
    }
    let folder = scratch_path();
    assert_eq!(
        start_child(&folder).wait().unwrap().signal(),
        Some(libc::SIGXFSZ)
    );
    let partial = files(&folder, "gridlane-partial");
    assert_eq!((partial.len(), files(&folder, KERNEL).len()), (1, 0));
    program(&cached_in(&folder, &open("cpu")))?;
    assert_eq!(files(&folder, KERNEL).len(), 5);

    make_old(&partial[0], 3600);
    let cache = binaries(&folder, 16 << 10);
    cache.entry("any").store(&[1]);
    assert!(!partial[0].exists());
    Ok(())
}

fn binaries(folder: &Path, limit: u64) -> BinaryCache {
    let settings = Settings::default().with_cache(folder);
    BinaryCache::new(&settings.with_cache_limit(limit), "compiler 1")
}

fn make_old(path: &Path, seconds: u64) {
    let file = File::options().write(true).open(path).unwrap();
    (file.set_modified(SystemTime::now() - Duration::from_secs(seconds))).unwrap();
}

#[test]
fn any_damage_to_an_entry_is_a_miss() {
    let folder = scratch_path();
    let (cache, binary) = (binaries(&folder, 1 << 20), b"some machine code".to_vec());
    let entry = cache.entry("kernel");
    entry.store(&binary);
    assert_eq!(entry.load(), Some(binary.clone()));
    let other = BinaryCache::new(&Settings::default().with_cache(&folder), "compiler 2");
    assert_eq!(other.entry("kernel").load(), None);

    let path = &files(&folder, KERNEL)[0];
    let good = fs::read(path).unwrap();
    let misses = |bytes: &[u8]| {
        fs::write(path, bytes).unwrap();
        entry.load().is_none()
    };
    // Bytes 8 to 11 are the version, so one of these is a file from the future.
    for at in 0..good.len() {
        let mut garbled = good.clone();
        garbled[at] = garbled[at].wrapping_add(1);
        assert!(misses(&garbled) && misses(&good[..at]), "byte {at}");
    }
    assert!(misses(&[&good[..], b"\0"].concat()) && !misses(&good));

    cache.entry("another").store(b"other code");
    let another = files(&folder, KERNEL).into_iter().find(|it| it != path);
    assert!(misses(&fs::read(another.unwrap()).unwrap()));
    entry.store(&binary);
    assert_eq!(entry.load(), Some(binary));
}

#[cfg(unix)]
#[test]
fn entries_are_private_and_others_are_not_trusted() {
    use std::os::unix::fs::PermissionsExt;

    let folder = scratch_path().join("new");
    let cache = binaries(&folder, 1 << 20);
    let entry = cache.entry("kernel");
    entry.store(b"code");
    let path = &files(&folder, KERNEL)[0];
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&folder), mode(path)), (0o700, 0o600));

    fs::set_permissions(path, fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(entry.load(), None);
    entry.store(b"code");
    let elsewhere = folder.join("elsewhere");
    fs::rename(path, &elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, path).unwrap();
    assert_eq!(entry.load(), None);
    entry.store(b"new code");
    assert_eq!(entry.load().unwrap(), b"new code");
    assert!(fs::read(elsewhere).unwrap().ends_with(b"code"));
}

#[test]
fn the_least_recently_used_entries_make_room() {
    const LIMIT: u64 = 64 << 10;
    let folder = scratch_path();
    let cache = binaries(&folder, LIMIT);
    cache.entry("favourite").store(&[1; 3000]);
    fs::write(folder.join("notes.txt"), [0; 2 * LIMIT as usize]).unwrap();
    for key in 0..60u32 {
        let kernels = files(&folder, KERNEL);
        let bytes = kernels.iter().map(|path| path.metadata().unwrap().len());
        assert!(bytes.sum::<u64>() <= LIMIT);
        kernels.iter().for_each(|path| make_old(path, 3600));
        assert!(cache.entry("favourite").load().is_some(), "before {key}");
        if key == 30 {
            fs::remove_file(folder.join("gridlane-tally")).unwrap();
        }
        cache.entry(&key).store(&[2; 8000]);
        assert!(cache.entry(&key).load().is_some());
    }
    cache.entry("too large").store(&[3; LIMIT as usize]);
    assert!(cache.entry("too large").load().is_none());
    assert!(files(&folder, KERNEL).len() >= 6 && folder.join("notes.txt").exists());
}
