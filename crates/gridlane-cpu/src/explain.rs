//! The report of `GRIDLANE_EXPLAIN`: how a kernel lies on lanes, and what in it is slow.

use gridlane_ir::Kernel;
use gridlane_lanes::vector::Module;
use gridlane_lanes::{Choice, Layout, Remark};
use gridlane_runtime::diagnostic::{Note, render};

/// A kernel with more places than this for one choice has the rest counted.
const MOST_PLACES: usize = 4;

/// What a user is told of a choice.
struct Advice {
    choice: Choice,
    title: &'static str,
    label: &'static str,
    help: &'static str,
}

const ADVICE: [Advice; 12] = [
    Advice {
        choice: Choice::Gather,
        title: "gather",
        label: "each lane loads by itself",
        help: "let neighbouring units read neighbouring elements; failing that, 16 bytes from one place cost less than \
               4 from each of several",
    },
    Advice {
        choice: Choice::Scatter,
        title: "scatter",
        label: "each lane stores by itself",
        help: "let neighbouring units write neighbouring elements, or write all the fields of a struct in one place",
    },
    Advice {
        choice: Choice::UnknownDivisor,
        title: "index from a division",
        label: "each lane works by itself in a plane that crosses a multiple of the divisor",
        help: "this is fast if the divisor is much larger than a plane, or a multiple of one; if not, make it \
               `#[comptime]`, or give each coordinate an axis of the grid",
    },
    Advice {
        choice: Choice::IndexedLocal,
        title: "array at an index that differs between units",
        label: "each lane accesses its own array by itself",
        help: "for a short array, loop over all its elements and choose with `if`",
    },
    Advice {
        choice: Choice::RowLoad,
        title: "gather of structs",
        label: "each lane loads up to 16 bytes, which are then transposed",
        help: "if neighbouring units read neighbouring structs, a buffer for each field is faster",
    },
    Advice {
        choice: Choice::RowStore,
        title: "scatter of structs",
        label: "the fields are transposed, and each lane stores up to 16 bytes",
        help: "if neighbouring units write neighbouring structs, a buffer for each field is faster",
    },
    Advice {
        choice: Choice::MaskedStore,
        title: "masked store",
        label: "only some lanes store",
        help: "this is fast with AVX-512; elsewhere, if no other unit uses the element, choose the value with \
               `if` and store it in every unit",
    },
    Advice {
        choice: Choice::BlendedStore,
        title: "masked store, unless the launch proves it can be blended",
        label: "only some lanes store",
        help: "it is blended if every unit of the grid, even one that a guard keeps out, has an element of its own; \
               make rows a multiple of the cube's width",
    },
    Advice {
        choice: Choice::SerialAtomic,
        title: "atomic operation by turns",
        label: "one lane at a time",
        help: "combine values in a variable or in shared memory first, and update a buffer once for each cube",
    },
    Advice {
        choice: Choice::CheckInLoop,
        title: "bounds check in a loop",
        label: "checked in every round",
        help: "a launch can skip a check only if the index is computed from positions, scalars and loop counters; \
               for an index from data, mask it to an array's length, or use `launch_unchecked`",
    },
    Advice {
        choice: Choice::DivergentLoop,
        title: "loop that lanes leave apart",
        label: "lanes that are done wait for the others",
        help: "give neighbouring units similar amounts of work, by sorting or padding their data",
    },
    Advice {
        choice: Choice::Spill,
        title: "spill",
        label: "about here, more values are live than there are registers",
        help: "a few cost little; if this code keeps many values at once, unroll less or load them again where they \
               are needed",
    },
];

pub(crate) fn explain(kernel: &Kernel, module: &Module, vector_bits: u32) -> String {
    let mut text = format!(
        "note: kernel `{}` {}",
        kernel.name.escape_debug(),
        layout(module.layout, "each cube", vector_bits)
    );
    if let Some((inner, merged)) = module.interior {
        let cubes = if merged == 1 {
            "each cube".into()
        } else {
            format!("{merged} cubes together")
        };
        text += &format!(
            "\n  = note: away from the edges of a large grid, it needs fewer tests and {}",
            layout(inner, &cubes, vector_bits)
        );
    }
    let is_plain = text.len();
    for advice in &ADVICE {
        let mut notes = Vec::<Note>::new();
        for &Remark { loc, .. } in module
            .remarks
            .iter()
            .filter(|it| it.choice == advice.choice)
        {
            if notes.iter().all(|note| note.place != kernel[loc]) {
                notes.push(Note {
                    place: kernel[loc],
                    callers: kernel.callers(loc).collect(),
                    text: advice.label.into(),
                });
            }
        }
        notes.sort_by_key(|note| (note.place.file, note.place.line, note.place.column));
        let title = match notes.len().checked_sub(MOST_PLACES) {
            _ if notes.is_empty() => continue,
            Some(more @ 1..) => {
                format!("\n\nnote: {}, here and in {more} more places", advice.title)
            }
            _ => format!("\n\nnote: {}", advice.title),
        };
        notes.truncate(MOST_PLACES);
        notes.reverse();
        text += &render(&title, &notes, advice.help);
    }
    if text.len() == is_plain {
        text += "\n  = note: nothing in it is known to be slow";
    }
    text + "\n"
}

fn layout(layout: Layout, cubes: &str, vector_bits: u32) -> String {
    let (width, planes) = (layout.width, layout.planes());
    if width == 1 {
        return "runs one unit at a time".into();
    }
    let direction = if layout.along_x {
        "along X"
    } else {
        "across its rows"
    };
    let planes = if planes == 1 {
        "1 plane".into()
    } else {
        format!("{planes} planes")
    };
    format!("runs {cubes} as {planes} of {width} lanes {direction}, on {vector_bits}-bit registers")
}
