task void bfs_part(const uniform int starts[], const uniform int edges[], uniform int cost[], uniform int changed[], uniform int level) {
    foreach (v = taskIndex * 4096 ... taskIndex * 4096 + 4096) {
        if (cost[v] == level) {
            for (int e = starts[v], end = starts[v + 1]; e < end; e++) {
                int to = edges[e];
                if (cost[to] == -1) {
                    cost[to] = level + 1;
                    changed[0] = 1;
                }
            }
        }
    }
}
export void bfs(const uniform int starts[], const uniform int edges[], uniform int cost[], uniform int changed[], uniform int n, uniform int level) {
    launch[n / 4096] bfs_part(starts, edges, cost, changed, level);
}
