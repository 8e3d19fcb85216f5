kernel void triangles(global const uint *restrict starts, global const uint *restrict sources, global const uint *restrict targets,
                      global uint *restrict counts, int n) {
    int edge = get_global_id(0);
    if (edge >= n) return;
    uint u = sources[edge], v = targets[edge];
    uint i = starts[u], i_end = starts[u + 1];
    uint j = starts[v], j_end = starts[v + 1];
    uint count = 0;
    while (i < i_end && j < j_end) {
        uint a = targets[i], b = targets[j];
        if (a == b) count++;
        if (a <= b) i++;
        if (a >= b) j++;
    }
    counts[edge] = count;
}
