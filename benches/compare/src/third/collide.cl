#define EMPTY 0xffffffffu
#define SPRING .5f
#define DAMPING .02f
#define SHEAR .1f
typedef struct { float position[3], velocity[3]; } Particle;

static inline int cell_index(int x, int y, int z, int side) {
    return ((z & (side - 1)) * side + (y & (side - 1))) * side + (x & (side - 1));
}

static inline float3 contact(float3 position, float3 velocity, global const Particle *other, float diameter) {
    float3 apart = vload3(0, other->position) - position;
    float distance = sqrt(dot(apart, apart));
    float3 force = 0.f;
    if (distance < diameter) {
        float3 normal = apart * (1.f / distance);
        float3 relative = vload3(0, other->velocity) - velocity;
        float3 tangential = relative - normal * dot(relative, normal);
        force = normal * (-SPRING * (diameter - distance)) + relative * DAMPING + tangential * SHEAR;
    }
    return force;
}

kernel void collide(global const Particle *restrict particles, global const uint *restrict starts,
                    global const uint *restrict ends, global float *restrict velocities, int n, int side, float diameter) {
    int i = get_global_id(0);
    if (i >= n) return;
    float3 position = vload3(0, particles[i].position), velocity = vload3(0, particles[i].velocity);
    int3 home = convert_int3(floor(position / diameter));
    float3 force = 0.f;
    for (int dz = -1; dz <= 1; dz++) {
        for (int dy = -1; dy <= 1; dy++) {
            for (int dx = -1; dx <= 1; dx++) {
                int cell = cell_index(home.x + dx, home.y + dy, home.z + dz, side);
                uint start = starts[cell];
                if (start != EMPTY) {
                    for (int j = start, end = ends[cell]; j < end; j++) {
                        if (j != i) force += contact(position, velocity, &particles[j], diameter);
                    }
                }
            }
        }
    }
    vstore3(velocity + force, i, velocities);
}
