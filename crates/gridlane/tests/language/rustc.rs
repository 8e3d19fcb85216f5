//! Runs rustc on a user's crate, against the build of Gridlane that these tests are linked with.
//!
//! Cargo would build every dependency a second time.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

/// The newest library that this compiler made from this checkout. Cargo has just brought one up to
/// date, so any newer one has the same source.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let version = String::from_utf8(rustc().arg("-V").output().unwrap().stdout).unwrap();
    let folder = env::current_exe().unwrap().with_file_name("");
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut libraries: Vec<_> = paths
        .filter(|path| {
            let name = path.file_name().unwrap().to_string_lossy();
            name.starts_with("libgridlane-") && name.ends_with(".rlib")
        })
        .collect();
    libraries.sort_by_cached_key(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
    let is_ours = |library: &PathBuf| {
        let metadata = fs::read(library.with_extension("rmeta")).unwrap_or_default();
        let text = String::from_utf8_lossy(&metadata);
        let has_features = !cfg!(feature = "cpu") || text.contains("gridlane_cpu");
        has_features && text.contains(version.trim()) && text.contains(env!("CARGO_MANIFEST_DIR"))
    };
    libraries
        .into_iter()
        .rfind(is_ours)
        .expect("no build of gridlane is beside the tests")
});

/// A folder of crates that are no part of the workspace.
pub struct Project(PathBuf);

impl Project {
    pub fn new(name: &str) -> Self {
        let name = format!("{name}-{}", std::process::id());
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Compiles `source` as `NAME.rs`. `options` are rustc's, with spaces between them.
    pub fn compile(&self, name: &str, source: &str, options: &str) -> Output {
        let file = self.path(name).with_extension("rs");
        fs::write(&file, source).unwrap();
        let mut command = rustc();
        command.arg(file).args(options.split_whitespace());
        command.arg("--out-dir").arg(&self.0).arg("-L").arg(&self.0);
        command.arg("-L").arg(LIBRARY.parent().unwrap());
        command
            .arg("--extern")
            .arg(format!("gridlane={}", LIBRARY.display()));
        command.output().unwrap()
    }

    /// As [`compile`](Self::compile), for a crate that must give no error and no warning.
    pub fn build(&self, name: &str, source: &str, options: &str) {
        let output = self.compile(name, source, options);
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && messages.is_empty(), "{messages}");
    }

    /// Runs a program that has been built, which must succeed, and gives what it printed.
    pub fn run(&self, name: &str, variables: &[(&str, &Path)]) -> String {
        let mut command = Command::new(self.path(name));
        let output = command
            .env("GRIDLANE_DEVICE", "cpu")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
