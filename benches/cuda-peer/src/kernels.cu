// The ten kernels of `gridlane bench`, as a CUDA programmer would write them, with 32-bit indices
// and no checks. They follow benches/compare/kernels.cl line for line.

#define GLOBAL(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)

extern "C" __global__ void saxpy(const float* __restrict__ x, float* __restrict__ y, float a) {
    const unsigned i = GLOBAL(x);
    y[i] = a * x[i] + y[i];
}

extern "C" __global__ void gelu(const float* __restrict__ x, float* __restrict__ y) {
    const unsigned i = GLOBAL(x);
    const float v = x[i];
    y[i] = 0.5f * v * (1.0f + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
}

extern "C" __global__ void reduce(const float* __restrict__ x, float* __restrict__ partial) {
    __shared__ float tile[256];
    const unsigned t = threadIdx.x;
    tile[t] = x[GLOBAL(x)];
    __syncthreads();
    for (unsigned step = 128; step > 0; step >>= 1) {
        if (t < step) tile[t] += tile[t + step];
        __syncthreads();
    }
    if (t == 0) partial[blockIdx.x] = tile[0];
}

extern "C" __global__ void matmul(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, unsigned n) {
    __shared__ float ta[16][16], tb[16][16];
    const unsigned x = threadIdx.x, y = threadIdx.y, col = GLOBAL(x), row = GLOBAL(y);
    float sum = 0.0f;
    for (unsigned base = 0; base < n; base += 16) {
        ta[y][x] = a[row * n + base + x];
        tb[y][x] = b[(base + y) * n + col];
        __syncthreads();
        for (unsigned k = 0; k < 16; k++) sum = fmaf(ta[y][k], tb[k][x], sum);
        __syncthreads();
    }
    c[row * n + col] = sum;
}

extern "C" __global__ void mandelbrot(unsigned* __restrict__ out, unsigned n) {
    const unsigned px = GLOBAL(x), py = GLOBAL(y);
    const float cx = -2.0f + 3.0f * px / n, cy = -1.5f + 3.0f * py / n;
    float x = 0.0f, y = 0.0f;
    unsigned i = 0;
    while (i < 256 && x * x + y * y <= 4.0f) {
        const float t = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = t;
        i++;
    }
    out[py * n + px] = i;
}

extern "C" __global__ void stencil(const float* __restrict__ u, float* __restrict__ v, unsigned n) {
    const unsigned x = GLOBAL(x), y = GLOBAL(y), i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1) v[i] = 0.25f * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n]);
}

// Each block counts 4,096 values.
extern "C" __global__ void histogram(const unsigned* __restrict__ x, unsigned* bins) {
    __shared__ unsigned counts[256];
    const unsigned t = threadIdx.x, base = blockIdx.x * 4096;
    counts[t] = 0;
    __syncthreads();
    for (unsigned k = 0; k < 16; k++) atomicAdd(&counts[x[base + k * 256 + t] & 255], 1u);
    __syncthreads();
    atomicAdd(&bins[t], counts[t]);
}

// One block a row.
extern "C" __global__ void softmax(const float* __restrict__ x, float* __restrict__ y, unsigned cols) {
    __shared__ float tile[256];
    const unsigned t = threadIdx.x, row = blockIdx.x * cols;
    float top = __uint_as_float(0xff800000), sum = 0.0f;
    for (unsigned i = t; i < cols; i += 256) top = fmaxf(top, x[row + i]);
    tile[t] = top;
    __syncthreads();
    for (unsigned step = 128; step > 0; step >>= 1) {
        if (t < step) tile[t] = fmaxf(tile[t], tile[t + step]);
        __syncthreads();
    }
    top = tile[0];
    __syncthreads();
    for (unsigned i = t; i < cols; i += 256) {
        const float e = expf(x[row + i] - top);
        y[row + i] = e;
        sum += e;
    }
    tile[t] = sum;
    __syncthreads();
    for (unsigned step = 128; step > 0; step >>= 1) {
        if (t < step) tile[t] += tile[t + step];
        __syncthreads();
    }
    for (unsigned i = t; i < cols; i += 256) y[row + i] /= tile[0];
}

// Positions and accelerations are three runs of n values: x, then y, then z.
extern "C" __global__ void nbody(const float* __restrict__ p, float* __restrict__ acc, unsigned n) {
    const unsigned i = GLOBAL(x);
    const float x = p[i], y = p[n + i], z = p[2 * n + i];
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (unsigned j = 0; j < n; j++) {
        const float dx = p[j] - x, dy = p[n + j] - y, dz = p[2 * n + j] - z;
        const float r = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f), w = r * r * r;
        ax += dx * w;
        ay += dy * w;
        az += dz * w;
    }
    acc[i] = ax;
    acc[n + i] = ay;
    acc[2 * n + i] = az;
}

extern "C" __global__ void transpose(const float* __restrict__ x, float* __restrict__ y, unsigned n) {
    __shared__ float tile[16][17];
    const unsigned tx = threadIdx.x, ty = threadIdx.y, bx = blockIdx.x * 16, by = blockIdx.y * 16;
    tile[ty][tx] = x[(by + ty) * n + bx + tx];
    __syncthreads();
    y[(bx + ty) * n + by + tx] = tile[tx][ty];
}

// Next to no work, for timing a launch.
extern "C" __global__ void bump(unsigned* x) {
    x[GLOBAL(x)] += 1;
}
