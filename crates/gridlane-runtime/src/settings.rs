//! Every setting, with the environment variable that sets it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::size::{SIZE_SYNTAX, parse_size};
use crate::{Error, Result};

const MAX_THREADS: usize = 4096;
const MAX_PLANE_DIM: u32 = 64;
const CACHE_LIMIT: u64 = 512 << 20;
const TARGETS_SYNTAX: &str =
    "`sse2`, `avx2`, `avx512`, `neon` or CUDA targets such as `sm_90`, with commas between";
const ROW_SYNTAX: &str = "a number of bytes that is a power of two, up to 4096";
const TIME_SYNTAX: &str = "a time above 0, such as `30s`, `500ms`, `2min` or `1h`";

/// The CPU targets that a bundle can hold. The others are `sm_N`, for CUDA.
pub const CPU_TARGETS: [&str; 4] = ["sse2", "avx2", "avx512", "neon"];

/// The compute capability, times ten, that a CUDA target names.
pub fn cuda_architecture(target: &str) -> Option<u32> {
    let digits = target.strip_prefix("sm_")?;
    let number: u32 = digits.parse().ok()?;
    (number.to_string() == digits).then_some(number)
}

/// What makes machine code for the CPU device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CpuEngine {
    /// LLVM, loaded at run time. Its code is the faster.
    Llvm,
    /// Cranelift, which is built in.
    Cranelift,
}

/// The bytes of a bundle, which are too many to show.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Embedded(pub(crate) Option<&'static [u8]>);

impl std::fmt::Debug for Embedded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.map_or(0, <[u8]>::len))
    }
}

/// How buffers are placed in the device's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// Buffers are cut from large pages.
    #[default]
    Pooled,
    /// Each buffer has an allocation of its own, so that tools such as Valgrind see its ends.
    Separate,
}

