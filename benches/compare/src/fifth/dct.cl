#define SIDE 8

kernel void dct(global const uchar *restrict image, global const float *restrict basis, global const float *restrict quanta,
                global short *restrict coefficients, int width, int height) {
    local float block[SIDE * SIDE], partial[SIDE * SIDE];
    int tx = get_local_id(0), ty = get_local_id(1);
    int own = ty * SIDE + tx, at = get_global_id(1) * width + get_global_id(0);
    block[own] = image[at] - 128.f;
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0.f;
    for (int k = 0; k < SIDE; k++) sum += basis[k * SIDE + ty] * block[k * SIDE + tx];
    partial[own] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = 0.f;
    for (int k = 0; k < SIDE; k++) sum += partial[ty * SIDE + k] * basis[k * SIDE + tx];
    coefficients[at] = (short)rint(sum / quanta[own]);
}
