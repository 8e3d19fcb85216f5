//! Statements, variables, layouts, subgroups and textures mean what WGSL says.

use gridlane::{Client, Result, Source};
use gridlane_conformance::{on_every_device, open};

use super::{assert_fails, run, wrapped};

on_every_device!(
    control_flow_and_pointers,
    variables_start_at_zero,
    large_values_are_copied_whole,
    buffers_have_wgsls_layout,
    an_access_out_of_range_stays_in_its_binding,
    a_pointer_out_of_range_is_no_fault_until_it_is_used,
    zeros_are_kept_wherever_they_can_be_read,
    atomics_and_uniform_loads,
    subgroups_combine_their_active_units,
    textures_are_loaded_and_stored,
    a_launch_by_position_is_the_same_everywhere,
);

fn control_flow_and_pointers(client: &Client) -> Result<()> {
    let declarations = "
        struct Pair { a: u32, b: array<vec2u, 3> }
        var<private> calls = 100u;
        fn bump(to: ptr<function, u32>, by: u32) -> bool { *to += by; calls++; return *to > 5; }
        fn first_over(limit: u32) -> u32 {
            for (var n = 0u; ; n++) { if n * n > limit { return n; } }
            return 0;
        }";
    let body = "
        var sum = 0u;
        var n = 0u;
        loop {
            let step = i + 1;
            if n % 2 == 1 { continue; }
            switch n {
                case 0, 4: { sum += 1; if i == 0 { break; } sum += 10; }
                default: { continue; }
                case 2: { sum += 100; }
            }
            sum += 1000;
            continuing { n += step; break if n > 6; }
        }
        var pair: Pair;
        let item = &pair.b[i + 1];
        (*item)[i] = 7;
        let both = bump(&pair.a, i) && bump(&pair.a, 9);
        let copy = pair;
        out[4 * i] = sum;
        out[4 * i + 1] = copy.b[1].x + 10 * copy.b[2].y + copy.a;
        out[4 * i + 2] = calls + u32(both);
        out[4 * i + 3] = first_over(10 + 20 * i) + (7u / i) + (1u << (i + 32)) * 100;";
    let source = Source::wgsl(wrapped(declarations, 2, body), "main");
    assert_eq!(
        run(client, source, 1, 8)?,
        [3102, 7, 101, 111, 3122, 71, 101, 213]
    );
    Ok(())
}

fn variables_start_at_zero(client: &Client) -> Result<()> {
    let declarations = "
        override LEN = 3u;
        @id(7) override SCALE: f32;
        struct Mixed { flag: bool, v: vec3u }
        var<workgroup> tile: array<Mixed, LEN>;
        var<private> own: array<u32, 100>;";
    let body = "
        let seen = tile[i + 60].v[i] + u32(tile[LEN - 1].flag) + own[99 - i];
        workgroupBarrier();
        tile[i + 60].v[i] = 5;
        own[99 - i] = 5;
        for (var round = 0u; round < 3; round++) {
            var fresh: array<u32, 80>;
            fresh[70 + i] += u32(SCALE);
            out[id.x] += fresh[70 + i] + seen;
        }";
    let source = Source::wgsl(wrapped(declarations, 3, body), "main");
    assert_fails(run(client, source.clone(), 1, 1), &["override", "7"]);
    assert_eq!(
        run(
            client,
            source.with_override("LEN", 70).with_override("SCALE", 2.5),
            9,
            27
        )?,
        [6; 27]
    );
    Ok(())
}

fn large_values_are_copied_whole(client: &Client) -> Result<()> {
    let body = "
        var a: Large;
        a.items[100 + i] = vec2(1, 2 + i);
        a.last = 5;
        var b = a;
        var small: array<u32, 70>;
        let before = small;
        small[i] = 9;
        small = before;
        out[i] = b.items[100 + i].y + b.last + small[i];
        loop {
            let old = a;
            a.last++;
            if i == 0 { continue; }
            continuing { b = raised(old, array<vec2u, 130>()); break if old.last == 6; }
        }
        out[i] += 100 * raised(b, a.items).last;";
    let declarations = "
        struct Large { items: array<vec2u, 130>, last: u32 }
        fn raised(one: Large, other: array<vec2u, 130>) -> Large { return Large(one.items, one.last + other[101].y + 1); }";
    let text = wrapped(declarations, 2, body);
    assert_eq!(run(client, Source::wgsl(text, "main"), 1, 2)?, [807, 1108]);
    Ok(())
}

