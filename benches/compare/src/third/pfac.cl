#define TRAP 0

kernel void pfac(global const ushort *restrict next, global const ushort *restrict accepts,
                 global const uchar *restrict text, global ushort *restrict matches, int n) {
    int start = get_global_id(0);
    if (start >= n) return;
    ushort state = 0, found = 0;
    for (int at = start; at < n; at++) {
        state = next[state * 256 + text[at]];
        if (state == TRAP) break;
        ushort pattern = accepts[state];
        if (pattern != 0) found = pattern;
    }
    matches[start] = found;
}
