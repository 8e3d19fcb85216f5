//! Puts pieces of code and data together as an image.

use super::{Helper, Image};

/// An image starts on a page, and AArch64 counts its addresses in pages of this size.
const PAGE: i64 = 4096;

/// How an instruction holds the address of something else in its image.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fixup {
    /// The distance to it, in four bytes.
    Relative32,
    /// AArch64's `b` and `bl`.
    Branch26,
    /// AArch64's `adrp`.
    Page21,
    /// The place in its page, in units of 2 to this power, after an `adrp`.
    Low12(u32),
}

#[derive(Default)]
pub(crate) struct Linker {
    bytes: Vec<u8>,
    imports: Vec<(u32, Helper)>,
    stubs: Vec<(Helper, usize)>,
}

impl Linker {
    /// Adds a piece, and gives its place.
    pub(crate) fn place(&mut self, piece: &[u8], align: usize) -> usize {
        let start = self.bytes.len().next_multiple_of(align.max(1));
        self.bytes.resize(start, 0);
        self.bytes.extend(piece);
        start
    }

    /// Has the eight bytes at `at` get a helper's address.
    pub(crate) fn import(&mut self, at: usize, helper: Helper) {
        self.imports.push((at as u32, helper));
    }

    /// The place of some code that jumps to a helper, which may be too far away for a call.
    pub(crate) fn stub(&mut self, helper: Helper, is_x86: bool) -> usize {
        // `jmp *2(%rip)`, and `ldr x16, 8; br x16`. The address follows each.
        const X86: [u8; 8] = [0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc];
        const ARM: [u8; 8] = [0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6];
        if let Some(&(_, at)) = self.stubs.iter().find(|it| it.0 == helper) {
            return at;
        }
        let at = self.place(if is_x86 { &X86 } else { &ARM }, 8);
        let slot = self.place(&[0; 8], 8);
        self.import(slot, helper);
        self.stubs.push((helper, at));
        at
    }

    /// Makes the four bytes at `at` refer to the place `to`.
    pub(crate) fn fix(&mut self, at: usize, fixup: Fixup, to: i64) -> Result<(), String> {
        let word = (self.bytes.get_mut(at..)).and_then(|rest| rest.first_chunk_mut());
        let word = word.ok_or("a relocation is outside the code")?;
        let (old, from) = (u32::from_le_bytes(*word), at as i64);
        let in_bits = |number: i64, bits: u32| match matches!(number >> (bits - 1), -1 | 0) {
            true => Ok(number as u32 & u32::MAX >> (32 - bits)),
            false => Err("the code is too large for its jumps"),
        };
        let new = match fixup {
            Fixup::Relative32 => in_bits(to - from, 32)?,
            Fixup::Branch26 => old & !0x03ff_ffff | in_bits((to - from) >> 2, 26)?,
            Fixup::Page21 => {
                let pages = in_bits(to.div_euclid(PAGE) - from / PAGE, 21)?;
                old & 0x9f00_001f | (pages & 3) << 29 | (pages >> 2) << 5
            }
            Fixup::Low12(shift) if to % (1 << shift) != 0 => {
                return Err("a constant is not aligned".into());
            }
            Fixup::Low12(shift) => {
                old & !(0xfff << 10) | (to.rem_euclid(PAGE) as u32 >> shift) << 10
            }
        };
        *word = new.to_le_bytes();
        Ok(())
    }

    pub(crate) fn finish(self, entry: usize) -> Image {
        Image {
            bytes: self.bytes,
            entry: entry as u32,
            imports: self.imports,
        }
    }
}
