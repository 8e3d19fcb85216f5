@group(0) @binding(0) var<storage, read_write> out: array<u32>;
@group(0) @binding(1) var<uniform> n: u32;

@compute @workgroup_size(16, 16)
fn mandelbrot(@builtin(global_invocation_id) id: vec3u) {
    let cx = -2.0 + 3.0 * f32(id.x) / f32(n);
    let cy = -1.5 + 3.0 * f32(id.y) / f32(n);
    var x = 0.0;
    var y = 0.0;
    var i = 0u;
    while i < 256u && x * x + y * y <= 4.0 {
        let t = x * x - y * y + cx;
        y = 2.0 * x * y + cy;
        x = t;
        i++;
    }
    out[id.y * n + id.x] = i;
}
