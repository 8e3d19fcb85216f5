// A program instance takes a whole option, so no lane idles as the tree narrows.
#define STEPS 254
#define INTEREST .02f
#define VOLATILITY .3f

static inline float payoff(float spot, float strike, float jump, int leaf) {
    return max(spot * exp(jump * (2.f * leaf - STEPS)) - strike, 0.f);
}

task void binomial_part(const uniform float spots[], const uniform float strikes[], const uniform float years[], uniform float prices[], uniform int n) {
    foreach (option = taskIndex * 16 ... min((uniform int)taskIndex * 16 + 16, n)) {
        float dt = years[option] / STEPS;
        float jump = VOLATILITY * sqrt(dt), growth = exp(INTEREST * dt);
        float up = exp(jump), down = exp(-jump);
        float chance = (growth - down) / (up - down);
        float rise = chance / growth, fall = (1.f - chance) / growth;
        float values[STEPS + 1];
        for (uniform int leaf = 0; leaf <= STEPS; leaf++) values[leaf] = payoff(spots[option], strikes[option], jump, leaf);
        for (uniform int level = STEPS; level > 0; level--) {
            for (uniform int node = 0; node < level; node++) values[node] = rise * values[node + 1] + fall * values[node];
        }
        prices[option] = values[0];
    }
}
export void binomial(const uniform float spots[], const uniform float strikes[], const uniform float years[], uniform float prices[], uniform int n) {
    launch[(n + 15) / 16] binomial_part(spots, strikes, years, prices, n);
}
