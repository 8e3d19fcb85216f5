kernel void bfs(global const uint *restrict starts, global const uint *restrict edges, global uint *restrict cost,
                global uint *restrict changed, uint n, uint level) {
    uint v = get_global_id(0);
    if (v < n && cost[v] == level) {
        for (uint e = starts[v], end = starts[v + 1]; e < end; e++) {
            uint to = edges[e];
            if (cost[to] == UINT_MAX) {
                cost[to] = level + 1;
                changed[0] = 1;
            }
        }
    }
}
