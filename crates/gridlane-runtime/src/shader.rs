//! WGSL shaders as kernels of our own, which every device can run, and which are safe to launch.

use std::fmt;
use std::sync::Arc;

use gridlane_ir::KernelError;
use gridlane_wgsl::{Choices, Kind, Resource};

use crate::backend::source::{Language, Source};
use crate::built::{Built, Untyped};
use crate::diagnostic::{self, Note};
use crate::digest::Digest;
use crate::launch::Launch;
use crate::{Buffer, Client, Element, Error, Extent, Grid, Result, intern};

/// A compiled WGSL shader, for every stream of the device that compiled it. Clones are cheap.
#[derive(Clone)]
pub struct Shader {
    built: Built,
    file: &'static str,
    resources: Arc<[Resource]>,
    units: [usize; 3],
}

impl Client {
    /// Compiles a [WGSL source](Source::wgsl) for any device. A shader that the device already has is not compiled
    /// again, but it is parsed again: keep the result.
    pub fn compile_shader(&self, source: Source) -> Result<Shader> {
        Shader::compile(self, &source, false)
    }
}

impl Shader {
    pub(crate) fn compile(client: &Client, source: &Source, passes_scalars: bool) -> Result<Self> {
        let unnamed = || format!("shader-{:08x}.wgsl", Digest::of(&source.text) as u32);
        let file = intern::within_budget(&source.file.clone().unwrap_or_else(unnamed));
        let refuse = |reason: String| {
            Error::compile(
                if source.entry.is_empty() {
                    file
                } else {
                    &source.entry
                },
                reason,
            )
        };
        if source.language != Language::Wgsl {
            return Err(refuse("it is not WGSL; use `compile_source`".to_owned()));
        }
        let mut parsed =
            gridlane_wgsl::Shader::parse(&source.text, file, &source.entry, &source.overrides())
                .map_err(refuse)?;
        for (name, format) in &source.formats {
            parsed.set_format(name, format).map_err(refuse)?;
        }
        source.check_cube_dim(parsed.cube_dim()).map_err(refuse)?;
        diagnostic::keep_text(file, &source.text);
        let choices = Choices {
            passes_scalars,
            reports_range: client.properties().tracks_contents,
        };
        let units = parsed.cube_dim().map(|units| units as usize);
        let built = Built::compile(client, parsed.entry(), units, |empty| {
            (parsed.build(empty, choices), ())
        });
        let built = built.map_err(|error| match quoted(&error) {
            Some(reason) => Error::compile(parsed.entry(), reason),
            None => error,
        })?;
        Ok(Self {
            built,
            file,
            resources: parsed.resources().into(),
            units,
        })
    }

    /// The name of its entry point.
    pub fn entry(&self) -> &str {
        self.built.name()
    }

    /// Its `@workgroup_size`.
    pub const fn units(&self) -> [usize; 3] {
        self.units
    }

    #[doc(hidden)]
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// Starts a launch of this many cubes, which WGSL calls workgroups, on the stream of `client`.
    pub fn launch<'a>(&'a self, client: &'a Client, cubes: impl Extent) -> ShaderLaunch<'a> {
        self.start(client, Grid::new(cubes, self.units))
    }

