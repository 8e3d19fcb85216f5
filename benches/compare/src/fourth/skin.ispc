struct Vertex { float position[3], normal[3], weights[4]; uint16 joints[4]; };
struct Bone { float rows[3][4]; };
struct Posed { float position[3], normal[3]; };

#define LOAD3(from) {from[0], from[1], from[2]}
#define TURN(row, v) (row[0] * v[0] + row[1] * v[1] + row[2] * v[2])

task void skin_part(const uniform Vertex vertices[], const uniform Bone bones[], uniform Posed posed[], uniform int n) {
    foreach (i = taskIndex * 2048 ... min((uniform int)taskIndex * 2048 + 2048, n)) {
        float blend[3][4] = {{0.f, 0.f, 0.f, 0.f}, {0.f, 0.f, 0.f, 0.f}, {0.f, 0.f, 0.f, 0.f}};
        for (uniform int k = 0; k < 4; k++) {
            int joint = vertices[i].joints[k];
            float weight = vertices[i].weights[k];
            for (uniform int row = 0; row < 3; row++) {
                for (uniform int column = 0; column < 4; column++) blend[row][column] += weight * bones[joint].rows[row][column];
            }
        }
        float position[3] = LOAD3(vertices[i].position), normal[3] = LOAD3(vertices[i].normal);
        for (uniform int row = 0; row < 3; row++) posed[i].position[row] = TURN(blend[row], position) + blend[row][3];
        float x = TURN(blend[0], normal), y = TURN(blend[1], normal), z = TURN(blend[2], normal);
        float scale = rsqrt(x * x + y * y + z * z);
        posed[i].normal[0] = x * scale;
        posed[i].normal[1] = y * scale;
        posed[i].normal[2] = z * scale;
    }
}
export void skin(const uniform Vertex vertices[], const uniform Bone bones[], uniform Posed posed[], uniform int n) {
    launch[(n + 2047) / 2048] skin_part(vertices, bones, posed, n);
}
