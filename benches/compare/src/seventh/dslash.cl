typedef struct { float re, im; } Complex;
typedef struct { Complex c[3]; } Colour;
typedef struct { Complex c[3][3]; } Link;

static inline Complex add(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
static inline Complex sub(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }
static inline Complex mul(Complex a, Complex b) { return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
static inline Complex conjugate(Complex a) { return (Complex){a.re, -a.im}; }

static inline Colour hops(global const Link *links, global const Colour *quarks, int site, int side) {
    Colour sum = {{{0.f, 0.f}, {0.f, 0.f}, {0.f, 0.f}}};
    int stride = 1;
    for (int axis = 0; axis < 4; axis++) {
        int at = site / stride % side, wrap = (side - 1) * stride;
        int ahead = at == side - 1 ? site - wrap : site + stride;
        int behind = at == 0 ? site + wrap : site - stride;
        global const Link *forward = &links[4 * site + axis], *backward = &links[4 * behind + axis];
        Colour p = quarks[ahead], q = quarks[behind];
        for (int i = 0; i < 3; i++) {
            for (int j = 0; j < 3; j++) {
                sum.c[i] = sub(add(sum.c[i], mul(forward->c[i][j], p.c[j])), mul(conjugate(backward->c[j][i]), q.c[j]));
            }
        }
        stride *= side;
    }
    return sum;
}

kernel void dslash(global const Link *restrict links, global const Colour *restrict quarks, global Colour *restrict out, int side, int n) {
    int site = get_global_id(0);
    if (site < n) out[site] = hops(links, quarks, site, side);
}
