#define STEPS 254
#define INTEREST .02f
#define VOLATILITY .3f

static inline float payoff(float spot, float strike, float jump, int leaf) {
    return max(spot * exp(jump * (2.f * leaf - STEPS)) - strike, 0.f);
}

kernel void binomial(global const float *restrict spots, global const float *restrict strikes, global const float *restrict years,
                     global float *restrict prices, int n) {
    local float a[STEPS + 1], b[STEPS + 1];
    int t = get_local_id(0), option = get_group_id(0);
    float dt = years[option] / STEPS;
    float jump = VOLATILITY * sqrt(dt), growth = exp(INTEREST * dt);
    float up = exp(jump), down = exp(-jump);
    float chance = (growth - down) / (up - down);
    float rise = chance / growth, fall = (1.f - chance) / growth;
    if (t <= STEPS) a[t] = payoff(spots[option], strikes[option], jump, t);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int level = STEPS; level > 0; level -= 2) {
        if (t < level) b[t] = rise * a[t + 1] + fall * a[t];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t < level - 1) a[t] = rise * b[t + 1] + fall * b[t];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) prices[option] = a[0];
}