fn buffers_have_wgsls_layout(client: &Client) -> Result<()> {
    let text = "
        enable f16;
        struct Item { a: f16, @align(8) b: vec2h, v: vec3f, @size(12) c: u32 }
        struct Params { scale: f32, turn: mat3x3f, picks: array<vec4u, 2> }
        struct All { count: u32, items: array<Item> }
        @group(2) @binding(5) var<uniform> params: Params;
        @group(0) @binding(1) var<storage, read_write> all: All;
        @group(1) @binding(0) var<storage, read> unused: array<f32>;
        @compute @workgroup_size(2)
        fn main(@builtin(local_invocation_id) id: vec3u) {
            if id.x == 0 { all.count = arrayLength(&all.items); }
            all.items[id.x] = Item(1, vec2(2, 3), params.turn[id.x + 1] * params.scale, params.picks[id.x].w);
        }";
    let mut params: [u32; 24] = std::array::from_fn(|nth| (nth as f32).to_bits());
    (params[0], params[19], params[23]) = (2_f32.to_bits(), 77, 88);
    let (shader, mut all) = (
        client.compile_shader(Source::wgsl(text, ""))?,
        client.create(&[u32::MAX; 31])?,
    );
    shader
        .launch(client, 1)
        .buffer_mut((0, 1), &mut all)
        .value("params", params)
        .submit()?;
    let item = |first: f32, pick: u32| {
        let [x, y, z] = [0.0, 2.0, 4.0].map(|it| (first + it).to_bits());
        [
            0xffff_3c00,
            !0,
            0x4200_4000,
            !0,
            x,
            y,
            z,
            pick,
            !0,
            !0,
            !0,
            !0,
        ]
    };
    assert_eq!(
        client.read(&all)?,
        [
            &[2, !0, !0, !0][..],
            &item(16.0, 77),
            &item(24.0, 88),
            &[!0; 3]
        ]
        .concat()
    );
    Ok(())
}

fn an_access_out_of_range_stays_in_its_binding(client: &Client) -> Result<()> {
    let body = "
        var own = array(1u, 2, 3);
        own[i * 1000] = 4;
        out[i32(i) - 1] = out[i + 6] + out[0xfffffff0 + i] + own[2];";
    let shader = client.compile_shader(Source::wgsl(wrapped("", 6, body), "main"))?;
    let all = client.create(&[9_u32; 12])?;
    shader
        .launch(client, 1)
        .buffer_mut("out", &mut all.slice(4..8)?)
        .submit()?;
    match client.settings().sanitize {
        true => assert_fails(client.read(&all), &["out[i32(i) - 1]", "length 4"]),
        false => assert_eq!(client.read(&all)?, [9, 9, 9, 9, 4, 4, 4, 4, 9, 9, 9, 9]),
    }
    Ok(())
}

fn a_pointer_out_of_range_is_no_fault_until_it_is_used(client: &Client) -> Result<()> {
    let text = wrapped("", 4, "let own = &out[i]; if i < 2 { *own = 5; }");
    assert_eq!(run(client, Source::wgsl(text, "main"), 1, 2)?, [5, 5]);
    Ok(())
}

#[test]
fn an_index_of_64_bits_is_not_cut_short() -> Result<()> {
    let text = wrapped("", 2, "out[(u64(i) << 32u) + u64(i)] = 7;");
    assert_eq!(
        run(&open("interpreter"), Source::wgsl(text, "main"), 1, 2)?,
        [7, 0]
    );
    Ok(())
}

#[test]
fn a_large_value_in_a_read_only_buffer_is_not_copied() -> Result<()> {
    let declarations = "@group(0) @binding(1) var<storage> table: array<u32, 60000>;
        fn item(all: array<u32, 60000>, at: u32) -> u32 { return all[at]; }";
    let (client, text) = (
        &open("interpreter"),
        wrapped(declarations, 1, &"out[0] += item(table, out[0]);".repeat(5)),
    );
    let (table, mut out) = (client.create(vec![3_u32; 60_000])?, client.zeros::<u32>(1)?);
    let shader = client.compile_shader(Source::wgsl(text, "main"))?;
    shader
        .launch(client, 1)
        .buffer("table", &table)
        .buffer_mut("out", &mut out)
        .submit()?;
    assert_eq!(client.read(&out)?, [15]);
    Ok(())
}