/// How a device is opened. Start from [`from_env`](Self::from_env) or
/// [`default`](Self::default), which ignores the environment, and change what you need.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// `GRIDLANE_DEVICE`: the device to open where none is named. By default, the best one.
    pub device: Option<String>,
    /// `GRIDLANE_MEMORY_BUDGET`: the most bytes to reserve. By default, the device's capacity.
    pub memory_budget: Option<u64>,
    /// `GRIDLANE_SPILL`: whether idle buffers move to host memory when the budget is exceeded. By
    /// default they do if the device has memory of its own.
    pub spill: Option<bool>,
    /// `GRIDLANE_SPILL_LIMIT`: the most bytes of host memory that spill may take. By default, half
    /// of what the host has.
    pub spill_limit: Option<u64>,
    /// `GRIDLANE_PLACEMENT`: how buffers are placed.
    pub placement: Placement,
    /// `GRIDLANE_MEMORY_TRACE`: a file that records every allocation, for `gridlane replay`.
    pub memory_trace: Option<PathBuf>,
    /// `GRIDLANE_LLVM`: the LLVM library that the CPU device loads.
    pub llvm: Option<PathBuf>,
    /// `GRIDLANE_NVRTC`: the NVRTC library that CUDA devices load, or a folder to look for it in.
    pub nvrtc: Option<PathBuf>,
    /// `GRIDLANE_CPU_ENGINE`: the CPU device's code generator. By default LLVM, or Cranelift if there is
    /// no usable LLVM.
    pub cpu_engine: Option<CpuEngine>,
    /// `GRIDLANE_CPU_TARGET`: the instruction set that the CPU device compiles for, such as `avx2`.
    /// By default, all that this processor has.
    pub cpu_target: Option<String>,
    /// `GRIDLANE_CPU_THREADS`: how many threads run kernels. By default, one for each usable core.
    pub cpu_threads: Option<usize>,
    /// `GRIDLANE_TIME_LIMIT`: how long one launch may run, on the CPU and the interpreter. By default,
    /// for ever.
    pub time_limit: Option<Duration>,
    /// `GRIDLANE_PLANE_DIM`: the units in a plane, on the CPU and the interpreter.
    pub plane_dim: Option<u32>,
    /// `GRIDLANE_ROW_ALIGNMENT`: the bytes that tensors' rows are padded to, in place of the device's choice.
    pub row_alignment: Option<u64>,
    /// `GRIDLANE_FUSE`: whether a multiply and an add may fuse. On by default.
    pub fuse: bool,
    /// `GRIDLANE_SANITIZE`: run on the sanitizing interpreter, whichever device is named.
    pub sanitize: bool,
    /// `GRIDLANE_DUMP`: a folder that gets each kernel's IR and target code.
    pub dump: Option<PathBuf>,
    /// `GRIDLANE_CACHE`: the folder for compiled kernels and autotune results. With the variable
    /// unset, [`from_env`](Self::from_env) gives the user's cache folder; `default` gives none.
    pub cache: Option<PathBuf>,
    /// `GRIDLANE_CACHE_LIMIT`: the most bytes of compiled kernels to keep there. 512 MiB by default.
    pub cache_limit: u64,
    /// `GRIDLANE_AUTOTUNE`: whether candidates are timed. If not, a key with no stored result runs
    /// the first that accepts. On by default.
    pub autotune: bool,
    /// `GRIDLANE_TUNING_FILE`: autotune results that ship with an application. They come before the
    /// cache's, and new ones are added if the file can be written.
    pub tuning_file: Option<PathBuf>,
    /// `GRIDLANE_BUNDLE`: compiled kernels that ship with an application. They come before the cache's,
    /// and new ones are added if the file can be written. It holds machine code, so trust it as you would a
    /// shared library.
    pub bundle: Option<PathBuf>,
    /// `GRIDLANE_BUNDLE_TARGETS`: what each kernel that is added to the bundle is compiled for. By default,
    /// only the device that runs it.
    pub bundle_targets: Vec<String>,
    /// `GRIDLANE_BUNDLE_STRICT`: whether a kernel that the bundle lacks is an error.
    pub bundle_strict: bool,
    pub(crate) embedded_bundle: Embedded,
    /// `GRIDLANE_PROFILE`: a file that gets a Chrome trace of all that the device does.
    pub profile: Option<PathBuf>,
    /// `GRIDLANE_PERF_MAP`: whether the CPU device names its kernels for Linux's `perf`.
    pub perf_map: bool,
    /// `GRIDLANE_EXPLAIN`: whether the CPU device reports, on standard error, how it has compiled each
    /// kernel and what in it is slow.
    pub explain: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            device: None,
            memory_budget: None,
            spill: None,
            spill_limit: None,
            placement: Placement::Pooled,
            memory_trace: None,
            llvm: None,
            nvrtc: None,
            cpu_engine: None,
            cpu_target: None,
            cpu_threads: None,
            time_limit: None,
            plane_dim: None,
            row_alignment: None,
            fuse: true,
            sanitize: false,
            dump: None,
            cache: None,
            cache_limit: CACHE_LIMIT,
            autotune: true,
            tuning_file: None,
            bundle: None,
            bundle_targets: Vec::new(),
            bundle_strict: false,
            embedded_bundle: Embedded::default(),
            profile: None,
            perf_map: false,
            explain: false,
        }
    }
}

/// Defines `with_*` methods for the settings that are plain values.
macro_rules! setters {
    ($($name:ident => $field:ident: $type:ty;)*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $name(mut self, value: $type) -> Self {
            self.$field = value.into();
            self
        }
    )*};
}

/// Defines `with_*` methods for the settings that are paths.
macro_rules! path_setters {
    ($($name:ident => $field:ident;)*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $name(mut self, path: impl Into<PathBuf>) -> Self {
            self.$field = Some(path.into());
            self
        }
    )*};
}

