kernel void warp(global const uchar4 *restrict src, global uchar4 *restrict dst, int w, int h, float c, float s) {
    int x = get_global_id(0), y = get_global_id(1);
    float dx = x - w / 2, dy = y - h / 2;
    float u = c * dx - s * dy + w / 2, v = s * dx + c * dy + h / 2;
    int x0 = (int)floor(u), y0 = (int)floor(v);
    float4 colour = 0.f;
    if (x0 >= 0 && y0 >= 0 && x0 < w - 1 && y0 < h - 1) {
        float fx = u - x0, fy = v - y0;
        int at = y0 * w + x0;
        float4 top = convert_float4(src[at]) * (1.f - fx) + convert_float4(src[at + 1]) * fx;
        float4 bottom = convert_float4(src[at + w]) * (1.f - fx) + convert_float4(src[at + w + 1]) * fx;
        colour = top * (1.f - fy) + bottom * fy;
    }
    dst[y * w + x] = convert_uchar4(colour + .5f);
}
