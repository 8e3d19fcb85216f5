//! Loads, stores and atomic operations on the arrays of a kernel.

use gridlane_ir::{AtomicOp, BinaryOp, Ty};

use super::Module;
use super::arrays::{Array, Cells};
use super::scalar::{Arithmetic, from_bits, from_words, tight, to_bits, type_name};

impl Array {
    fn cell(&self, index: &str) -> String {
        match &self.start {
            Some(start) if self.cells != Cells::Words => {
                format!("{}[{start} + {}]", self.variable, tight(index))
            }
            _ => format!("{}[{index}]", self.variable),
        }
    }

    fn read(&self, cell: &str) -> String {
        if self.atomic {
            format!("atomicLoad(&{cell})")
        } else {
            cell.to_owned()
        }
    }

    fn write(&self, cell: &str, contents: &str) -> String {
        match self.atomic {
            true => format!("atomicStore(&{cell}, {contents});"),
            false => format!("{cell} = {contents};"),
        }
    }

    /// The lines that find element `index` in a function, and the cell where it starts.
    fn locate(&self, ty: Ty) -> (String, String) {
        if self.cells != Cells::Words {
            return (String::new(), self.cell("index"));
        }
        let start = self
            .start
            .as_ref()
            .map_or(String::new(), |start| format!("{start} + "));
        let mut lines = format!("    let byte = {start}index * {}u;\n", ty.bytes());
        if ty.bytes() < 4 {
            lines += "    let shift = (byte % 4u) * 8u;\n";
        }
        (lines, self.cell("byte / 4u"))
    }

    fn holds_part_of_a_word(&self, ty: Ty) -> bool {
        self.cells == Cells::Words && ty.bytes() < 4
    }

    /// The value in a cell with these contents.
    fn decode(&self, ty: Ty, contents: &str) -> String {
        match self.cells {
            Cells::Values => contents.to_owned(),
            Cells::Bits("f16") => format!("u32(bitcast<u16>({contents}))"),
            Cells::Bits("u16") => from_bits(ty, &format!("u32({contents})")),
            _ if self.holds_part_of_a_word(ty) => {
                from_bits(ty, &format!("({contents} >> shift) & {}", byte_mask(ty)))
            }
            // Unwritten shared memory holds any bits.
            _ if ty.bytes() < 4 => from_bits(ty, &format!("{contents} & {}", byte_mask(ty))),
            _ => from_bits(ty, contents),
        }
    }

    /// The contents of a cell that holds `value`, and otherwise what `old` does.
    fn encode(&self, ty: Ty, value: &str, old: &str) -> String {
        let bits = to_bits(ty, value);
        match self.cells {
            Cells::Values => value.to_owned(),
            Cells::Bits("f16") => format!("bitcast<f16>(u16({bits}))"),
            Cells::Bits("u16") => format!("u16({bits})"),
            _ if self.holds_part_of_a_word(ty) => {
                format!(
                    "({old} & ~({} << shift)) | ({} << shift)",
                    byte_mask(ty),
                    tight(&bits)
                )
            }
            _ => bits,
        }
    }
}

fn byte_mask(ty: Ty) -> String {
    format!("{:#x}u", u32::MAX >> (32 - 8 * ty.bytes()))
}

