// Keys and values are uniform, so they need no copy.
#define HEAD 64
task void attention_part(const uniform float q[], const uniform float k[], const uniform float v[], uniform float out[], uniform int seq) {
    uniform int head = taskIndex1 * seq * HEAD;
    foreach (i = taskIndex0 * 64 ... taskIndex0 * 64 + 64) {
        int own = head + i * HEAD;
        float query[HEAD], sum[HEAD];
        for (uniform int d = 0; d < HEAD; d++) {
            query[d] = q[own + d] * .125f;
            sum[d] = 0.f;
        }
        float top = -1e30f, total = 0.f;
        for (uniform int j = 0; j < seq; j++) {
            float score = 0.f;
            for (uniform int d = 0; d < HEAD; d++) score += query[d] * k[head + j * HEAD + d];
            float next = max(top, score);
            float fade = exp(max(top - next, -80.f)), weight = exp(score - next);
            total = total * fade + weight;
            for (uniform int d = 0; d < HEAD; d++) sum[d] = sum[d] * fade + weight * v[head + j * HEAD + d];
            top = next;
        }
        for (uniform int d = 0; d < HEAD; d++) out[own + d] = sum[d] / total;
    }
}
export void attention(const uniform float q[], const uniform float k[], const uniform float v[], uniform float out[], uniform int seq) {
    launch[seq / 64, 4] attention_part(q, k, v, out, seq);
}
