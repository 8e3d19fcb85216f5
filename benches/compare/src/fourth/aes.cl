constant uint NONCE[3] = {0xf0f1f2f3u, 0xf4f5f6f7u, 0xf8f9fafbu};

static inline uint column(global const uint *tables, uint a, uint b, uint c, uint d) {
    return tables[a >> 24] ^ tables[256 + ((b >> 16) & 255)] ^ tables[512 + ((c >> 8) & 255)] ^ tables[768 + (d & 255)];
}

static inline uint last_column(global const uint *tables, uint a, uint b, uint c, uint d) {
    return (tables[512 + (a >> 24)] & 0xff000000u) ^ (tables[768 + ((b >> 16) & 255)] & 0xff0000u)
         ^ (tables[(c >> 8) & 255] & 0xff00u) ^ (tables[256 + (d & 255)] & 0xffu);
}

static inline void encrypt(global const uint *tables, global const uint *keys, uint counter, uint *stream) {
    uint a = NONCE[0] ^ keys[0], b = NONCE[1] ^ keys[1], c = NONCE[2] ^ keys[2], d = counter ^ keys[3];
    for (int round = 1; round < 10; round++) {
        uint e = column(tables, a, b, c, d) ^ keys[4 * round];
        uint f = column(tables, b, c, d, a) ^ keys[4 * round + 1];
        uint g = column(tables, c, d, a, b) ^ keys[4 * round + 2];
        uint h = column(tables, d, a, b, c) ^ keys[4 * round + 3];
        a = e, b = f, c = g, d = h;
    }
    stream[0] = last_column(tables, a, b, c, d) ^ keys[40];
    stream[1] = last_column(tables, b, c, d, a) ^ keys[41];
    stream[2] = last_column(tables, c, d, a, b) ^ keys[42];
    stream[3] = last_column(tables, d, a, b, c) ^ keys[43];
}

kernel void aes(global const uint *restrict tables, global const uint *restrict keys, global const uint *restrict plain,
                global uint *restrict cipher, uint blocks) {
    uint block = get_global_id(0);
    if (block < blocks) {
        uint stream[4];
        encrypt(tables, keys, block, stream);
        for (uint k = 0; k < 4; k++) cipher[4 * block + k] = plain[4 * block + k] ^ stream[k];
    }
}
