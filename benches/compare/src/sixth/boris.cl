typedef struct { float x, y, z; } Vec3;
typedef struct { Vec3 position, velocity; } Particle;
typedef struct { Vec3 electric, magnetic; } Node;

static inline Vec3 add(Vec3 p, Vec3 q) { return (Vec3){p.x + q.x, p.y + q.y, p.z + q.z}; }
static inline Vec3 mul(Vec3 p, float scale) { return (Vec3){p.x * scale, p.y * scale, p.z * scale}; }
static inline float square(Vec3 p) { return p.x * p.x + p.y * p.y + p.z * p.z; }
static inline Vec3 cross3(Vec3 p, Vec3 q) { return (Vec3){p.y * q.z - p.z * q.y, p.z * q.x - p.x * q.z, p.x * q.y - p.y * q.x}; }

static inline Particle pushed(Particle particle, global const Node *nodes, int side, float dt) {
    Vec3 p = particle.position;
    int i = p.x, j = p.y, k = p.z;
    float u = p.x - i, v = p.y - j, w = p.z - k;
    float wx[2] = {1.f - u, u}, wy[2] = {1.f - v, v}, wz[2] = {1.f - w, w};
    int base = (k * side + j) * side + i;
    Vec3 e = {0.f, 0.f, 0.f}, b = {0.f, 0.f, 0.f};
    for (int corner = 0; corner < 8; corner++) {
        int dx = corner & 1, dy = (corner >> 1) & 1, dz = corner >> 2;
        Node node = nodes[base + (dz * side + dy) * side + dx];
        float weight = wx[dx] * wy[dy] * wz[dz];
        e = add(e, mul(node.electric, weight));
        b = add(b, mul(node.magnetic, weight));
    }
    Vec3 kick = mul(e, 0.5f * dt), t = mul(b, 0.5f * dt);
    Vec3 s = mul(t, 2.f / (1.f + square(t)));
    Vec3 before = add(particle.velocity, kick);
    Vec3 after = add(before, cross3(add(before, cross3(before, t)), s));
    Vec3 velocity = add(after, kick);
    return (Particle){add(p, mul(velocity, dt)), velocity};
}

kernel void boris(global const Particle *restrict particles, global const Node *restrict nodes, global Particle *restrict next, int side, float dt, int n) {
    int i = get_global_id(0);
    if (i < n) next[i] = pushed(particles[i], nodes, side, dt);
}
