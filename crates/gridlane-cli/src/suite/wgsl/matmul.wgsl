@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;

var<workgroup> ta: array<array<f32, 16>, 16>;
var<workgroup> tb: array<array<f32, 16>, 16>;

@compute @workgroup_size(16, 16)
fn matmul(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    var sum = 0.0;
    for (var base = 0u; base < n; base += 16u) {
        ta[local.y][local.x] = a[id.y * n + base + local.x];
        tb[local.y][local.x] = b[(base + local.y) * n + id.x];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) {
            sum = fma(ta[local.y][k], tb[k][local.x], sum);
        }
        workgroupBarrier();
    }
    c[id.y * n + id.x] = sum;
}