fn zeros_are_kept_wherever_they_can_be_read(client: &Client) -> Result<()> {
    let declarations = "var<workgroup> early: array<u32, 8>; var<workgroup> some: array<u32, 8>; var<workgroup> every: array<u32, 8>;";
    let body = "
        let before = early[7 - i];
        workgroupBarrier();
        early[i] = 100;
        if i % 2 == 0 { some[i] = 10; }
        every[i] = 1;
        workgroupBarrier();
        out[id.x] = before + early[7 - i] + some[7 - i] + every[7 - i];
        workgroupBarrier();
        some[i] = 1000;";
    let text = wrapped(declarations, 8, body);
    assert_eq!(
        run(client, Source::wgsl(text, "main"), 9, 72)?,
        [101, 111].repeat(36)
    );
    Ok(())
}

/// The launches are long and many, so that the CPU proves what it can from the uniform, and remembers that.
#[test]
fn a_proof_holds_only_for_the_uniform_that_it_was_made_for_on_the_cpu() -> Result<()> {
    const LEN: usize = 1 << 20;
    let declarations = "@group(0) @binding(1) var<storage> x: array<u32>; @group(0) @binding(2) var<uniform> shift: u32;";
    let (client, text) = (
        &open("cpu"),
        wrapped(declarations, 256, "out[id.x] = x[id.x + shift];"),
    );
    let shader = client.compile_shader(Source::wgsl(text, "main"))?;
    let (x, mut out) = (
        client.create(vec![1_u32; 2 * LEN])?.slice(..LEN)?,
        client.zeros::<u32>(LEN)?,
    );
    for shift in [0, 70_000, 0, u32::MAX] {
        for _ in 0..20 {
            let launch = shader.launch(client, LEN / 256).buffer("x", &x);
            launch
                .buffer_mut("out", &mut out)
                .value("shift", shift)
                .submit()?;
        }
        let wanted = (0..LEN as u32).map(|at| u32::from(at.wrapping_add(shift) < LEN as u32));
        assert!(wanted.eq(client.read(&out)?), "{shift}");
    }
    Ok(())
}

fn atomics_and_uniform_loads(client: &Client) -> Result<()> {
    let declarations = "
        var<workgroup> counts: array<atomic<i32>, 3>;
        var<workgroup> winners: atomic<u32>;
        var<workgroup> rounds: vec2u;";
    let body = "
        atomicMin(&counts[0], -i32(i));
        atomicXor(&counts[1], 1 << i);
        if atomicCompareExchangeWeak(&counts[2], 0, 5).exchanged { atomicAdd(&winners, 1); }
        if i == 3 { rounds = vec2(2, 3); }
        let limit = workgroupUniformLoad(&rounds);
        for (var round = 0u; round < limit.y; round++) {
            if i == round { out[3] += limit.x; }
            storageBarrier();
        }
        if i < 3 { out[i] = u32(abs(atomicExchange(&counts[i], 0))) + atomicLoad(&winners); }";
    assert_eq!(
        run(
            client,
            Source::wgsl(wrapped(declarations, 8, body), "main"),
            1,
            4
        )?,
        [8, 256, 6, 6]
    );
    Ok(())
}

