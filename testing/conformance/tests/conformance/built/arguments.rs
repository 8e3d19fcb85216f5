//! A launch is checked against what the kernel declared.

use gridlane_conformance::{on_every_device, reopen};

use super::*;

on_every_device!(
    tensors_are_reached_through_their_strides,
    wrong_arguments_are_refused_and_run_nothing,
    a_program_belongs_to_one_device_and_one_cube_size,
);

fn copy_matrix(client: &Client) -> Result<Program> {
    client.compile("copy", (8, 8), |b| {
        let (from, to) = (
            b.tensor("from", &Type::I32, 2),
            b.tensor_mut("to", &Type::I32, 2),
        );
        let at = [b.built_in(&ABSOLUTE_POS_Y), b.built_in(&ABSOLUTE_POS_X)];
        let [row, column] =
            [0, 1].map(|axis| b.compare(CompareOp::Lt, at[axis], b.shape(to, axis)));
        b.if_then(b.binary(BinaryOp::And, row, column), || {
            b.store(b.element(to, &at), b.load(b.element(from, &at)));
            add_into(b, b.element(to, &at), b.cast(b.stride(from, 1), &Type::I32));
        });
    })
}

fn tensors_are_reached_through_their_strides(client: &Client) -> Result<()> {
    let (program, grid) = (copy_matrix(client)?, Grid::new(1, (8, 8)));
    let data = client.create(&[10, 20, 30, 40, 50, 60])?;
    let (bytes, mut to) = (data.cast::<u8>()?, client.empty_tensor::<i32>(&[2, 3])?);
    let mut copy = |shape: &[usize], strides: &[usize]| {
        let from = Argument::buffer(&bytes).with_type(&Type::I32);
        let arguments = [
            from.with_layout(shape, strides),
            Argument::tensor_mut(&mut to),
        ];
        program.launch(client, grid, arguments)?;
        client.read_tensor(&to)
    };
    assert_eq!(copy(&[2, 3], &[1, 2])?, [12, 32, 52, 22, 42, 62]);
    // Column 2 of this one lies inside its buffer, in the next row.
    let fault = fault_of(copy(&[3, 2], &[2, 1]));
    assert_eq!(
        (fault.details, fault.indexed.as_deref()),
        ([2, 2], Some("from"))
    );
    assert_refused(
        copy(&[2, 3], &[4, 1]),
        "needs 7 elements, but its buffer has 6",
    );
    assert_refused(copy(&[2, 3], &[usize::MAX, 1]), "too large");
    assert_refused(copy(&[2, 3], &[1]), "needs 2 strides");
    assert_refused(copy(&[6], &[1]), "must be a tensor of rank 2");

    let from = TensorBuffer::new(data, &[2, 3], &[0, 1])?;
    let mut to = client.empty_tensor::<i32>(&[2, 3])?;
    program.launch(
        client,
        grid,
        [Argument::tensor(&from), Argument::tensor_mut(&mut to)],
    )?;
    assert_eq!(client.read_tensor(&to)?, [11, 21, 31, 11, 21, 31]);
    Ok(())
}

fn wrong_arguments_are_refused_and_run_nothing(client: &Client) -> Result<()> {
    let program = client.compile("offset", UNITS, |b| {
        let (x, amount) = (b.buffer("x", &Type::U32), b.scalar("amount", &Type::U8));
        let out = b.buffer_mut("out", &Type::U32);
        for_each(b, out, |at| {
            b.store(b.index(out, at), b.load(b.index(x, at)));
            add_into(b, b.index(out, at), b.cast(amount, &Type::U32));
        });
    })?;
    let x = client.create(&[1u32, 2, 3])?;
    let (floats, bytes) = (x.cast::<f32>()?, x.cast::<u8>()?);
    let (shifted, short) = (bytes.slice(1..9)?, bytes.slice(..7)?);
    let (input, one) = (|| Argument::buffer(&x), || Argument::scalar(1u8));
    let words = |bytes| Argument::buffer(bytes).with_type(&Type::U32);
    for (arguments, expected) in [
        (vec![input()], "takes 3 arguments, but was given 2"),
        (
            vec![input(), one(), one()],
            "takes 3 arguments, but was given 4",
        ),
        (
            vec![one(), input()],
            "`x`, must be a buffer of `u32`, but is a scalar of `u8`",
        ),
        (
            vec![Argument::buffer(&floats), one()],
            "but is a buffer of `f32`",
        ),
        (
            vec![input().with_layout(&[3], &[1]), one()],
            "but is a tensor",
        ),
        (vec![words(&shifted), one()], "8 bytes at offset 1"),
        (vec![words(&short), one()], "7 bytes at offset 0"),
        (
            vec![input(), Argument::scalar(1i8)],
            "`amount`, must be a scalar of `u8`",
        ),
        (vec![input(), Argument::scalar(Some(1u8))], "is an enum"),
        (
            vec![input(), Argument::scalar_bits(&Type::U8, 256)],
            "0x100",
        ),
        (
            vec![input(), one().with_layout(&[], &[])],
            "cannot have a layout",
        ),
    ] {
        let mut out = client.empty::<u32>(2)?;
        let mut all = Vec::from_iter(arguments);
        all.push(Argument::buffer_mut(&mut out));
        assert_refused(program.launch(client, over(2), all), expected);
        assert_refused(client.read(&out), expected);
    }
    let endless = program.launch(client, over(2), std::iter::repeat_with(one));
    assert_refused(endless, "or more");
    let mut out = client.zeros::<u32>(2)?;
    let shared = program.launch(client, over(2), [input(), one(), Argument::buffer(&out)]);
    assert_refused(shared, "`out`, must be mutable");
    let (all, mut tail) = (out.clone(), out.slice(1..)?);
    let aliased = [
        Argument::buffer(&all),
        one(),
        Argument::buffer_mut(&mut tail),
    ];
    assert_refused(
        program.launch(client, over(2), aliased),
        "`offset` was given the same bytes",
    );

    out = client.zeros(2)?;
    program.launch(
        client,
        over(2),
        [words(&bytes), one(), Argument::buffer_mut(&mut out)],
    )?;
    assert_eq!(client.read(&out)?, [2, 3]);
    Ok(())
}

fn a_program_belongs_to_one_device_and_one_cube_size(client: &Client) -> Result<()> {
    let (program, other) = (add_constant(client, 1)?, reopen(client, |same| same));
    let mut foreign = other.zeros::<u32>(1)?;
    assert_refused(
        run_on(&other, &program, &mut foreign),
        "compiled for another device",
    );
    assert_refused(
        run_on(client, &program, &mut foreign),
        "belongs to another device",
    );
    let mut x = client.zeros::<u32>(1)?;
    let resized = program.launch(client, Grid::new(1, 32), [Argument::buffer_mut(&mut x)]);
    assert_refused(resized, "cubes of [64, 1, 1] units");
    for units in [0, usize::MAX] {
        let refusal = client.compile("sized", units, |_| {});
        assert!(
            matches!(refusal, Err(Error::CubeSize { .. })),
            "{refusal:?}"
        );
    }

    let (mut x, cubes) = (client.zeros::<u32>(200)?, client.create(&[2, 1, 1])?);
    let grid = Grid::from_buffer(&cubes, UNITS);
    program.launch(&client.stream(), grid, [Argument::buffer_mut(&mut x)])?;
    assert_eq!(client.read(&x)?.iter().sum::<u32>(), 128);
    Ok(())
}
