//! The verifier sees every kernel of a debug build. These show that it can say no.

use super::*;

const LANES: Type = Elem::I32.times(8);

/// The verdict on a function that takes a pointer, a vector and a scalar `Bool`, and returns the last.
fn verdict(build: impl FnOnce(&mut Code, [Reg; 3])) -> Result<(), String> {
    let mut code = Code::new(|_| true);
    let params = [Elem::Ptr.scalar(), LANES, TRUE.ty].map(|ty| code.param(ty, false, 1));
    build(&mut code, params);
    code.end(End::Return(params[2]));
    let module = Module {
        layout: crate::Layout {
            width: 8,
            row_len: 8,
            rows: 1,
            along_x: true,
        },
        interior: None,
        remarks: Vec::new(),
        tables: Vec::new(),
        functions: vec![code.finish("f".into(), TRUE.ty, false)],
        orders_zeros: true,
        scratch_bytes: 0,
        cycles_per_cube: None,
    };
    module.verify()
}

#[test]
fn a_value_from_one_arm_cannot_be_used_after_the_branch() {
    let with_cell = |through_cell: bool| {
        verdict(|code, [address, lanes, cond]| {
            let (end, cell) = (code.label(), code.cell_from(lanes));
            code.proceed_if(cond, end, Odds::Even);
            let sum = code.op(Binary::Add, lanes, lanes);
            code.set(cell, sum);
            code.fall_into(end);
            let merged = if through_cell { code.get(cell) } else { sum };
            code.store(merged, address);
        })
    };
    assert_eq!(with_cell(true), Ok(()));
    assert!(with_cell(false).unwrap_err().contains("on every path"));
}

#[test]
fn a_jump_needs_a_block() {
    let nowhere = verdict(|code, [.., cond]| {
        let missing = code.label();
        code.proceed_if(cond, missing, Odds::Even);
    });
    assert!(nowhere.unwrap_err().contains("nothing can jump"));
}

#[test]
fn operands_of_the_wrong_type_are_refused() {
    let mistakes: [fn(&mut Code, [Reg; 3]); 8] = [
        |code, [_, lanes, _]| _ = code.op(Binary::FAdd, lanes, lanes),
        |code, [_, lanes, _]| _ = code.op(Binary::Add, lanes, int64(3)),
        |code, [_, lanes, _]| _ = code.select(lanes, lanes, lanes),
        |code, [_, lanes, _]| _ = code.extract(lanes, int64(8)),
        |code, [_, lanes, _]| _ = code.shuffle(lanes, lanes, 15..17),
        |code, [_, lanes, _]| _ = code.convert(Convert::Truncate, lanes, Elem::I64),
        |code, [address, _, cond]| code.store(cond, address),
        |code, [address, value, _]| {
            let mask = Elem::Bool.times(4).constant(1);
            code.effect(Op::MaskedStore {
                address,
                value,
                mask,
            });
        },
    ];
    for (nth, mistake) in mistakes.into_iter().enumerate() {
        let message = verdict(mistake).unwrap_err();
        assert!(message.contains("wrong types"), "{nth}: {message}");
    }
}