impl Settings {
    /// The defaults, changed by the `GRIDLANE_*` variables. An empty variable counts as unset.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(&|name| std::env::var_os(name))
    }

    setters! {
        with_memory_budget => memory_budget: u64;
        with_spill => spill: bool;
        with_spill_limit => spill_limit: u64;
        with_placement => placement: Placement;
        with_cpu_engine => cpu_engine: CpuEngine;
        with_bundle_strict => bundle_strict: bool;
        with_cpu_threads => cpu_threads: usize;
        with_time_limit => time_limit: Duration;
        with_plane_dim => plane_dim: u32;
        with_row_alignment => row_alignment: u64;
        with_fuse => fuse: bool;
        with_sanitize => sanitize: bool;
        with_cache_limit => cache_limit: u64;
        with_autotune => autotune: bool;
        with_perf_map => perf_map: bool;
        with_explain => explain: bool;
    }

    path_setters! {
        with_cache => cache;
        with_tuning_file => tuning_file;
        with_bundle => bundle;
        with_profile => profile;
    }

    /// Gives the bytes of a bundle, as from `include_bytes!`. They are used unless [`bundle`](Self::bundle)
    /// names a file.
    #[must_use]
    pub fn with_embedded_bundle(self, bytes: &'static [u8]) -> Self {
        Self {
            embedded_bundle: Embedded(Some(bytes)),
            ..self
        }
    }

    /// Sets [`bundle_targets`](Self::bundle_targets).
    #[must_use]
    pub fn with_bundle_targets<T: Into<String>>(
        self,
        targets: impl IntoIterator<Item = T>,
    ) -> Self {
        Self {
            bundle_targets: targets.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Keeps nothing on disk: clears [`cache`](Self::cache).
    #[must_use]
    pub fn without_cache(self) -> Self {
        Self {
            cache: None,
            ..self
        }
    }

    /// Sets [`device`](Self::device).
    #[must_use]
    pub fn with_device(self, id: impl Into<String>) -> Self {
        Self {
            device: Some(id.into()),
            ..self
        }
    }

    /// Sets [`memory_trace`](Self::memory_trace).
    #[must_use]
    pub fn with_memory_trace(self, file: impl Into<PathBuf>) -> Self {
        Self {
            memory_trace: Some(file.into()),
            ..self
        }
    }

    /// Sets [`nvrtc`](Self::nvrtc).
    #[must_use]
    pub fn with_nvrtc(self, path: impl Into<PathBuf>) -> Self {
        Self {
            nvrtc: Some(path.into()),
            ..self
        }
    }

    /// Sets [`llvm`](Self::llvm).
    #[must_use]
    pub fn with_llvm(self, library: impl Into<PathBuf>) -> Self {
        Self {
            llvm: Some(library.into()),
            ..self
        }
    }

    /// Sets [`cpu_target`](Self::cpu_target).
    #[must_use]
    pub fn with_cpu_target(self, name: impl Into<String>) -> Self {
        Self {
            cpu_target: Some(name.into()),
            ..self
        }
    }

    /// Sets [`dump`](Self::dump).
    #[must_use]
    pub fn with_dump(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            dump: Some(folder.into()),
            ..self
        }
    }

    /// Checks the values that have limits. Opening a device does this.
    #[doc(hidden)]
    pub fn validate(&self) -> Result<()> {
        if let Some(threads) = self.cpu_threads.filter(|n| !(1..=MAX_THREADS).contains(n)) {
            return Err(Error::setting(
                "GRIDLANE_CPU_THREADS",
                threads,
                threads_syntax(),
            ));
        }
        if let Some(units) = self
            .plane_dim
            .filter(|n| !n.is_power_of_two() || *n > MAX_PLANE_DIM)
        {
            return Err(Error::setting("GRIDLANE_PLANE_DIM", units, plane_syntax()));
        }
        if let Some(bytes) = (self.row_alignment).filter(|n| !n.is_power_of_two() || *n > 4096) {
            return Err(Error::setting("GRIDLANE_ROW_ALIGNMENT", bytes, ROW_SYNTAX));
        }
        if self.time_limit == Some(Duration::ZERO) {
            return Err(Error::setting("GRIDLANE_TIME_LIMIT", 0, TIME_SYNTAX));
        }
        let is_target = |it: &str| CPU_TARGETS.contains(&it) || cuda_architecture(it).is_some();
        if let Some(other) = self.bundle_targets.iter().find(|it| !is_target(it)) {
            return Err(Error::setting(
                "GRIDLANE_BUNDLE_TARGETS",
                other,
                TARGETS_SYNTAX,
            ));
        }
        Ok(())
    }

    fn from_variables(lookup: &dyn Fn(&str) -> Option<OsString>) -> Result<Self> {
        let variables = Variables(lookup);
        let placement = |text: &str| match text.to_ascii_lowercase().as_str() {
            "pooled" => Some(Placement::Pooled),
            "separate" => Some(Placement::Separate),
            _ => None,
        };
        let engine = |text: &str| match text.to_ascii_lowercase().as_str() {
            "llvm" => Some(CpuEngine::Llvm),
            "cranelift" => Some(CpuEngine::Cranelift),
            _ => None,
        };
        let list = |text: &str| {
            let words = text.split([',', ' ']).filter(|word| !word.is_empty());
            Some(words.map(str::to_ascii_lowercase).collect())
        };
        let text = |text: &str| Some(text.to_owned());
        let defaults = Self::default();
        let settings = Self {
            device: variables.parse("GRIDLANE_DEVICE", "a device id such as `cpu`", text)?,
            memory_budget: variables.parse("GRIDLANE_MEMORY_BUDGET", SIZE_SYNTAX, parse_size)?,
            spill: variables.switch("GRIDLANE_SPILL")?,
            spill_limit: variables.parse("GRIDLANE_SPILL_LIMIT", SIZE_SYNTAX, parse_size)?,
            placement: variables
                .parse("GRIDLANE_PLACEMENT", "`pooled` or `separate`", placement)?
                .unwrap_or(defaults.placement),
            memory_trace: variables.path("GRIDLANE_MEMORY_TRACE", "a file")?,
            llvm: variables.get("GRIDLANE_LLVM").map(PathBuf::from),
            nvrtc: variables.get("GRIDLANE_NVRTC").map(PathBuf::from),
            cpu_engine: variables.parse("GRIDLANE_CPU_ENGINE", "`llvm` or `cranelift`", engine)?,
            cpu_target: variables.parse("GRIDLANE_CPU_TARGET", "a name such as `avx2`", text)?,
            cpu_threads: variables.parse("GRIDLANE_CPU_THREADS", &threads_syntax(), |text| {
                text.parse().ok()
            })?,
            time_limit: variables.parse("GRIDLANE_TIME_LIMIT", TIME_SYNTAX, parse_time)?,
            plane_dim: variables.parse("GRIDLANE_PLANE_DIM", &plane_syntax(), |text| {
                text.parse().ok()
            })?,
            row_alignment: variables.parse("GRIDLANE_ROW_ALIGNMENT", ROW_SYNTAX, |text| {
                text.parse().ok()
            })?,
            fuse: variables.switch("GRIDLANE_FUSE")?.unwrap_or(defaults.fuse),
            sanitize: variables
                .switch("GRIDLANE_SANITIZE")?
                .unwrap_or(defaults.sanitize),
            dump: variables.path("GRIDLANE_DUMP", "a folder")?,
            cache: variables.cache()?,
            cache_limit: variables
                .parse("GRIDLANE_CACHE_LIMIT", SIZE_SYNTAX, parse_size)?
                .unwrap_or(defaults.cache_limit),
            autotune: variables
                .switch("GRIDLANE_AUTOTUNE")?
                .unwrap_or(defaults.autotune),
            tuning_file: variables.path("GRIDLANE_TUNING_FILE", "a file")?,
            bundle: variables.path("GRIDLANE_BUNDLE", "a file, such as `app.kernels`")?,
            bundle_targets: variables
                .parse("GRIDLANE_BUNDLE_TARGETS", TARGETS_SYNTAX, list)?
                .unwrap_or_default(),
            bundle_strict: variables
                .switch("GRIDLANE_BUNDLE_STRICT")?
                .unwrap_or(defaults.bundle_strict),
            embedded_bundle: defaults.embedded_bundle,
            profile: variables.path("GRIDLANE_PROFILE", "a file, such as `trace.json`")?,
            perf_map: variables
                .switch("GRIDLANE_PERF_MAP")?
                .unwrap_or(defaults.perf_map),
            explain: variables
                .switch("GRIDLANE_EXPLAIN")?
                .unwrap_or(defaults.explain),
        };
        settings.validate()?;
        Ok(settings)
    }
}

