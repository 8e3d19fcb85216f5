// The further kernels of `gridlane bench --more`, in OpenCL C.

#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)

kernel void scan(global const uint *x, global uint *y) {
    local uint tile[256];
    uint t = get_local_id(0);
    tile[t] = x[get_global_id(0)];
    BARRIER;
    for (uint gap = 1; gap < 256; gap *= 2) {
        uint earlier = t >= gap ? tile[t - gap] : 0;
        BARRIER;
        tile[t] += earlier;
        BARRIER;
    }
    y[get_global_id(0)] = tile[t];
}

kernel void blelloch(global const uint *x, global uint *y) {
    local uint tile[512];
    uint t = get_local_id(0), gap = 1;
    size_t i = 2 * get_global_id(0);
    tile[2 * t] = x[i];
    tile[2 * t + 1] = x[i + 1];
    for (uint pairs = 256; pairs > 0; pairs /= 2) {
        BARRIER;
        if (t < pairs) tile[gap * (2 * t + 2) - 1] += tile[gap * (2 * t + 1) - 1];
        gap *= 2;
    }
    if (t == 0) tile[511] = 0;
    for (uint pairs = 1; pairs < 512; pairs *= 2) {
        gap /= 2;
        BARRIER;
        if (t < pairs) {
            uint left = gap * (2 * t + 1) - 1, right = gap * (2 * t + 2) - 1, old = tile[left];
            tile[left] = tile[right];
            tile[right] += old;
        }
    }
    BARRIER;
    y[i] = tile[2 * t];
    y[i + 1] = tile[2 * t + 1];
}

kernel void sort(global const float *x, global float *y) {
    local float tile[256];
    uint t = get_local_id(0);
    tile[t] = x[get_global_id(0)];
    BARRIER;
    for (uint run = 2; run <= 256; run *= 2)
        for (uint gap = run / 2; gap > 0; gap /= 2) {
            uint other = t ^ gap;
            if (other > t) {
                float a = tile[t], b = tile[other];
                if ((a > b) == ((t & run) == 0)) tile[t] = b, tile[other] = a;
            }
            BARRIER;
        }
    y[get_global_id(0)] = tile[t];
}

kernel void sparse(global const uint *starts, global const uint *columns,
                   global const float *values, global const float *x, global float *y) {
    size_t row = get_global_id(0);
    float sum = 0.0f;
    for (uint at = starts[row], end = starts[row + 1]; at < end; at++)
        sum += values[at] * x[columns[at]];
    y[row] = sum;
}

kernel void convolve(global const float *u, global const float *weights, global float *v, int n,
                     int radius) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0.0f;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++) {
            int col = min(max(x + dx, 0), n - 1), row = min(max(y + dy, 0), n - 1);
            sum += weights[(dy + radius) * (2 * radius + 1) + dx + radius] * u[row * n + col];
        }
    v[y * n + x] = sum;
}

// `dot` is a built-in function.
kernel void dot_(global const float *x, global const float *y, global float *partial, uint n) {
    local float tile[256];
    uint t = get_local_id(0);
    float sum = 0.0f;
    for (size_t i = get_global_id(0); i < n; i += get_global_size(0)) sum += x[i] * y[i];
    tile[t] = sum;
    BARRIER;
    for (uint step = 128; step > 0; step /= 2) {
        if (t < step) tile[t] += tile[t + step];
        BARRIER;
    }
    if (t == 0) partial[get_group_id(0)] = tile[0];
}

kernel void product(global const float *a, global const float *b, global float *c, int n) {
    int col = get_global_id(0), row = get_global_id(1);
    if (col >= n || row >= n) return;
    float sum = 0.0f;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + col];
    c[row * n + col] = sum;
}

kernel void gemv(global const float *a, global const float *x, global float *y, int n) {
    int row = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * x[k];
    y[row] = sum;
}

kernel void life(global const uchar *cells, global uchar *next, uint n) {
    uint i = get_global_id(0), x = i % n, y = i / n;
    uchar alive = 0;
    for (uint dy = 0; dy < 3; dy++)
        for (uint dx = 0; dx < 3; dx++)
            alive += cells[(y + n + dy - 1) % n * n + (x + n + dx - 1) % n];
    next[i] = alive == 3 || (alive == 4 && cells[i] == 1);
}

float normal_below(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabs(d));
    float series = 1.7814779f + k * (-1.821256f + k * 1.3302745f);
    series = k * (0.31938153f + k * (-0.35656378f + k * series));
    float tail = 0.3989423f * exp(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

kernel void options(global const float *spot, global const float *strike,
                    global const float *years, global float *call) {
    size_t i = get_global_id(0);
    float s = spot[i], k = strike[i], t = years[i];
    float spread = 0.3f * sqrt(t), d = (log(s / k) + 0.065f * t) / spread;
    call[i] = s * normal_below(d) - k * exp(-0.02f * t) * normal_below(d - spread);
}

kernel void gray(global const uchar *rgb, global uchar *out, uint n) {
    size_t i = get_global_id(0);
    if (i < n) out[i] = (77u * rgb[3 * i] + 150u * rgb[3 * i + 1] + 29u * rgb[3 * i + 2]) >> 8;
}

kernel void nearest(global const float *points, global const float *centres, global uint *labels,
                    int count, int dims) {
    int i = get_global_id(0), label = 0;
    float least = INFINITY;
    for (int centre = 0; centre < count; centre++) {
        float distance = 0.0f;
        for (int axis = 0; axis < dims; axis++) {
            float gap = points[i * dims + axis] - centres[centre * dims + axis];
            distance += gap * gap;
        }
        if (distance < least) least = distance, label = centre;
    }
    labels[i] = label;
}
