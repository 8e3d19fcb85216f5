kernel void floyd(global uint *d, int n, int k) {
    int x = get_global_id(0), y = get_global_id(1);
    uint through = d[y * n + k] + d[k * n + x];
    if (through < d[y * n + x]) d[y * n + x] = through;
}
