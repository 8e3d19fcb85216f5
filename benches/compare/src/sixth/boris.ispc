#define PARTICLES 2048

typedef float<3> float3;
struct Vec3 { float x, y, z; };
struct Particle { Vec3 position, velocity; };
struct Node { Vec3 electric, magnetic; };

#define LOAD3(from) {from.x, from.y, from.z}
#define STORE3(to, from) to.x = from.x; to.y = from.y; to.z = from.z

static inline float3 cross3(float3 p, float3 q) {
    float3 product = {p.y * q.z - p.z * q.y, p.z * q.x - p.x * q.z, p.x * q.y - p.y * q.x};
    return product;
}

task void boris_part(const uniform Particle particles[], const uniform Node nodes[], uniform Particle next[], uniform int side, uniform float dt, uniform int n) {
    uniform int first = taskIndex * PARTICLES;
    foreach (at = first ... min(first + PARTICLES, n)) {
        float3 p = LOAD3(particles[at].position), velocity = LOAD3(particles[at].velocity);
        int i = (int)p.x, j = (int)p.y, k = (int)p.z;
        float u = p.x - i, v = p.y - j, w = p.z - k;
        float wx[2] = {1.f - u, u}, wy[2] = {1.f - v, v}, wz[2] = {1.f - w, w};
        int base = (k * side + j) * side + i;
        float3 e = {0.f, 0.f, 0.f}, b = {0.f, 0.f, 0.f};
        for (uniform int corner = 0; corner < 8; corner++) {
            uniform int dx = corner & 1, dy = (corner >> 1) & 1, dz = corner >> 2;
            int node = base + (dz * side + dy) * side + dx;
            float3 electric = LOAD3(nodes[node].electric), magnetic = LOAD3(nodes[node].magnetic);
            float weight = wx[dx] * wy[dy] * wz[dz];
            e = e + electric * weight;
            b = b + magnetic * weight;
        }
        float3 kick = e * (0.5f * dt), t = b * (0.5f * dt);
        float3 s = t * (2.f / (1.f + (t.x * t.x + t.y * t.y + t.z * t.z)));
        float3 before = velocity + kick;
        float3 after = before + cross3(before + cross3(before, t), s);
        velocity = after + kick;
        p = p + velocity * dt;
        STORE3(next[at].position, p);
        STORE3(next[at].velocity, velocity);
    }
}
export void boris(const uniform Particle particles[], const uniform Node nodes[], uniform Particle next[], uniform int side, uniform float dt, uniform int n) {
    launch[(n + PARTICLES - 1) / PARTICLES] boris_part(particles, nodes, next, side, dt, n);
}
