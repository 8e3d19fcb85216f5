#define EMPTY -1
#define SPRING .5f
#define DAMPING .02f
#define SHEAR .1f
typedef float<3> float3;
struct Particle { float position[3], velocity[3]; };

#define LOAD3(from) {from[0], from[1], from[2]}
static inline float dot3(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

static inline int cell_index(int x, int y, int z, uniform int side) {
    return ((z & (side - 1)) * side + (y & (side - 1))) * side + (x & (side - 1));
}

static inline float3 contact(float3 position, float3 velocity, const uniform Particle particles[], int j, uniform float diameter) {
    float3 other_position = LOAD3(particles[j].position);
    float3 apart = other_position - position;
    float distance = sqrt(dot3(apart, apart));
    float3 force = {0.f, 0.f, 0.f};
    if (distance < diameter) {
        float3 normal = apart * (1.f / distance);
        float3 other_velocity = LOAD3(particles[j].velocity);
        float3 relative = other_velocity - velocity;
        float3 tangential = relative - normal * dot3(relative, normal);
        force = normal * (-SPRING * (diameter - distance)) + relative * DAMPING + tangential * SHEAR;
    }
    return force;
}

task void collide_part(const uniform Particle particles[], const uniform int starts[], const uniform int ends[], uniform float velocities[], uniform int n, uniform int side, uniform float diameter) {
    foreach (i = taskIndex * 256 ... min((uniform int)taskIndex * 256 + 256, n)) {
        float3 position = LOAD3(particles[i].position), velocity = LOAD3(particles[i].velocity);
        int x = (int)floor(position.x / diameter), y = (int)floor(position.y / diameter), z = (int)floor(position.z / diameter);
        float3 force = {0.f, 0.f, 0.f};
        for (uniform int dz = -1; dz <= 1; dz++) {
            for (uniform int dy = -1; dy <= 1; dy++) {
                for (uniform int dx = -1; dx <= 1; dx++) {
                    int cell = cell_index(x + dx, y + dy, z + dz, side);
                    int start = starts[cell];
                    if (start != EMPTY) {
                        for (int j = start, end = ends[cell]; j < end; j++) {
                            if (j != i) force = force + contact(position, velocity, particles, j, diameter);
                        }
                    }
                }
            }
        }
        for (uniform int axis = 0; axis < 3; axis++) velocities[3 * i + axis] = velocity[axis] + force[axis];
    }
}
export void collide(const uniform Particle particles[], const uniform int starts[], const uniform int ends[], uniform float velocities[], uniform int n, uniform int side, uniform float diameter) {
    launch[(n + 255) / 256] collide_part(particles, starts, ends, velocities, n, side, diameter);
}
