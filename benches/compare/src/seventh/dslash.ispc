// A gang runs along the first axis, so that the other three coordinates are uniform.
struct Complex { float re, im; };
struct Colour { Complex c[3]; };
struct Link { Complex c[3][3]; };

static inline void hop(const uniform Link links[], const uniform Colour quarks[], int site, int at, uniform int axis, uniform int stride, uniform int side,
                       float re[], float im[]) {
    uniform int wrap = (side - 1) * stride;
    int ahead = at == side - 1 ? site - wrap : site + stride;
    int behind = at == 0 ? site + wrap : site - stride;
    int forward = 4 * site + axis, backward = 4 * behind + axis;
    for (uniform int j = 0; j < 3; j++) {
        float p_re = quarks[ahead].c[j].re, p_im = quarks[ahead].c[j].im;
        float q_re = quarks[behind].c[j].re, q_im = quarks[behind].c[j].im;
        for (uniform int i = 0; i < 3; i++) {
            float f_re = links[forward].c[i][j].re, f_im = links[forward].c[i][j].im;
            float b_re = links[backward].c[j][i].re, b_im = links[backward].c[j][i].im;
            re[i] = re[i] + (f_re * p_re - f_im * p_im) - (b_re * q_re + b_im * q_im);
            im[i] = im[i] + (f_re * p_im + f_im * p_re) - (b_re * q_im - b_im * q_re);
        }
    }
}

task void dslash_plane(const uniform Link links[], const uniform Colour quarks[], uniform Colour out[], uniform int side) {
    uniform int plane = taskIndex;
    uniform int z = plane % side, t = plane / side;
    for (uniform int y = 0; y < side; y++) {
        foreach (x = 0 ... side) {
            int site = (plane * side + y) * side + x;
            float re[3] = {0.f, 0.f, 0.f}, im[3] = {0.f, 0.f, 0.f};
            hop(links, quarks, site, x, 0, 1, side, re, im);
            hop(links, quarks, site, y, 1, side, side, re, im);
            hop(links, quarks, site, z, 2, side * side, side, re, im);
            hop(links, quarks, site, t, 3, side * side * side, side, re, im);
            for (uniform int i = 0; i < 3; i++) {
                out[site].c[i].re = re[i];
                out[site].c[i].im = im[i];
            }
        }
    }
}
export void dslash(const uniform Link links[], const uniform Colour quarks[], uniform Colour out[], uniform int side, uniform int n) {
    launch[side * side] dslash_plane(links, quarks, out, side);
}
