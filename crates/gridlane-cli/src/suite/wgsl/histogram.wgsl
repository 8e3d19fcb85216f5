@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> bins: array<atomic<u32>>;

var<workgroup> counts: array<atomic<u32>, 256>;

@compute @workgroup_size(256)
fn histogram(@builtin(local_invocation_id) local: vec3u, @builtin(workgroup_id) group: vec3u) {
    let t = local.x;
    atomicStore(&counts[t], 0u);
    workgroupBarrier();
    for (var k = 0u; k < 16u; k++) {
        atomicAdd(&counts[x[group.x * 4096u + k * 256u + t] & 255u], 1u);
    }
    workgroupBarrier();
    atomicAdd(&bins[t], atomicLoad(&counts[t]));
}
