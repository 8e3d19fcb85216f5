// The depth is uniform, so that the text is loaded and not gathered.
typedef unsigned int8 u8;
typedef unsigned int16 u16;
#define TRAP 0

task void pfac_part(const uniform u16 next[], const uniform u16 accepts[], const uniform u8 text[], uniform u16 matches[], uniform int n) {
    foreach (start = taskIndex * 4096 ... min((uniform int)taskIndex * 4096 + 4096, n)) {
        int state = 0, found = 0;
        for (uniform int depth = 0; start + depth < n; depth++) {
            state = next[state * 256 + (int)text[start + depth]];
            if (state == TRAP) break;
            int pattern = accepts[state];
            if (pattern != 0) found = pattern;
        }
        matches[start] = found;
    }
}
export void pfac(const uniform u16 next[], const uniform u16 accepts[], const uniform u8 text[], uniform u16 matches[], uniform int n) {
    launch[(n + 4095) / 4096] pfac_part(next, accepts, text, matches, n);
}
