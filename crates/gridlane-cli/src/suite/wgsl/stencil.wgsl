@group(0) @binding(0) var<storage, read> u: array<f32>;
@group(0) @binding(1) var<storage, read_write> v: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(16, 16)
fn stencil(@builtin(global_invocation_id) id: vec3u) {
    let i = id.y * n + id.x;
    if id.x > 0u && id.y > 0u && id.x < n - 1u && id.y < n - 1u {
        v[i] = 0.25 * (u[i - 1u] + u[i + 1u] + u[i - n] + u[i + n]);
    }
}
