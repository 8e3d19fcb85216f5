//! Compiling and launching a built kernel.

use std::fmt;
use std::sync::Arc;

use gridlane_runtime::built::Built;
use gridlane_runtime::launch::Launch;

use super::{Argument, Builder};
use crate::trace::builder::{self, MAX_NAME_BYTES, Parameter};
use crate::{Client, Error, Extent, Grid, Result, SourceLoc};

/// A compiled kernel from a [`Builder`], for every stream of the device that compiled it. Clones are
/// cheap, and any thread may launch it.
#[derive(Clone)]
pub struct Program {
    built: Built,
    parameters: Arc<[Parameter]>,
}

impl Client {
    /// Compiles the kernel that `build` describes, for cubes of `units` units.
    ///
    /// `build` is called once, on a thread with a large stack, where
    /// [`device_properties`](crate::device_properties) describes this device. A kernel that the
    /// device already has is not compiled again, but it is built again: keep the program.
    ///
    /// # Errors
    /// The first mistake that `build` made, or its panic, as an [`Error::Kernel`]. Otherwise, what
    /// the first launch of a `#[kernel]` can give.
    #[track_caller]
    pub fn compile(
        &self,
        name: &str,
        units: impl Extent,
        build: impl FnOnce(&Builder) + Send,
    ) -> Result<Program> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::Invalid(format!(
                "a kernel's name has at most {MAX_NAME_BYTES} bytes, and this one has {}; shorten it",
                name.len()
            )));
        }
        let (caller, mut parameters) = (SourceLoc::caller(), Vec::new());
        let built = Built::compile(self, name, units, |empty| {
            let (kernel, declared) = builder::build(empty, self.properties(), caller, build);
            parameters = declared.parameters;
            (kernel, declared.calls)
        })?;
        Ok(Program {
            built,
            parameters: parameters.into(),
        })
    }
}

impl Program {
    /// Queues the kernel, with an argument for each of its parameters in the order of their
    /// declarations. The cubes of `grid` must have the size that it was compiled for.
    ///
    /// # Errors
    /// If an argument does not fit its parameter, or if bytes that are given mutably are given twice.
    /// Nothing runs then, and reading an output that was never written gives the same error.
    #[track_caller]
    pub fn launch<'a>(
        &self,
        client: &Client,
        grid: Grid,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<()> {
        let (name, taken) = (self.built.name(), self.parameters.len());
        let mut launch = Launch::new(client, grid, true);
        let (mut checked, mut given) = (Ok(()), 0);
        // All are bound even after a mistake, so that each output is marked as unwritten.
        for argument in arguments.into_iter().take(taken + MAX_SURPLUS) {
            if let (Ok(()), Some(parameter)) = (&checked, self.parameters.get(given)) {
                checked = argument.check(parameter).map_err(|mistake| {
                    let parameter = &parameter.name;
                    format!("argument {given} of kernel `{name}`, `{parameter}`, {mistake}")
                });
            }
            argument.bind(&mut launch);
            given += 1;
        }
        if given != taken {
            let more = if given == taken + MAX_SURPLUS {
                " or more"
            } else {
                ""
            };
            checked = Err(format!(
                "kernel `{name}` takes {taken} arguments, but was given {given}{more}"
            ));
        }
        // SAFETY: the builder checks each index against a length, or each coordinate against a
        // tensor's shape. `Argument::check` has seen that each tensor lies inside its buffer, and
        // that each buffer is aligned and has whole elements of the declared type.
        unsafe { self.built.submit(&launch, checked.map_err(Error::Invalid)) }
    }
}

/// How many arguments too many are looked at. An iterator may never end.
const MAX_SURPLUS: usize = 1024;

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("name", &self.built.name())
            .finish_non_exhaustive()
    }
}
