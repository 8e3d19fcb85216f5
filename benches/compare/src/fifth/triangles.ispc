task void triangles_part(const uniform int starts[], const uniform int sources[], const uniform int targets[], uniform int counts[], uniform int n) {
    foreach (edge = taskIndex * 1024 ... min((uniform int)taskIndex * 1024 + 1024, n)) {
        int u = sources[edge], v = targets[edge];
        int i = starts[u], i_end = starts[u + 1], j = starts[v], j_end = starts[v + 1], count = 0;
        while (i < i_end && j < j_end) {
            int a = targets[i], b = targets[j];
            if (a == b) count++;
            if (a <= b) i++;
            if (a >= b) j++;
        }
        counts[edge] = count;
    }
}
export void triangles(const uniform int starts[], const uniform int sources[], const uniform int targets[], uniform int counts[], uniform int n) {
    launch[(n + 1023) / 1024] triangles_part(starts, sources, targets, counts, n);
}
