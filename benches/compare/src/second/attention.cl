#define HEAD 64
#define KEYS 32
kernel void attention(global const float *restrict q, global const float *restrict k, global const float *restrict v,
                      global float *restrict out, int seq) {
    local float keys[KEYS * HEAD], values[KEYS * HEAD];
    int head = get_group_id(1) * seq * HEAD, own = head + get_global_id(0) * HEAD;
    float query[HEAD], sum[HEAD];
    for (int d = 0; d < HEAD; d++) {
        query[d] = q[own + d] * .125f;
        sum[d] = 0.f;
    }
    float top = -1e30f, total = 0.f;
    for (int tile = 0; tile < seq; tile += KEYS) {
        for (int i = get_local_id(0); i < KEYS * HEAD; i += 64) {
            keys[i] = k[head + tile * HEAD + i];
            values[i] = v[head + tile * HEAD + i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < KEYS; j++) {
            float score = 0.f;
            for (int d = 0; d < HEAD; d++) score += query[d] * keys[j * HEAD + d];
            float next = fmax(top, score), fade = exp(top - next), weight = exp(score - next);
            total = total * fade + weight;
            for (int d = 0; d < HEAD; d++) sum[d] = sum[d] * fade + weight * values[j * HEAD + d];
            top = next;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int d = 0; d < HEAD; d++) out[own + d] = sum[d] / total;
}
