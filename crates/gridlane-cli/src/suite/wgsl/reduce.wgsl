@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> partial: array<f32>;

var<workgroup> tile: array<f32, 256>;

@compute @workgroup_size(256)
fn reduce(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(local_invocation_id) local: vec3u,
    @builtin(workgroup_id) group: vec3u,
) {
    let t = local.x;
    tile[t] = x[id.x];
    workgroupBarrier();
    for (var step = 128u; step > 0u; step >>= 1u) {
        if t < step {
            tile[t] += tile[t + step];
        }
        workgroupBarrier();
    }
    if t == 0u {
        partial[group.x] = tile[0];
    }
}
