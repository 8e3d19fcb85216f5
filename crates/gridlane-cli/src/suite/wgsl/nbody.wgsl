@group(0) @binding(0) var<storage, read> p: array<f32>;
@group(0) @binding(1) var<storage, read_write> acc: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;

fn position(i: u32) -> vec3f {
    return vec3(p[i], p[n + i], p[2u * n + i]);
}

@compute @workgroup_size(256)
fn nbody(@builtin(global_invocation_id) id: vec3u) {
    let own = position(id.x);
    var a = vec3f();
    for (var j = 0u; j < n; j++) {
        let d = position(j) - own;
        let r = inverseSqrt(dot(d, d) + 0.01);
        a += d * (r * r * r);
    }
    acc[id.x] = a.x;
    acc[n + id.x] = a.y;
    acc[2u * n + id.x] = a.z;
}