    /// As [`launch`](Self::launch), with the cubes in a buffer, as for [`Grid::from_buffer`].
    pub fn launch_from_buffer<'a>(
        &'a self,
        client: &'a Client,
        cubes: &Buffer<u32>,
    ) -> ShaderLaunch<'a> {
        self.start(client, Grid::from_buffer(cubes, self.units))
    }

    fn start<'a>(&'a self, client: &'a Client, grid: Grid) -> ShaderLaunch<'a> {
        ShaderLaunch {
            shader: self,
            client,
            grid,
            given: Vec::new(),
            failure: None,
        }
    }

    /// Those that take the buffers of a launch by position, and the number of its scalars.
    pub(crate) fn by_position(&self) -> Result<(Vec<&Resource>, usize)> {
        let (buffers, others): (Vec<_>, Vec<_>) = self
            .resources
            .iter()
            .partition(|it| it.kind == Kind::Storage);
        match others[..] {
            [] => Ok((buffers, 0)),
            [
                &Resource {
                    scalars: Some(count),
                    ..
                },
            ] => Ok((buffers, count)),
            [.., last] => Err(Error::compile(
                self.entry(),
                format!(
                    "`{}` cannot be bound by position, as only storage buffers and one uniform of plain numbers can; \
                     use `compile_shader`",
                    last.name
                ),
            )),
        }
    }

    /// `buffers` has each with whether it is mutable.
    pub(crate) fn submit_by_position<'a>(
        &self,
        mut launch: Launch<'a>,
        buffers: &[(Untyped<'a>, bool)],
        scalars: &[u64],
    ) -> Result<()> {
        let (variables, count) = self.by_position()?;
        let mut checked = match (buffers.len(), scalars.len()) {
            given if given == (variables.len(), count) => Ok(()),
            (buffers, scalars) => Err(format!(
                "takes {} buffers and {count} scalars, but was given {buffers} and {scalars}",
                variables.len()
            )),
        };
        for (nth, &(bytes, is_mutable)) in buffers.iter().enumerate() {
            let variable = variables.get(nth);
            if variable.is_none_or(|it| it.is_used) {
                checked = checked.and_then(|()| {
                    variable.map_or(Ok(()), |it| check_bytes(it, bytes, it.least_bytes))
                });
                bytes.bind(&mut launch, is_mutable);
            }
        }
        if self
            .resources
            .iter()
            .any(|it| it.scalars.is_some() && it.is_used)
        {
            scalars.iter().for_each(|&bits| _ = launch.scalar(bits));
        }
        // SAFETY: the kernel keeps inside any buffer that `check_bytes` takes.
        unsafe {
            self.built
                .submit(&launch, checked.map_err(|mistake| self.invalid(&mistake)))
        }
    }

    fn invalid(&self, mistake: &str) -> Error {
        Error::Invalid(format!(
            "kernel `{}` of {} {mistake}",
            self.entry(),
            self.file
        ))
    }
}

/// A refusal, with the lines that it is about.
fn quoted(error: &Error) -> Option<String> {
    let note = |place, text: &str| Note {
        place,
        callers: Vec::new(),
        text: text.to_owned(),
    };
    let Error::Kernel(error) = error else {
        return None;
    };
    let notes = match *error.as_ref() {
        KernelError::DivergentBarrier {
            barrier, branch, ..
        } => {
            vec![
                note(branch, "this differs between units"),
                note(barrier, "so some may not get here"),
            ]
        }
        KernelError::Refused { location, .. } | KernelError::TooLarge { location, .. } => {
            vec![note(location, "")]
        }
        _ => return None,
    };
    Some(diagnostic::render(&error.to_string(), &notes, ""))
}

fn check_bytes(variable: &Resource, bytes: Untyped, least: u64) -> Result<(), String> {
    let ((start, len), name) = (bytes.extent(), &variable.name);
    let align = variable
        .kind
        .format()
        .map_or(variable.align, |format| format.align());
    if len < least {
        return Err(format!(
            "was given {len} bytes for `{name}`, which needs at least {least}"
        ));
    }
    if !start.is_multiple_of(align.into()) {
        return Err(format!(
            "was given a view at byte {start} for `{name}`, which must start on a multiple of {align}"
        ));
    }
    Ok(())
}

impl fmt::Debug for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shader")
            .field("entry", &self.entry())
            .field("units", &self.units)
            .finish_non_exhaustive()
    }
}

/// Which of a shader's variables is meant. Make it from a name, or from a pair of a group and a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot<'a> {
    /// The variable's name.
    Name(&'a str),
    /// Its `@group` and its `@binding`.
    Place(u32, u32),
}

