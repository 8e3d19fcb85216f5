// Copies bytes between any two offsets. Each unit writes one word, and keeps its other bytes.

struct Params { first_cube: u32, input_start: u32, output_start: u32, bytes: u32 }

@group(0) @binding(0) var<storage, read_write> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;
@group(0) @binding(2) var<uniform> params: Params;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let word = params.output_start / 4u + params.first_cube * 256u + id.x;
    let limit = params.output_start + params.bytes;
    if word > (limit - 1u) / 4u { return; }
    let first = max(word * 4u, params.output_start);
    let count = min(word * 4u + 4u, limit) - first;

    let source = params.input_start + (first - params.output_start);
    let skipped = (source % 4u) * 8u;
    var bits = input[source / 4u] >> skipped;
    if source % 4u + count > 4u {
        bits |= input[source / 4u + 1u] << (32u - skipped);
    }
    let place = (first % 4u) * 8u;
    let mask = (0xffffffffu >> (32u - 8u * count)) << place;
    output[word] = (output[word] & ~mask) | ((bits << place) & mask);
}
