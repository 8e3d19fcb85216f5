//! The [quick form](QuickLoop) of a loop, and then its own for when that did not serve.
//!
//! `good` says that no check has failed in the loop, and `fine` that none has in this round.

use gridlane_ir::{Label, Site};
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
        self.quick = Some(Round {
            form,
            is_doubtful: false,
        });
        write(self, None);
        self.quick = None;
        self.line("}}");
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
            self.line(format_args!("fine &= !({failed}), good &= fine;"));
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
