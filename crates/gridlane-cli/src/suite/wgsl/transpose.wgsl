@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;

var<workgroup> tile: array<array<f32, 17>, 16>;

@compute @workgroup_size(16, 16)
fn transpose(@builtin(local_invocation_id) local: vec3u, @builtin(workgroup_id) group: vec3u) {
    let first = group.xy * 16u;
    tile[local.y][local.x] = x[(first.y + local.y) * n + first.x + local.x];
    workgroupBarrier();
    y[(first.x + local.y) * n + first.y + local.x] = tile[local.x][local.y];
}
