//! Types and layouts that are made at run time.

use gridlane::Result;
use gridlane::build::Type;
use gridlane::prelude::*;

#[derive(Clone, Copy, DeviceType)]
#[repr(C)]
struct Mixed(u8, [u16; 3], f64, u8);

#[test]
fn a_structure_is_laid_out_as_repr_c() -> Result<()> {
    let fields = [Type::U8, Type::array(&Type::U16, 3)?, Type::F64, Type::U8];
    let built = Type::structure(&fields)?;
    assert_eq!(
        (&built, built.size()),
        (&Type::of::<Mixed>()?, size_of::<Mixed>())
    );
    let expected = "{ u8 at 0, [u16; 3] at 2, f64 at 8, u8 at 16, 24 bytes }";
    assert_eq!(built.to_string(), expected);
    Ok(())
}

#[test]
fn impossible_types_are_errors() -> Result<()> {
    let at =
        |offsets: [usize; 2], size| Type::structure_at(&offsets.map(|at| (at, Type::U32)), size);
    let grown = |copies| (0..64).try_fold(Type::U8, |ty, _| Type::structure(&vec![ty; copies]));
    let huge = Type::array(&Type::U8, u32::MAX as usize)?;
    for (ty, expected) in [
        (Type::array(&Type::U8, 0), "has no size"),
        (
            Type::array(&Type::structure(&[])?, usize::MAX),
            "has no size",
        ),
        (
            Type::array(&Type::U64, usize::MAX),
            "at most 4294967295 bytes",
        ),
        (
            Type::structure(&[huge, Type::U64]),
            "at most 4294967295 bytes",
        ),
        (grown(1), "32 levels"),
        (grown(2), "4096 fields"),
        (at([4, 4], 8), "overlaps"),
        (at([0, 6], 12), "multiples of 4"),
        (at([0, 4], 10), "multiples of 4"),
        (at([0, 8], 8), "past its end"),
        (at([0, usize::MAX - 3], 8), "past its end"),
        (Type::of::<Option<u8>>(), "is an enum"),
        (Type::of::<Vec<u8>>(), "a list"),
    ] {
        let message = ty.unwrap_err().to_string();
        assert!(
            message.contains(expected),
            "`{expected}` is not in: {message}"
        );
    }
    Ok(())
}
