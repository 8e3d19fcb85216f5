use gridlane_ir::{BinaryOp, Builder, KernelError, MAX_DEPTH, MAX_LOCAL_BYTES, Memory, Ty};

use crate::{at_line, below, checked_store, start, unit};

fn malformed(build: impl FnOnce(&mut Builder, Memory)) -> String {
    let (mut b, out) = start();
    at_line(&mut b, 7);
    build(&mut b, out);
    match b.finish().unwrap_err() {
        KernelError::Malformed {
            location, message, ..
        } if location.line == 7 => message,
        other => panic!("{other}"),
    }
}

#[test]
fn a_value_cannot_outlive_its_region() {
    let message = malformed(|b, out| {
        let index = unit(b);
        let low = below(b, index, 3);
        b.begin_if(low);
        let inner = b.load(out, index, Ty::U32);
        b.end_if();
        b.store(out, index, inner);
    });
    assert!(message.contains("outside its scope"), "{message}");
}

#[test]
fn types_must_fit_the_operation() {
    let mixed = malformed(|b, _| {
        let (int, float) = (unit(b), b.float(Ty::F32, 1.0));
        b.binary(BinaryOp::Add, int, float);
    });
    assert_eq!(mixed, "Add of usize and f32");
    let shifted = malformed(|b, _| {
        let float = b.scalar_arg(Ty::F32);
        b.binary(BinaryOp::Xor, float, float);
    });
    assert!(shifted.contains("cannot take [F32, F32]"), "{shifted}");
}

#[test]
fn a_read_only_buffer_cannot_be_written() {
    let message = malformed(|b, _| {
        let (input, index) = (b.buffer_arg("input", 4, 4, false), unit(b));
        checked_store(b, input, index, index);
    });
    assert_eq!(message, "`input` is not writable");
}

#[test]
fn regions_must_pair_up() {
    assert!(malformed(|b, _| b.end_loop()).contains("does not match"));
    assert!(malformed(|b, _| _ = b.begin_loop()).contains("never ended"));
    let stale = malformed(|b, _| {
        let label = b.begin_scope();
        b.end_scope();
        b.break_to(label);
    });
    assert!(stale.contains("no enclosing"), "{stale}");
}

fn nested(depth: usize) -> Result<String, KernelError> {
    let (mut b, out) = start();
    let index = unit(&mut b);
    for level in 0..depth {
        let value = b.load(out, index, Ty::U32);
        let cond = below(&mut b, value, level as u64 + 1);
        b.begin_if(cond);
    }
    checked_store(&mut b, out, index, index);
    (0..depth).for_each(|_| b.end_if());
    b.finish().map(|kernel| kernel.clone().to_string())
}

#[test]
fn nesting_works_up_to_the_limit_on_a_small_stack() {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    let both = thread.spawn(|| (nested(MAX_DEPTH), nested(100 * MAX_DEPTH)));
    let (deepest, beyond) = both.unwrap().join().unwrap();
    assert_eq!(deepest.unwrap().matches("if %").count(), MAX_DEPTH);
    assert!(
        beyond
            .unwrap_err()
            .to_string()
            .contains("more than 1024 levels")
    );
}

#[test]
fn oversized_local_arrays_are_refused_at_their_line() {
    let (mut b, out) = start();
    at_line(&mut b, 3);
    let (array, index) = (
        b.local("big", Ty::U32, MAX_LOCAL_BYTES / 4 + 1),
        unit(&mut b),
    );
    at_line(&mut b, 4);
    let value = b.load(array, index, Ty::U32);
    checked_store(&mut b, out, index, value);
    let message = b.finish().unwrap_err().to_string();
    assert!(
        message.starts_with("kernel.rs:3:1") && message.contains("local arrays"),
        "{message}"
    );
}
