kernel void dedisperse(global const uchar *restrict signal, global const uint *restrict delays, global uint *restrict out,
                       int channels, int recorded, int samples, int measures) {
    int t = get_global_id(0), measure = get_global_id(1);
    if (t < samples && measure < measures) {
        uint sum = 0;
        for (int channel = 0; channel < channels; channel++) {
            int delay = delays[measure * channels + channel];
            sum += signal[channel * recorded + t + delay];
        }
        out[measure * samples + t] = sum;
    }
}
