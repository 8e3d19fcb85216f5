typedef struct { float position[3], normal[3], weights[4]; ushort joints[4]; } Vertex;
typedef struct { float rows[3][4]; } Bone;
typedef struct { float position[3], normal[3]; } Posed;

static inline float turn(const float *row, global const float *v) { return row[0] * v[0] + row[1] * v[1] + row[2] * v[2]; }

static inline Posed pose(global const Vertex *vertex, global const Bone *bones) {
    float blend[3][4] = {{0.f}};
    for (int k = 0; k < 4; k++) {
        global const Bone *bone = &bones[vertex->joints[k]];
        for (int row = 0; row < 3; row++) {
            for (int column = 0; column < 4; column++) blend[row][column] += vertex->weights[k] * bone->rows[row][column];
        }
    }
    Posed posed;
    for (int row = 0; row < 3; row++) posed.position[row] = turn(blend[row], vertex->position) + blend[row][3];
    float x = turn(blend[0], vertex->normal), y = turn(blend[1], vertex->normal), z = turn(blend[2], vertex->normal);
    float scale = 1.f / sqrt(x * x + y * y + z * z);
    posed.normal[0] = x * scale, posed.normal[1] = y * scale, posed.normal[2] = z * scale;
    return posed;
}

kernel void skin(global const Vertex *restrict vertices, global const Bone *restrict bones, global Posed *restrict posed, int n) {
    int i = get_global_id(0);
    if (i < n) posed[i] = pose(&vertices[i], bones);
}