impl Module<'_> {
    /// An expression for the `ty` at `index`.
    pub(super) fn load(&mut self, array: &Array, ty: Ty, index: &str) -> String {
        if array.cells != Cells::Words {
            return array.decode(ty, &array.read(&array.cell(index)));
        }
        let name = format!("load_{ty}_{}", array.label);
        self.define(&name, || {
            let (lines, cell) = array.locate(ty);
            let value = match ty.bytes() {
                8 => from_words(
                    ty,
                    &array.read(&cell),
                    &array.read(&array.cell("byte / 4u + 1u")),
                ),
                _ => array.decode(ty, &array.read(&cell)),
            };
            format!(
                "fn {name}(index: u32) -> {} {{\n{lines}    return {value};\n}}",
                type_name(ty)
            )
        });
        format!("{name}({index})")
    }

    /// A statement that puts `value` at `index`.
    pub(super) fn store(&mut self, array: &Array, ty: Ty, index: &str, value: &str) -> String {
        if array.cells != Cells::Words {
            return array.write(&array.cell(index), &array.encode(ty, value, ""));
        }
        let name = format!("store_{ty}_{}", array.label);
        self.define(&name, || {
            let ((lines, cell), bits) = (array.locate(ty), to_bits(ty, "value"));
            let writes = match ty.bytes() {
                8 => vec![
                    array.write(&cell, &format!("low({bits})")),
                    array.write(&array.cell("byte / 4u + 1u"), &format!("high({bits})")),
                ],
                4 => vec![array.write(&cell, &bits)],
                // Other units may be writing the rest of the word.
                _ => vec![
                    format!(
                        "atomicAnd(&{cell}, {});",
                        array.encode(ty, "value", "0xffffffffu")
                    ),
                    format!("atomicOr(&{cell}, {} << shift);", tight(&bits)),
                ],
            };
            let (held, writes) = (type_name(ty), writes.join("\n    "));
            format!("fn {name}(index: u32, value: {held}) {{\n{lines}    {writes}\n}}")
        });
        format!("{name}({index}, {value});")
    }

    /// A call that changes the `ty` at `index` atomically and gives what was there. `operands` are
    /// those of `op`, which is no load.
    pub(super) fn update(
        &mut self,
        array: &Array,
        ty: Ty,
        index: &str,
        op: AtomicOp,
        operands: &[String],
    ) -> String {
        let verb = match op {
            AtomicOp::Update(op, _) => format!("{op:?}"),
            AtomicOp::CompareExchange { .. } => "CompareExchange".to_owned(),
            _ => "Exchange".to_owned(),
        };
        let is_built_in =
            array.cells == Cells::Values && !matches!(op, AtomicOp::CompareExchange { .. });
        // Signed 64-bit cells are held as unsigned.
        let is_misordered = ty.is_signed()
            && ty.bytes() == 8
            && matches!(op, AtomicOp::Update(BinaryOp::Min | BinaryOp::Max, _));
        if is_built_in && !is_misordered {
            return format!("atomic{verb}(&{}, {})", array.cell(index), operands[0]);
        }
        let name = format!("atomic_{}_{ty}_{}", verb.to_lowercase(), array.label);
        let arithmetic = Arithmetic {
            int64: self.target.int64,
        };
        self.define(&name, || {
            let ((lines, cell), held) = (array.locate(ty), type_name(ty));
            let (parameters, new) = match op {
                AtomicOp::Update(op, _) => {
                    (String::new(), arithmetic.binary(op, ty, "old", "value"))
                }
                AtomicOp::CompareExchange { .. } => {
                    let [old, expected] = ["old", "expected"].map(|it| tight(&to_bits(ty, it)));
                    (
                        format!("expected: {held}, "),
                        format!("select(old, value, {old} == {expected})"),
                    )
                }
                _ => (String::new(), "value".to_owned()),
            };
            let (old, wanted) = (array.decode(ty, "seen"), array.encode(ty, &new, "seen"));
            format!(
                "fn {name}(index: u32, {parameters}value: {held}) -> {held} {{\n{lines}    \
                 var seen = atomicLoad(&{cell});\n    \
                 loop {{\n        \
                 let old = {old};\n        \
                 let wanted = {wanted};\n        \
                 if wanted == seen {{ break; }}\n        \
                 let outcome = atomicCompareExchangeWeak(&{cell}, seen, wanted);\n        \
                 if outcome.exchanged {{ break; }}\n        \
                 seen = outcome.old_value;\n    \
                 }}\n    \
                 return {old};\n}}"
            )
        });
        format!("{name}({index}, {})", operands.join(", "))
    }
}