fn subgroups_combine_their_active_units(client: &Client) -> Result<()> {
    let text = "
        enable subgroups;
        @group(0) @binding(0) var<storage, read_write> out: array<array<u32, 10>>;
        struct Inputs { @builtin(subgroup_size) size: u32, @builtin(subgroup_invocation_id) lane: u32 }
        @compute @workgroup_size(64)
        fn main(@builtin(local_invocation_index) i: u32, @builtin(num_subgroups) count: u32, own: Inputs) {
            let other = subgroupShuffleXor(i, own.size - 1);
            if i % 3 != 0 {
                let ballot = countOneBits(subgroupBallot(i % 2 == 0));
                out[i] = array(
                    subgroupAdd(vec2(1, i)).y, subgroupExclusiveAdd(i), subgroupMax(i), subgroupAnd(i), subgroupXor(i),
                    subgroupBroadcastFirst(i), ballot.x + ballot.y, u32(subgroupAll(i < 40)), other, count * own.size + own.lane,
                );
            }
        }";
    let size = client.properties().plane_dim;
    let wanted = (0..64).flat_map(|i| {
        let active = || {
            (i / size * size..)
                .take(size as usize)
                .filter(|it| it % 3 != 0)
        };
        let all = |combine: fn(u32, u32) -> u32| active().reduce(combine).unwrap_or(0);
        let (before, even) = (
            active().filter(|&it| it < i).sum(),
            active().filter(|it| it % 2 == 0).count() as u32,
        );
        let (sum, is_low) = (active().sum(), active().all(|it| it < 40).into());
        let own = [
            sum,
            before,
            all(u32::max),
            all(|a, b| a & b),
            all(|a, b| a ^ b),
            all(u32::min),
            even,
            is_low,
            i ^ (size - 1),
            64 + i % size,
        ];
        if i % 3 == 0 { [0; 10] } else { own }
    });
    assert_eq!(
        run(client, Source::wgsl(text, "main"), 1, 640)?,
        Vec::from_iter(wanted)
    );
    Ok(())
}

fn textures_are_loaded_and_stored(client: &Client) -> Result<()> {
    let text = "
        @group(0) @binding(0) var picture: texture_2d<f32>;
        @group(0) @binding(1) var turned: texture_storage_2d<bgra8unorm, write>;
        @group(0) @binding(2) var sizes: texture_storage_2d<rg16sint, read_write>;
        fn texel(source: texture_2d<f32>, at: vec2u) -> vec4f { return textureLoad(source, at, 0); }
        @compute @workgroup_size(3, 2)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            textureStore(turned, id.yx, texel(picture, id.xy));
            if all(id == vec3(0)) {
                textureStore(sizes, vec2(0), textureLoad(sizes, vec2(0)) * vec4i(textureDimensions(picture).xyxy));
            }
        }";
    let shader = client
        .compile_shader(Source::wgsl(text, "main").with_texture_format("picture", "rg8unorm"))?;
    let picture = client.create(Vec::from_iter((0..6_u8).map(|nth| [nth, 255 - nth])))?;
    let (mut turned, mut sizes) = (
        client.empty::<[u8; 4]>(6)?,
        client.create(&[-5_i16, 20_000])?,
    );
    let launch = shader
        .launch(client, 1)
        .texture("picture", &picture, [3, 2]);
    launch
        .texture_mut("turned", &mut turned, [2, 3])
        .texture_mut("sizes", &mut sizes, [1, 1])
        .submit()?;
    assert_eq!(
        client.read(&turned)?,
        [0, 3, 1, 4, 2, 5].map(|nth| [0, 255 - nth, nth, 255])
    );
    assert_eq!(client.read(&sizes)?, [-15, i16::MAX]);
    Ok(())
}

fn a_launch_by_position_is_the_same_everywhere(client: &Client) -> Result<()> {
    let text = "\u{feff}struct Params { scale: f32, count: u32 }
        override SHIFT = 0.0;
        @group(0) @binding(0) var<storage, read> unused: array<f32>;
        @group(0) @binding(1) var<uniform> params: Params;
        @group(0) @binding(2) var<storage, read_write> x: array<f32>;
        @compute @workgroup_size(4)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x < params.count { x[id.x] = x[id.x] * params.scale + SHIFT; }
        }";
    let kernel = client.compile_source(Source::wgsl(text, "main").with_override("SHIFT", 0.5))?;
    let (unused, mut x) = (
        client.zeros::<f32>(1)?,
        client.create(&[1.0_f32, 2.0, 3.0])?,
    );
    let launch = kernel.launch(client, 1).buffer(&unused).buffer_mut(&mut x);
    // SAFETY: the types are the shader's, and it stays inside `x`.
    unsafe { launch.scalar(3.0_f32).scalar(2_u32).submit()? };
    assert_eq!(client.read(&x)?, [3.5, 6.5, 3.0]);
    // SAFETY: it is refused.
    assert_fails(
        unsafe { kernel.launch(client, 1).buffer_mut(&mut x).submit() },
        &["takes 2 buffers and 2 scalars"],
    );
    Ok(())
}
