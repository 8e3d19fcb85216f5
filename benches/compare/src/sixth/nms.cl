#define UNITS 64

typedef struct { float left, top, right, bottom; } Rect;

static inline bool overlaps(Rect a, Rect b, float threshold) {
    float width = fmax(fmin(a.right, b.right) - fmax(a.left, b.left), 0.f);
    float height = fmax(fmin(a.bottom, b.bottom) - fmax(a.top, b.top), 0.f);
    float both = width * height;
    float areas = (a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top);
    return both > threshold * (areas - both);
}

kernel void nms(global const Rect *restrict boxes, global ulong *restrict masks, float threshold, int n) {
    local Rect block[UNITS];
    int t = get_local_id(0), column = get_group_id(0), row = get_group_id(1);
    if (column < row) return;
    int count = min(n - column * UNITS, UNITS);
    if (t < count) block[t] = boxes[column * UNITS + t];
    barrier(CLK_LOCAL_MEM_FENCE);
    int i = row * UNITS + t;
    if (i < n) {
        Rect own = boxes[i];
        int start = row == column ? t + 1 : 0;
        ulong bits = 0;
        for (int k = start; k < count; k++) {
            if (overlaps(own, block[k], threshold)) bits |= 1ul << k;
        }
        masks[i * get_num_groups(0) + column] = bits;
    }
}
