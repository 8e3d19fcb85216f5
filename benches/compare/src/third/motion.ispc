// The frames are read in place, and `reduce_min` stands for the tree.
typedef unsigned int8 u8;
#define BLOCK 16

task void motion_block(const uniform u8 current[], const uniform u8 reference[], uniform int best[], uniform int width) {
    uniform int left = taskIndex0 * BLOCK, top = taskIndex1 * BLOCK;
    int cost = 0x7fffffff;
    for (uniform int ty = 0; ty < BLOCK; ty++) {
        foreach (tx = 0 ... BLOCK) {
            int sum = 0;
            for (uniform int y = 0; y < BLOCK; y++) {
                for (uniform int x = 0; x < BLOCK; x++) {
                    uniform int own = current[(top + y) * width + left + x];
                    sum += abs(own - (int)reference[(top + ty + y) * (width + BLOCK) + left + tx + x]);
                }
            }
            cost = min(cost, sum << 8 | (ty * BLOCK + tx));
        }
    }
    best[taskIndex] = reduce_min(cost);
}
export void motion(const uniform u8 current[], const uniform u8 reference[], uniform int best[], uniform int width, uniform int height) {
    launch[width / BLOCK, height / BLOCK] motion_block(current, reference, best, width);
}
