//! Makes an image of an ELF object with position-independent code.

use elf::endian::LittleEndian;
use elf::{ElfBytes, ParseError, abi};

use super::link::{Fixup, Linker};
use super::{Helper, Image};
use crate::error::{CodeError, Result};

const FAILED: &str = "the compiled code cannot be linked";

impl From<ParseError> for CodeError {
    fn from(error: ParseError) -> Self {
        Self::failed(FAILED, error)
    }
}

impl Image {
    /// The object may call the [helpers](Helper), and nothing else.
    pub(crate) fn from_elf(object: &[u8], entry: &str) -> Result<Self> {
        let failed = |message: String| CodeError::failed(FAILED, message);
        let file = ElfBytes::<LittleEndian>::minimal_parse(object)?;
        let ((Some(sections), Some(section_names)), Some((symbols, names))) =
            (file.section_headers_with_strtab()?, file.symbol_table()?)
        else {
            return Err(failed("it has no sections or no symbols".into()));
        };
        let (mut linker, mut starts) = (Linker::default(), Vec::new());
        for section in sections.iter() {
            let (name, flags) = (
                section_names.get(section.sh_name as usize)?,
                section.sh_flags,
            );
            let is_loaded = flags & u64::from(abi::SHF_ALLOC) != 0 && name != ".eh_frame";
            if is_loaded && flags & u64::from(abi::SHF_WRITE) != 0 {
                return Err(failed(format!("its section {name} is writable")));
            }
            let (bytes, align) = (
                file.section_data(&section)?.0,
                section.sh_addralign as usize,
            );
            starts.push(is_loaded.then(|| linker.place(bytes, align)));
        }
        let start = |section: usize| starts.get(section).copied().flatten();
        let place =
            |it: &elf::symbol::Symbol| Some(start(it.st_shndx.into())? + it.st_value as usize);
        let is_x86 = file.ehdr.e_machine == abi::EM_X86_64;
        for section in sections.iter().filter(|it| it.sh_type == abi::SHT_RELA) {
            let Some(origin) = start(section.sh_info as usize) else {
                continue;
            };
            for relocation in file.section_data_as_relas(&section)? {
                let (symbol, kind) = (symbols.get(relocation.r_sym as usize)?, relocation.r_type);
                let name = names.get(symbol.st_name as usize)?;
                let to = (place(&symbol)
                    .or_else(|| Some(linker.stub(Helper::named(name)?, is_x86))))
                .ok_or_else(|| failed(format!("it needs the symbol {name}")))?;
                let fixup = fixup(is_x86, kind)
                    .ok_or_else(|| failed(format!("it has a relocation of type {kind}")))?;
                let at = origin + relocation.r_offset as usize;
                (linker.fix(at, fixup, to as i64 + relocation.r_addend)).map_err(failed)?;
            }
        }
        let found = (symbols.iter()).find(|it| names.get(it.st_name as usize).ok() == Some(entry));
        let entry = (found.as_ref().and_then(place))
            .ok_or_else(|| failed(format!("it lacks the symbol {entry}")))?;
        Ok(linker.finish(entry))
    }
}

const fn fixup(is_x86: bool, kind: u32) -> Option<Fixup> {
    Some(match (is_x86, kind) {
        (true, abi::R_X86_64_PC32 | abi::R_X86_64_PLT32) => Fixup::Relative32,
        (false, abi::R_AARCH64_PREL32) => Fixup::Relative32,
        (false, abi::R_AARCH64_CALL26 | abi::R_AARCH64_JUMP26) => Fixup::Branch26,
        (false, abi::R_AARCH64_ADR_PREL_PG_HI21) => Fixup::Page21,
        (false, abi::R_AARCH64_ADD_ABS_LO12_NC | abi::R_AARCH64_LDST8_ABS_LO12_NC) => {
            Fixup::Low12(0)
        }
        (false, abi::R_AARCH64_LDST16_ABS_LO12_NC) => Fixup::Low12(1),
        (false, abi::R_AARCH64_LDST32_ABS_LO12_NC) => Fixup::Low12(2),
        (false, abi::R_AARCH64_LDST64_ABS_LO12_NC) => Fixup::Low12(3),
        (false, abi::R_AARCH64_LDST128_ABS_LO12_NC) => Fixup::Low12(4),
        _ => return None,
    })
}