impl<'a> From<&'a str> for Slot<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl From<(u32, u32)> for Slot<'_> {
    fn from((group, binding): (u32, u32)) -> Self {
        Self::Place(group, binding)
    }
}

impl Slot<'_> {
    /// Entry points may declare one place in several ways, so a variable that is used comes first.
    #[doc(hidden)]
    pub fn find(self, all: &[Resource]) -> Result<usize, String> {
        let is_meant = |&nth: &usize| match self {
            Self::Name(name) => all[nth].name == name,
            Self::Place(group, binding) => all[nth].place == Some((group, binding)),
        };
        (0..all.len())
            .filter(is_meant)
            .max_by_key(|&nth| all[nth].is_used)
            .ok_or_else(|| {
                let names = Vec::from_iter(
                    all.iter()
                        .filter(|it| it.is_used)
                        .map(|it| format!("`{}`", it.name)),
                );
                let meant = match self {
                    Self::Name(name) => format!("named `{name}`"),
                    Self::Place(group, binding) => {
                        format!("at `@group({group}) @binding({binding})`")
                    }
                };
                format!(
                    "has no variable {meant}; it uses {}",
                    if names.is_empty() {
                        "none".to_owned()
                    } else {
                        names.join(", ")
                    }
                )
            })
    }
}

struct Given {
    /// Its number among the shader's resources.
    variable: Result<usize, String>,
    bytes: Buffer<u8>,
    element_bytes: usize,
    is_mutable: bool,
    size: Option<[usize; 2]>,
}

impl Given {
    fn check(&self, variable: &Resource) -> Result<(), String> {
        let (name, bytes) = (&variable.name, Untyped::of(&self.bytes));
        if variable.is_writable && !self.is_mutable {
            return Err(format!(
                "may write to `{name}`; give it with `buffer_mut` or `texture_mut`"
            ));
        }
        let stride = variable
            .stride
            .filter(|&it| u64::from(it) == variable.least_bytes);
        match (variable.kind.format(), self.size, stride) {
            (Some(_), None, _) => Err(format!(
                "has the texture `{name}`; give it with `texture` or `texture_mut`"
            )),
            (None, Some(_), _) => Err(format!(
                "was given a texture for `{name}`, which is a buffer"
            )),
            (Some(format), Some([width, height]), _) => {
                let wanted = width as u128 * height as u128 * u128::from(format.bytes());
                if wanted == 0
                    || wanted != self.bytes.byte_len().into()
                    || width.max(height) > i32::MAX as usize
                {
                    return Err(format!(
                        "was given {} bytes for `{name}`, but {width} x {height} texels of its format take {wanted}, and \
                         a side has from 1 to 2147483647",
                        self.bytes.byte_len()
                    ));
                }
                check_bytes(variable, bytes, 0)
            }
            (_, _, Some(stride))
                if !(stride as usize)
                    .max(self.element_bytes)
                    .is_multiple_of((stride as usize).min(self.element_bytes)) =>
            {
                Err(format!(
                    "was given elements of {} bytes for `{name}`, whose own lie {stride} bytes apart; pad them as WGSL does",
                    self.element_bytes
                ))
            }
            _ => check_bytes(variable, bytes, variable.least_bytes),
        }
    }
}

/// A launch of a [`Shader`], while its variables are being bound, in any order. Those that the entry point does not
/// use may be left out.
#[must_use = "nothing runs until `submit` is called"]
pub struct ShaderLaunch<'a> {
    shader: &'a Shader,
    client: &'a Client,
    grid: Grid,
    given: Vec<Given>,
    failure: Option<Error>,
}

