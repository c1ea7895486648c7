/* Resampling 8-bit images. pixels.py is the specification. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The dynamic loader picks the AVX2 build of a function where the processor has it. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

#ifdef __GNUC__
#define INLINE inline __attribute__((always_inline))
#else
#define INLINE inline
#endif

enum { LANES = 4 };

/* Output i is the sum, over k below `taps`, of weights[i * taps + k] times input starts[i] + k. */
typedef struct {
    const int64_t *starts;
    const float *weights;
    Py_ssize_t size, taps;
} Filter;

static int filter_of(Filter *filter, const Py_buffer *starts, const Py_buffer *weights, Py_ssize_t inputs) {
    Py_ssize_t size = starts->len / 8;
    *filter = (Filter){starts->buf, weights->buf, size, size ? weights->len / 4 / size : 0};
    for (Py_ssize_t i = 0; i < size; i++)
        if (filter->starts[i] < 0 || filter->starts[i] > inputs - filter->taps) return 0;
    return filter->taps > 0;
}

static INLINE void filter_down(const uint8_t *restrict rows, Py_ssize_t stride, const float *restrict weights,
                               Py_ssize_t taps, float *restrict line) {
    for (Py_ssize_t x = 0; x < stride; x++) {
        float sum = weights[0] * rows[x];
        for (Py_ssize_t k = 1; k < taps; k++) sum += weights[k] * rows[k * stride + x];
        line[x] = sum;
    }
}

/* A pixel's channels go side by side. Spare lanes are overwritten by the next pixel. */
static INLINE void filter_across(const float *restrict line, int channels, Filter across, Py_ssize_t taps,
                                 float *restrict sums) {
    for (Py_ssize_t x = 0; x < across.size; x++) {
        const float *pixel = line + across.starts[x] * channels, *weights = across.weights + x * taps;
#ifdef __GNUC__
        float __attribute__((vector_size(4 * LANES))) sum = {0}, lanes;
        for (Py_ssize_t k = 0; k < taps; k++, pixel += channels)
            memcpy(&lanes, pixel, sizeof lanes), sum += weights[k] * lanes;
#else
        float sum[LANES] = {0};
        for (Py_ssize_t k = 0; k < taps; k++, pixel += channels)
            for (int lane = 0; lane < LANES; lane++) sum[lane] += weights[k] * pixel[lane];
#endif
        memcpy(sums + x * channels, &sum, sizeof sum);
    }
}

/* With the number of taps a constant, the compiler unrolls the loop over them. */
#define FOR_USUAL_TAPS(CASE) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#define DOWN(n) case n: filter_down(rows, stride, weights, n, line); break;
#define ACROSS(n) case n: filter_across(line, channels, across, n, sums); break;

/* Down first, since that pass runs along whole rows. */
VECTORISED static void resample_rows(const uint8_t *image, Py_ssize_t stride, int channels, Filter down, Filter across,
                                     float *restrict line, float *restrict sums, uint8_t *restrict out) {
    for (Py_ssize_t y = 0; y < down.size; y++, out += across.size * channels) {
        const uint8_t *rows = image + down.starts[y] * stride;
        const float *weights = down.weights + y * down.taps;
        switch (down.taps) {
            FOR_USUAL_TAPS(DOWN)
        default:
            filter_down(rows, stride, weights, 1, line);
            for (Py_ssize_t k = 1; k < down.taps; k++)
                for (Py_ssize_t x = 0; x < stride; x++) line[x] += weights[k] * rows[k * stride + x];
        }
        switch (across.taps) {
            FOR_USUAL_TAPS(ACROSS)
        default:
            filter_across(line, channels, across, across.taps, sums);
        }
        for (Py_ssize_t x = 0; x < across.size * channels; x++) out[x] = (uint8_t)(int32_t)(sums[x] + 0.5f);
    }
}

static PyObject *resample(PyObject *self, PyObject *args) {
    Py_buffer v[6];
    int height, width, channels;
    if (!PyArg_ParseTuple(args, "y*(iii)y*y*y*y*w*", &v[0], &height, &width, &channels, &v[1], &v[2], &v[3], &v[4], &v[5]))
        return NULL;
    Filter down, across;
    Py_ssize_t stride = (Py_ssize_t)width * channels;
    if (channels < 1 || channels > LANES || !filter_of(&down, &v[1], &v[2], height) ||
        !filter_of(&across, &v[3], &v[4], width) || v[0].len / stride != height ||
        v[5].len / channels / across.size != down.size) {
        PyErr_SetString(PyExc_IndexError, "filter out of range");
    } else {
        float *line = calloc(stride + across.size * channels + 2 * LANES, sizeof(float));
        Py_BEGIN_ALLOW_THREADS
        if (line) resample_rows(v[0].buf, stride, channels, down, across, line, line + stride + LANES, v[5].buf);
        Py_END_ALLOW_THREADS
        if (!line) PyErr_NoMemory();
        free(line);
    }
    for (int i = 0; i < 6; i++) PyBuffer_Release(&v[i]);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"resample", resample, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_pixels", NULL, 0, methods};

PyMODINIT_FUNC PyInit__pixels(void) { return PyModuleDef_Init(&module); }
