#define VACANT ULONG_MAX
#define NO_ROW UINT_MAX

static inline ulong mix_key(ulong key) {
    key = (key ^ (key >> 33)) * 0xff51afd7ed558ccdUL;
    key = (key ^ (key >> 33)) * 0xc4ceb9fe1a85ec53UL;
    return key ^ (key >> 33);
}

static inline uint look_up(global const ulong *keys, global const uint *rows, ulong key, int slots) {
    int mask = slots - 1, slot = mix_key(key) & mask;
    while (true) {
        ulong found = keys[slot];
        if (found == key) return rows[slot];
        if (found == VACANT) return NO_ROW;
        slot = (slot + 1) & mask;
    }
}

kernel void join(global const ulong *restrict keys, global const uint *restrict rows, global const ulong *restrict probes,
                 global uint *restrict matches, int slots, int n) {
    int i = get_global_id(0);
    if (i < n) matches[i] = look_up(keys, rows, probes[i], slots);
}
