#define BAGS 32

task void embedding_part(const uniform float table[], const uniform int ids[], const uniform int offsets[], uniform float pooled[], uniform int width, uniform int bags) {
    uniform int first = taskIndex * BAGS;
    uniform int last = min(first + BAGS, bags);
    for (uniform int bag = first; bag < last; bag++) {
        uniform int start = offsets[bag], end = offsets[bag + 1];
        foreach (feature = 0 ... width) {
            float sum = 0.f;
            for (uniform int k = start; k < end; k++) sum += table[ids[k] * width + feature];
            pooled[bag * width + feature] = sum;
        }
    }
}
export void embedding(const uniform float table[], const uniform int ids[], const uniform int offsets[], uniform float pooled[], uniform int width, uniform int bags) {
    launch[(bags + BAGS - 1) / BAGS] embedding_part(table, ids, offsets, pooled, width, bags);
}
