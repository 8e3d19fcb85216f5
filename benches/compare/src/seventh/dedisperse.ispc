task void dedisperse_series(const uniform uint8 signal[], const uniform int delays[], uniform uint32 out[], uniform int channels, uniform int recorded, uniform int samples) {
    uniform int measure = taskIndex;
    foreach (t = 0 ... samples) {
        uint32 sum = 0;
        for (uniform int channel = 0; channel < channels; channel++) {
            uniform int start = channel * recorded + delays[measure * channels + channel];
            sum += signal[start + t];
        }
        out[measure * samples + t] = sum;
    }
}
export void dedisperse(const uniform uint8 signal[], const uniform int delays[], uniform uint32 out[],
                       uniform int channels, uniform int recorded, uniform int samples, uniform int measures) {
    launch[measures] dedisperse_series(signal, delays, out, channels, recorded, samples);
}
