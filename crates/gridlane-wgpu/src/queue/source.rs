//! Records launches of a user's own WGSL.

use gridlane_runtime::backend::Span;
use gridlane_runtime::{Error, Result};

use super::launch::Arguments;
use super::record::Recorder;
use super::transfer::part;
use crate::source::SourceProgram;

impl Recorder {
    pub(super) async fn launch_source(
        &mut self,
        program: &SourceProgram,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        if !program.notices_cuts {
            return self.dispatch_source(program, arguments).await;
        }
        let (flags, mut was_cut) = (part(self.placeholder, 0, 8), [0_u8; 4]);
        let buffers = &[arguments.buffers, &[flags]].concat();
        self.zero(flags)?;
        self.dispatch_source(
            program,
            Arguments {
                buffers,
                ..arguments
            },
        )
        .await?;
        self.read(part(flags, 0, 4), was_cut.as_mut_ptr())?;
        if self.flush_and_wait().await && was_cut != [0; 4] {
            let reason = "the driver cut a loop short, as older versions of lavapipe do after 65535 \
                          rounds of all a unit's loops together; give each unit less work, or update it";
            return Err(Error::unsupported(&program.entry, reason));
        }
        Ok(())
    }

    /// The user's shader cannot be told where a view starts or ends in its binding, so views that
    /// no binding fits are copied.
    async fn dispatch_source(
        &mut self,
        program: &SourceProgram,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        let most_cubes = self.gpu.limits.max_compute_workgroups_per_dimension;
        program.check(arguments.cubes, most_cubes, arguments.buffers)?;
        let fits = |span: Span| {
            span.offset.is_multiple_of(self.gpu.binding_alignment()) && span.bytes.is_multiple_of(4)
        };
        let moved: Vec<_> = (0..arguments.buffers.len())
            .filter(|&buffer| !fits(arguments.buffers[buffer]))
            .map(|buffer| (buffer, program.buffers[buffer].is_writable))
            .collect();
        if moved.is_empty() {
            return self.dispatch(&program.pipeline, &arguments);
        }
        self.dispatch_on_copies(&program.entry, &program.pipeline, arguments, &moved)
            .await
    }
}
