static const uniform uint NONCE[3] = {0xf0f1f2f3u, 0xf4f5f6f7u, 0xf8f9fafbu};

// Signed indices keep the gathers' offsets to 32 bits.
#define LOOK(table, word, shift) tables[256 * table + (int)((word >> shift) & 255)]

static inline uint column(const uniform uint tables[], uint a, uint b, uint c, uint d) {
    return LOOK(0, a, 24) ^ LOOK(1, b, 16) ^ LOOK(2, c, 8) ^ LOOK(3, d, 0);
}

static inline uint last_column(const uniform uint tables[], uint a, uint b, uint c, uint d) {
    return (LOOK(2, a, 24) & 0xff000000u) ^ (LOOK(3, b, 16) & 0xff0000u) ^ (LOOK(0, c, 8) & 0xff00u) ^ (LOOK(1, d, 0) & 0xffu);
}

task void aes_part(const uniform uint tables[], const uniform uint keys[], const uniform uint plain[], uniform uint cipher[], uniform int blocks) {
    foreach (block = taskIndex * 1024 ... min((uniform int)taskIndex * 1024 + 1024, blocks)) {
        uint a = NONCE[0] ^ keys[0], b = NONCE[1] ^ keys[1], c = NONCE[2] ^ keys[2], d = block ^ keys[3];
        for (uniform int i = 1; i < 10; i++) {
            uint e = column(tables, a, b, c, d) ^ keys[4 * i];
            uint f = column(tables, b, c, d, a) ^ keys[4 * i + 1];
            uint g = column(tables, c, d, a, b) ^ keys[4 * i + 2];
            uint h = column(tables, d, a, b, c) ^ keys[4 * i + 3];
            a = e, b = f, c = g, d = h;
        }
        cipher[4 * block] = plain[4 * block] ^ last_column(tables, a, b, c, d) ^ keys[40];
        cipher[4 * block + 1] = plain[4 * block + 1] ^ last_column(tables, b, c, d, a) ^ keys[41];
        cipher[4 * block + 2] = plain[4 * block + 2] ^ last_column(tables, c, d, a, b) ^ keys[42];
        cipher[4 * block + 3] = plain[4 * block + 3] ^ last_column(tables, d, a, b, c) ^ keys[43];
    }
}
export void aes(const uniform uint tables[], const uniform uint keys[], const uniform uint plain[], uniform uint cipher[], uniform int blocks) {
    launch[(blocks + 1023) / 1024] aes_part(tables, keys, plain, cipher, blocks);
}
