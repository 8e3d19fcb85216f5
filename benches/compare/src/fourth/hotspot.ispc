// A launch is cheap, so each step sweeps the whole grid and no cell is computed twice.
#define RATE .34f
#define ACROSS .1f
#define DOWN .12f
#define UPWARD .005f
#define AMBIENT 80.f

static inline float advance(float own, float north, float south, float west, float east, float power) {
    float flow = (south + north - 2.f * own) * DOWN + (east + west - 2.f * own) * ACROSS;
    return own + RATE * (power + flow + (AMBIENT - own) * UPWARD);
}

task void hotspot_row(const uniform float power[], const uniform float from[], uniform float to[], uniform int columns, uniform int rows) {
    uniform int y = taskIndex;
    uniform int up = max(y - 1, 0) * columns, mid = y * columns, low = min(y + 1, rows - 1) * columns;
    foreach (x = 1 ... columns - 1) {
        to[mid + x] = advance(from[mid + x], from[up + x], from[low + x], from[mid + x - 1], from[mid + x + 1], power[mid + x]);
    }
    foreach (side = 0 ... 2) {
        int x = side * (columns - 1);
        int west = max(x - 1, 0), east = min(x + 1, columns - 1);
        to[mid + x] = advance(from[mid + x], from[up + x], from[low + x], from[mid + west], from[mid + east], power[mid + x]);
    }
}
export void hotspot(const uniform float power[], const uniform float before[], uniform float after[], uniform float spare[], uniform int columns, uniform int rows, uniform int steps) {
    const uniform float *uniform from = before;
    for (uniform int left = steps; left > 0; left--) {
        uniform float *uniform to = left % 2 == 1 ? after : spare;
        launch[rows] hotspot_row(power, from, to, columns, rows);
        sync;
        from = to;
    }
}
