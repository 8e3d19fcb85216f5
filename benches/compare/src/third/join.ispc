typedef unsigned int64 u64;
#define VACANT 0xffffffffffffffffull
#define NO_ROW -1

static inline u64 mix(u64 key) {
    key = (key ^ (key >> 33)) * 0xff51afd7ed558ccdull;
    key = (key ^ (key >> 33)) * 0xc4ceb9fe1a85ec53ull;
    return key ^ (key >> 33);
}

static inline int look_up(const uniform u64 keys[], const uniform int rows[], u64 key, uniform int slots) {
    uniform int mask = slots - 1;
    int slot = (int)mix(key) & mask;
    while (true) {
        u64 found = keys[slot];
        if (found == key) return rows[slot];
        if (found == VACANT) return NO_ROW;
        slot = (slot + 1) & mask;
    }
}

task void join_part(const uniform u64 keys[], const uniform int rows[], const uniform u64 probes[], uniform int matches[], uniform int slots, uniform int n) {
    foreach (i = taskIndex * 4096 ... min((uniform int)taskIndex * 4096 + 4096, n)) matches[i] = look_up(keys, rows, probes[i], slots);
}
export void join(const uniform u64 keys[], const uniform int rows[], const uniform u64 probes[], uniform int matches[], uniform int slots, uniform int n) {
    launch[(n + 4095) / 4096] join_part(keys, rows, probes, matches, slots, n);
}