fn threads_syntax() -> String {
    format!("a number of threads from 1 to {MAX_THREADS}")
}

fn plane_syntax() -> String {
    format!("a power of two from 1 to {MAX_PLANE_DIM}")
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    fn get(&self, name: &str) -> Option<OsString> {
        (self.0)(name).filter(|value| !value.is_empty())
    }

    fn parse<T>(
        &self,
        name: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.get(name) else {
            return Ok(None);
        };
        match value.to_str().and_then(|text| parse(text.trim())) {
            Some(parsed) => Ok(Some(parsed)),
            None => Err(Error::setting(name, value.display(), expected)),
        }
    }

    fn switch(&self, name: &'static str) -> Result<Option<bool>> {
        let expected = "`1`, `on`, `true` or `yes`, or `0`, `off`, `false` or `no`";
        self.parse(name, expected, parse_switch)
    }

    /// A path. One that reads as a switch is surely a mistake.
    fn path(&self, name: &'static str, expected: &str) -> Result<Option<PathBuf>> {
        match self.get(name) {
            Some(value) if value.to_str().and_then(parse_switch).is_some() => {
                Err(Error::setting(name, value.display(), expected))
            }
            value => Ok(value.map(PathBuf::from)),
        }
    }

    fn cache(&self) -> Result<Option<PathBuf>> {
        let value = self.get("GRIDLANE_CACHE");
        if value.and_then(|value| parse_switch(value.to_str()?)) == Some(false) {
            return Ok(None);
        }
        let named = self.path("GRIDLANE_CACHE", "a folder, or `off`")?;
        Ok(named.or_else(|| Some(self.user_caches()?.join("gridlane"))))
    }

    /// Where this system keeps a user's caches. A relative path would follow the working directory.
    fn user_caches(&self) -> Option<PathBuf> {
        let folder = |name| {
            self.get(name)
                .map(PathBuf::from)
                .filter(|it| it.is_absolute())
        };
        if cfg!(windows) {
            folder("LOCALAPPDATA")
        } else if cfg!(target_vendor = "apple") {
            Some(folder("HOME")?.join("Library/Caches"))
        } else {
            folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))
        }
    }
}

