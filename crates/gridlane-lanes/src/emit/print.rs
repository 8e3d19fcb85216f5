//! `println!`, as one call of the host for each lane.

use gridlane_ir::{FormatId, Value};

use super::Emitter;
use crate::vector::Elem::I64;
use crate::vector::{CellKind, FALSE, Op, Reg, int64};

impl Emitter<'_> {
    pub(super) fn print(&mut self, format: FormatId, args: &[Value]) {
        let widen = |&arg: &Value| {
            let value = self.compact(arg);
            let bits = self.bits_of(value);
            self.code.resize(bits, I64, false)
        };
        let inputs: Vec<Reg> = args.iter().map(widen).collect();
        // Not in `spare`, which no other pointer may reach while the kernel runs.
        let list = self.code.cell_of(CellKind::Array(I64, args.len() as u32));
        let list = self.code.get(list);
        self.each_lane(&inputs, None, false, |this, values| {
            for (nth, &value) in values.iter().enumerate() {
                let address = this.code.element(I64, list, int64(nth as u64));
                this.code.store(value, address);
            }
            let [format, count] = [format.index(), values.len()].map(|it| int64(it as u64));
            let args = [this.frame.formats, format, list, count];
            this.code
                .effect(Op::CallHost(this.frame.print, args.into()));
            FALSE
        });
    }
}
