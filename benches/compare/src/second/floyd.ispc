typedef unsigned int32 u32;

task void floyd_rows(uniform u32 d[], uniform int n, uniform int k) {
    for (uniform int y = taskIndex * 48; y < taskIndex * 48 + 48; y++) {
        foreach (x = 0 ... n) {
            u32 through = d[y * n + k] + d[k * n + x];
            if (through < d[y * n + x]) d[y * n + x] = through;
        }
    }
}
export void floyd(uniform u32 d[], uniform int n, uniform int k) { launch[n / 48] floyd_rows(d, n, k); }