/// A number with no unit counts seconds.
fn parse_time(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let seconds = match unit.to_ascii_lowercase().as_str() {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds).ok()
}

fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings> {
        Settings::from_variables(&|name| {
            variables
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, value)| value.into())
        })
    }

    #[test]
    fn each_variable_sets_what_its_method_sets() {
        let from_variables = read(&[
            ("GRIDLANE_DEVICE", "interpreter"),
            ("GRIDLANE_MEMORY_BUDGET", "6GiB"),
            ("GRIDLANE_SPILL", "On"),
            ("GRIDLANE_SPILL_LIMIT", "1.5 GB"),
            ("GRIDLANE_PLACEMENT", "separate"),
            ("GRIDLANE_MEMORY_TRACE", "a.trace"),
            ("GRIDLANE_LLVM", "libLLVM.so"),
            ("GRIDLANE_CPU_ENGINE", "Cranelift"),
            ("GRIDLANE_BUNDLE", "app.kernels"),
            ("GRIDLANE_BUNDLE_TARGETS", " AVX2, sm_90,"),
            ("GRIDLANE_BUNDLE_STRICT", "1"),
            ("GRIDLANE_NVRTC", "libnvrtc.so"),
            ("GRIDLANE_CPU_TARGET", "avx2"),
            ("GRIDLANE_CPU_THREADS", " 3 "),
            ("GRIDLANE_TIME_LIMIT", "1.5 min"),
            ("GRIDLANE_PLANE_DIM", "16"),
            ("GRIDLANE_FUSE", "0"),
            ("GRIDLANE_SANITIZE", "1"),
            ("GRIDLANE_DUMP", "out"),
            ("GRIDLANE_CACHE", "kept"),
            ("GRIDLANE_CACHE_LIMIT", "2g"),
            ("GRIDLANE_AUTOTUNE", "off"),
            ("GRIDLANE_TUNING_FILE", "tuned.jsonl"),
            ("GRIDLANE_PROFILE", "trace.json"),
            ("GRIDLANE_PERF_MAP", "yes"),
            ("GRIDLANE_EXPLAIN", "1"),
        ]);
        let from_methods = Settings::default()
            .with_device("interpreter")
            .with_memory_budget(6 << 30)
            .with_spill(true)
            .with_spill_limit(1_500_000_000)
            .with_placement(Placement::Separate)
            .with_memory_trace("a.trace")
            .with_llvm("libLLVM.so")
            .with_cpu_engine(CpuEngine::Cranelift)
            .with_bundle("app.kernels")
            .with_bundle_targets(["avx2", "sm_90"])
            .with_bundle_strict(true)
            .with_nvrtc("libnvrtc.so")
            .with_cpu_target("avx2")
            .with_cpu_threads(3)
            .with_time_limit(Duration::from_secs(90))
            .with_plane_dim(16)
            .with_fuse(false)
            .with_sanitize(true)
            .with_dump("out")
            .with_cache("kept")
            .with_cache_limit(2 << 30)
            .with_autotune(false)
            .with_tuning_file("tuned.jsonl")
            .with_profile("trace.json")
            .with_perf_map(true)
            .with_explain(true);
        assert_eq!(from_variables.unwrap(), from_methods);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_cache_is_the_users_unless_it_is_moved_or_off() {
        let cache = |variable| read(&[variable, ("HOME", "/home/a")]).unwrap().cache;
        let at = |path: &str| Some(PathBuf::from(path));
        assert_eq!(cache(("XDG_CACHE_HOME", "/fast")), at("/fast/gridlane"));
        assert_eq!(
            cache(("XDG_CACHE_HOME", "here")),
            at("/home/a/.cache/gridlane")
        );
        assert_eq!(cache(("GRIDLANE_CACHE", "here")), at("here"));
        assert_eq!(cache(("GRIDLANE_CACHE", "OFF")), None);
        assert_eq!(read(&[]).unwrap().cache, None);
    }

    #[test]
    fn an_empty_variable_is_unset() {
        let settings = read(&[("GRIDLANE_FUSE", ""), ("GRIDLANE_DUMP", "")]);
        assert_eq!(settings.unwrap(), Settings::default());
    }

    #[test]
    fn a_wrong_value_names_its_variable_and_what_it_takes() {
        let cases = [
            ("GRIDLANE_MEMORY_BUDGET", "lots", "512MiB"),
            ("GRIDLANE_SPILL_LIMIT", "-1", "512MiB"),
            ("GRIDLANE_SPILL", "2", "`off`"),
            ("GRIDLANE_CACHE", "on", "a folder"),
            ("GRIDLANE_CACHE_LIMIT", "big", "512MiB"),
            ("GRIDLANE_AUTOTUNE", "fast", "`off`"),
            ("GRIDLANE_PROFILE", "1", "trace.json"),
            ("GRIDLANE_CPU_ENGINE", "gcc", "`cranelift`"),
            ("GRIDLANE_BUNDLE", "1", "app.kernels"),
            ("GRIDLANE_BUNDLE_TARGETS", "native", "`avx2`"),
            ("GRIDLANE_DUMP", "0", "a folder"),
            ("GRIDLANE_MEMORY_TRACE", "off", "a file"),
            ("GRIDLANE_PLACEMENT", "tidy", "`separate`"),
            ("GRIDLANE_CPU_THREADS", "0", "from 1 to"),
            ("GRIDLANE_CPU_THREADS", "many", "from 1 to"),
            ("GRIDLANE_TIME_LIMIT", "0", "500ms"),
            ("GRIDLANE_TIME_LIMIT", "-1s", "500ms"),
            ("GRIDLANE_TIME_LIMIT", "soon", "500ms"),
            ("GRIDLANE_PLANE_DIM", "12", "power of two"),
            ("GRIDLANE_PLANE_DIM", "128", "power of two"),
        ];
        for (name, value, hint) in cases {
            let message = read(&[(name, value)]).unwrap_err().to_string();
            assert!(
                [name, value, hint]
                    .iter()
                    .all(|part| message.contains(part)),
                "{message}"
            );
        }
    }
}
