//! The [quick form](QuickLoop) of a loop, and then its own for when that did not serve.
//!
//! `good` says that no check has failed in the loop, and `fine` that none has in this round.

use gridlane_ir::{Label, Site, Value};
use gridlane_lower::QuickLoop;

use super::Function;

/// A round of a quick form, while it is being written.
#[derive(Clone, Copy)]
pub(super) struct Round<'a> {
    form: &'a QuickLoop,
    /// Whether a check may have latched by here.
    is_doubtful: bool,
}

impl Function<'_> {
    /// `write` writes the loop, all but its closing brace, and that is left to the caller here too.
    pub(super) fn in_both_forms(&mut self, label: Label, write: impl Fn(&mut Self, Option<&str>)) {
        let Some(form) = self.variant.quick_loops.get(&label) else {
            return write(self, None);
        };
        self.line(format_args!("{{ bool good = {};", self.name(form.is_safe)));
        self.line("if (good) {");
        for clamp in &form.clamps {
            let (ty, nth, len) = (
                self.type_of(clamp.index),
                clamp.loaded.index(),
                self.name(clamp.len),
            );
            self.line(format_args!(
                "{ty} most{nth} = 0, last{nth} = gl::min<u64>({len} - 1, ~{ty}{{}});"
            ));
        }
        self.quick = Some(Round {
            form,
            is_doubtful: false,
        });
        write(
            self,
            form.unroll
                .map(|rounds| format!("#pragma unroll {rounds}"))
                .as_deref(),
        );
        self.quick = None;
        self.line("}");
        for clamp in &form.clamps {
            self.line(format_args!(
                "good &= most{0} <= last{0};",
                clamp.loaded.index()
            ));
        }
        self.line("}");
        self.line("if (!good) {");
        write(self, Some("#pragma unroll 1"));
        self.line("}}");
    }

    /// Writes what the quick form has in place of a check, and says whether that is all.
    pub(super) fn check_quickly(&mut self, site: Site, failed: &str) -> bool {
        let Some(Round { form, .. }) = self.quick else {
            return false;
        };
        if form.covered.contains(&site) {
            return true;
        }
        if form.latches {
            let latch = match form.clamps.iter().find(|clamp| clamp.site == site) {
                Some(clamp) => format!(
                    "most{0} = gl::max(most{0}, {1})",
                    clamp.loaded.index(),
                    self.name(clamp.index)
                ),
                None => format!("good &= !({failed})"),
            };
            self.line(format_args!("fine &= !({failed}), {latch};"));
            self.quick = Some(Round {
                form,
                is_doubtful: true,
            });
        }
        form.latches
    }

    pub(super) fn start_round(&mut self) {
        if self.quick.is_some_and(|round| round.form.latches) {
            self.line("bool fine = true;");
        }
    }

    /// The index of a load that is never skipped, if this is the result of one.
    pub(super) fn clamped_index(&self, loaded: Value) -> Option<String> {
        let clamp = self
            .quick?
            .form
            .clamps
            .iter()
            .find(|clamp| clamp.loaded == loaded)?;
        Some(format!(
            "gl::min({}, last{})",
            self.name(clamp.index),
            loaded.index()
        ))
    }

    /// A load of this type, which is skipped if a check of its round has failed.
    pub(super) fn unless_latched(&self, ty: &str, load: String) -> String {
        match self.quick {
            Some(Round {
                is_doubtful: true, ..
            }) => format!("fine ? {load} : {ty}{{}}"),
            _ => load,
        }
    }
}
