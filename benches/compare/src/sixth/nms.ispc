// A program instance keeps its box for every block, and clears the bits of earlier boxes afterwards.
#define UNITS 64

struct Rect { float left, top, right, bottom; };

static inline bool overlaps(const Rect &a, const uniform Rect &b, uniform float threshold) {
    float width = max(min(a.right, b.right) - max(a.left, b.left), 0.f);
    float height = max(min(a.bottom, b.bottom) - max(a.top, b.top), 0.f);
    float both = width * height;
    float areas = (a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top);
    return both > threshold * (areas - both);
}

task void nms_row(const uniform Rect boxes[], uniform uint64 masks[], uniform float threshold, uniform int n) {
    uniform int row = taskIndex, words = taskCount;
    foreach (i = row * UNITS ... min(row * UNITS + UNITS, n)) {
        Rect own = boxes[i];
        for (uniform int column = row; column < words; column++) {
            uniform int count = min(n - column * UNITS, UNITS);
            uint64 bits = 0;
            for (uniform int k = 0; k < count; k++) {
                if (overlaps(own, boxes[column * UNITS + k], threshold)) bits |= (uniform uint64)1 << k;
            }
            if (column == row) bits &= ~(uint64)1 << (i - row * UNITS);
            masks[i * words + column] = bits;
        }
    }
}
export void nms(const uniform Rect boxes[], uniform uint64 masks[], uniform float threshold, uniform int n) {
    launch[(n + UNITS - 1) / UNITS] nms_row(boxes, masks, threshold, n);
}
