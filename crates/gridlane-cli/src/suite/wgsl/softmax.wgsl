@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> cols: u32;

var<workgroup> tile: array<f32, 256>;

@compute @workgroup_size(256)
fn softmax(@builtin(local_invocation_id) local: vec3u, @builtin(workgroup_id) group: vec3u) {
    let t = local.x;
    let row = group.x * cols;
    var top = -3.4e38;
    for (var i = t; i < cols; i += 256u) {
        top = max(top, x[row + i]);
    }
    tile[t] = top;
    workgroupBarrier();
    for (var step = 128u; step > 0u; step >>= 1u) {
        if t < step {
            tile[t] = max(tile[t], tile[t + step]);
        }
        workgroupBarrier();
    }
    top = tile[0];
    workgroupBarrier();
    var sum = 0.0;
    for (var i = t; i < cols; i += 256u) {
        let e = exp(x[row + i] - top);
        y[row + i] = e;
        sum += e;
    }
    tile[t] = sum;
    workgroupBarrier();
    for (var step = 128u; step > 0u; step >>= 1u) {
        if t < step {
            tile[t] += tile[t + step];
        }
        workgroupBarrier();
    }
    for (var i = t; i < cols; i += 256u) {
        y[row + i] /= tile[0];
    }
}