impl<'a> ShaderLaunch<'a> {
    /// Binds a uniform, or a storage buffer that the shader only reads.
    pub fn buffer<'n, T: Element>(self, slot: impl Into<Slot<'n>>, buffer: &'a Buffer<T>) -> Self {
        self.give(slot.into(), Ok(buffer), false, None)
    }

    /// Binds a `read_write` storage buffer.
    pub fn buffer_mut<'n, T: Element>(
        self,
        slot: impl Into<Slot<'n>>,
        buffer: &'a mut Buffer<T>,
    ) -> Self {
        self.give(slot.into(), Ok(buffer), true, None)
    }

    /// As [`buffer`](Self::buffer), with a new buffer that holds one value.
    pub fn value<'n, T: Element>(self, slot: impl Into<Slot<'n>>, value: T) -> Self {
        let buffer = self.client.create(&[value]);
        self.give(slot.into(), buffer.as_ref(), false, None)
    }

    /// Binds a texture that the shader only reads, given its width and its height. Its rows have no gaps.
    pub fn texture<'n, T: Element>(
        self,
        slot: impl Into<Slot<'n>>,
        texels: &'a Buffer<T>,
        size: [usize; 2],
    ) -> Self {
        self.give(slot.into(), Ok(texels), false, Some(size))
    }

    /// The same for one that it may write.
    pub fn texture_mut<'n, T: Element>(
        self,
        slot: impl Into<Slot<'n>>,
        texels: &'a mut Buffer<T>,
        size: [usize; 2],
    ) -> Self {
        self.give(slot.into(), Ok(texels), true, Some(size))
    }

    fn give<T: Element>(
        mut self,
        slot: Slot,
        buffer: Result<&Buffer<T>, &Error>,
        is_mutable: bool,
        size: Option<[usize; 2]>,
    ) -> Self {
        match buffer.map_err(Error::clone).and_then(Buffer::cast) {
            Ok(bytes) => {
                let variable = slot.find(&self.shader.resources);
                self.given.push(Given {
                    variable,
                    bytes,
                    element_bytes: size_of::<T>(),
                    is_mutable,
                    size,
                });
            }
            Err(error) => self.failure = Some(error),
        }
        self
    }

    /// Queues the launch, after the work that wrote its buffers and before the work that reads them.
    ///
    /// # Errors
    /// If a variable is unknown, missing or given twice, if a buffer does not fit its variable, or if bytes that may be
    /// written are given twice. Nothing runs then.
    #[track_caller]
    pub fn submit(self) -> Result<()> {
        let Self {
            shader,
            client,
            grid,
            given,
            failure,
        } = self;
        let mut launch = Launch::new(client, grid, true);
        let ordered = failure.map_or_else(
            || order(&shader.resources, &given).map_err(|it| shader.invalid(&it)),
            Err,
        );
        match &ordered {
            Ok(ordered) => {
                for (variable, own) in ordered {
                    Untyped::of(&own.bytes).bind(&mut launch, variable.is_writable);
                    own.size
                        .iter()
                        .flatten()
                        .for_each(|&side| _ = launch.scalar(side as u64));
                }
            }
            // So that each output is marked as unwritten.
            Err(_) => given
                .iter()
                .for_each(|own| Untyped::of(&own.bytes).bind(&mut launch, own.is_mutable)),
        }
        // SAFETY: the kernel keeps inside any buffer that `Given::check` takes.
        unsafe { shader.built.submit(&launch, ordered.map(drop)) }
    }
}

/// What is given for each variable that is used, in the order of the kernel's buffers.
fn order<'a>(
    variables: &'a [Resource],
    given: &'a [Given],
) -> Result<Vec<(&'a Resource, &'a Given)>, String> {
    let mut found = vec![None; variables.len()];
    for own in given {
        let nth = own.variable.clone()?;
        if found[nth].replace(own).is_some() {
            return Err(format!("was given `{}` twice", variables[nth].name));
        }
    }
    let used = variables
        .iter()
        .zip(found)
        .filter(|(it, _)| it.is_used && it.kind != Kind::Other);
    used.map(|(variable, own)| {
        let own = own.ok_or_else(|| format!("uses `{}`, which was not given", variable.name))?;
        own.check(variable).map(|()| (variable, own))
    })
    .collect()
}

impl fmt::Debug for ShaderLaunch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShaderLaunch")
            .field("shader", self.shader)
            .finish_non_exhaustive()
    }
}
