/* Ordering, gathering and padding rows. rows.py is the specification.
 *
 * Indices and offsets may come from a damaged file, so each is read once, and checked against the buffer it points into.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif

/* The dynamic loader picks the AVX2 build of a function where the processor has it. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

enum {
    ROUNDS = 8,
    MIN_BITS = 6,
    LANES = 256,            /* positions permuted together */
    AHEAD = 8,              /* rows between a prefetch and its copy */
    FAR_AHEAD = 32,         /* rows between the first touch of a page and its copy */
    WORTH_UNLOCKING = 65536 /* below this many bytes, winning the GIL back costs more than the copy */
};

#define COUNT(view) ((view).len / (Py_ssize_t)sizeof(int64_t))

static PyObject *finish(int ok, Py_buffer *views, int count) {
    while (count--) PyBuffer_Release(&views[count]);
    if (ok) Py_RETURN_NONE;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_IndexError, "row out of range");
    return NULL;
}

VECTORISED static void feistel(uint64_t *values, int count, int high_bits, int low_bits, const uint32_t *keys) {
    for (int i = 0; i < count; i++) {
        uint32_t high = (uint32_t)(values[i] >> low_bits), low = (uint32_t)(values[i] & ((1ULL << low_bits) - 1));
        for (int step = 0; step < ROUNDS; step += 2) {
            uint32_t mixed = (low + keys[step]) * 0x9E3779B1u;
            high ^= ((mixed ^ (mixed >> 15)) * 0x85EBCA6Bu) >> (32 - high_bits);
            mixed = (high + keys[step + 1]) * 0x9E3779B1u;
            low ^= ((mixed ^ (mixed >> 15)) * 0x85EBCA6Bu) >> (32 - low_bits);
        }
        values[i] = (uint64_t)high << low_bits | low;
    }
}

static PyObject *permute(PyObject *self, PyObject *args) {
    Py_buffer v[3];
    long long length;
    if (!PyArg_ParseTuple(args, "y*Ly*w*", &v[0], &length, &v[1], &v[2])) return NULL;
    if (v[1].len != 4 * ROUNDS || v[2].len != v[0].len || length < 0) return finish(0, v, 3);
    uint32_t keys[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        const uint8_t *key = (const uint8_t *)v[1].buf + 4 * i;
        keys[i] = key[0] | key[1] << 8 | key[2] << 16 | (uint32_t)key[3] << 24;
    }
    int bits = MIN_BITS;
    while (bits < 63 && (1LL << bits) < length) bits++;
    for (Py_ssize_t done = 0; done < COUNT(v[0]); done += LANES) {
        uint64_t values[LANES], *out = (uint64_t *)v[2].buf + done;
        int slots[LANES], pending = COUNT(v[0]) - done < LANES ? (int)(COUNT(v[0]) - done) : LANES;
        for (int i = 0; i < pending; i++) {
            values[i] = ((const uint64_t *)v[0].buf)[done + i];
            slots[i] = i;
            if (values[i] >= (uint64_t)length) return finish(0, v, 3);
        }
        while (pending) {
            feistel(values, pending, bits - bits / 2, bits / 2, keys);
            int outside = 0;
            for (int i = 0; i < pending; i++) {
                uint64_t value = out[slots[i]] = values[i];
                values[outside] = value;
                slots[outside] = slots[i];
                outside += value >= (uint64_t)length;
            }
            pending = outside;
        }
    }
    return finish(1, v, 3);
}

static PyObject *locate(PyObject *self, PyObject *args) {
    Py_buffer v[4];
    if (!PyArg_ParseTuple(args, "y*y*w*w*", &v[0], &v[1], &v[2], &v[3])) return NULL;
    const int64_t *starts = v[0].buf, *rows = v[1].buf;
    int64_t *which = v[2].buf, *local = v[3].buf;
    Py_ssize_t parts = COUNT(v[0]) - 1;
    if (parts < 1 || v[2].len != v[1].len || v[3].len != v[1].len) return finish(0, v, 4);
    for (Py_ssize_t i = 0; i < COUNT(v[1]); i++) {
        int64_t row = rows[i];
        if (row < 0 || row >= starts[parts]) return finish(0, v, 4);
        Py_ssize_t first = 0;
        for (Py_ssize_t left = parts; left > 1; left -= left / 2)
            first += starts[first + left / 2] <= row ? left / 2 : 0;
        which[i] = first;
        local[i] = row - starts[first];
    }
    return finish(1, v, 4);
}

typedef struct {
    const char *from;
    Py_ssize_t bytes;
} Span;

typedef struct {
    Py_buffer view;
    int64_t rows;
} Part;

static void copy_spans(const Span *spans, Py_ssize_t count, char *out) {
    for (Py_ssize_t i = 0; i < count; i++) {
        /* A mapped file has small pages, and looking one up takes longer than fetching a line from it. */
        if (i + FAR_AHEAD < count) PREFETCH(spans[i + FAR_AHEAD].from);
        if (i + AHEAD < count) {
            const Span *next = &spans[i + AHEAD];
            for (Py_ssize_t line = 0; line < next->bytes && line < 1024; line += 64) PREFETCH(next->from + line);
        }
        if (spans[i].bytes == 8) memcpy(out, spans[i].from, 8); /* labels and offsets: no call */
        else memcpy(out, spans[i].from, spans[i].bytes);
        out += spans[i].bytes;
    }
}

/* Copies rows begin[i] to end[i] (or to begin[i] + 1) of each part named by which[i] (or of the first). */
static int gather(PyObject *list, PyObject *which, const int64_t *begin, const int64_t *end, Py_ssize_t count,
                  Py_ssize_t row_bytes, Py_buffer *out) {
    if (count == 0 || row_bytes <= 0) return 1;
    Py_buffer owners = {0};
    if (which != Py_None && PyObject_GetBuffer(which, &owners, PyBUF_SIMPLE) < 0) return 0;
    /* There may be thousands of parts, so only those that are read are opened. */
    Py_ssize_t total = PyList_Size(list), opened = 0, filled = 0, i = -1;
    Part **known = calloc(total + 1, sizeof *known), *parts = malloc((total < count ? total + 1 : count) * sizeof *parts);
    Span *spans = malloc(count * sizeof *spans);
    if (!known || !parts || !spans) PyErr_NoMemory();
    else if (!owners.obj || COUNT(owners) == count)
        for (i = 0; i < count; i++) {
            int64_t owner = owners.obj ? ((const int64_t *)owners.buf)[i] : 0, first = begin[i];
            if (owner < 0 || owner >= total) break;
            Part *part = known[owner];
            if (!part) {
                PyObject *item = PyList_GetItem(list, owner);
                if (!item || PyObject_GetBuffer(item, &parts[opened].view, PyBUF_SIMPLE) < 0) break;
                part = known[owner] = &parts[opened++];
                part->rows = part->view.len / row_bytes;
            }
            if (first < 0 || first > part->rows) break;
            int64_t last = end ? end[i] : first + 1;
            if (last < first || last > part->rows) break;
            spans[i] = (Span){(const char *)part->view.buf + first * row_bytes, (last - first) * row_bytes};
            if (spans[i].bytes > out->len - filled) break;
            filled += spans[i].bytes;
        }
    if (i == count) {
        PyThreadState *unlocked = filled >= WORTH_UNLOCKING ? PyEval_SaveThread() : NULL;
        copy_spans(spans, count, out->buf);
        if (unlocked) PyEval_RestoreThread(unlocked);
    }
    while (opened--) PyBuffer_Release(&parts[opened].view);
    if (owners.obj) PyBuffer_Release(&owners);
    free(known), free(parts), free(spans);
    return i == count;
}

static PyObject *take(PyObject *self, PyObject *args) {
    PyObject *parts, *which;
    Py_buffer v[2];
    if (!PyArg_ParseTuple(args, "O!Oy*w*", &PyList_Type, &parts, &which, &v[0], &v[1])) return NULL;
    Py_ssize_t count = COUNT(v[0]);
    return finish(gather(parts, which, v[0].buf, NULL, count, count ? v[1].len / count : 0, &v[1]), v, 2);
}

static PyObject *take_spans(PyObject *self, PyObject *args) {
    PyObject *parts, *which;
    Py_buffer v[3];
    Py_ssize_t row_bytes;
    if (!PyArg_ParseTuple(args, "O!Oy*y*nw*", &PyList_Type, &parts, &which, &v[0], &v[1], &row_bytes, &v[2])) return NULL;
    return finish(v[0].len == v[1].len && gather(parts, which, v[0].buf, v[1].buf, COUNT(v[0]), row_bytes, &v[2]), v, 3);
}

static PyObject *pad(PyObject *self, PyObject *args) {
    Py_buffer v[4];
    if (!PyArg_ParseTuple(args, "y*y*y*w*", &v[0], &v[1], &v[2], &v[3])) return NULL;
    const int64_t *offsets = v[1].buf;
    const char *fill = v[2].buf;
    Py_ssize_t rows = COUNT(v[1]) - 1, item = v[2].len;
    if (rows <= 0 || item == 0) return finish(1, v, 4);
    Py_ssize_t width = v[3].len / rows / item * item;
    int uniform = !memcmp(fill, fill + 1, item - 1);
    int64_t first = offsets[0], limit = v[0].len / item;
    for (Py_ssize_t row = 0; row < rows; row++) {
        int64_t last = offsets[row + 1];
        if (first < 0 || last < first || last > limit) return finish(0, v, 4);
        char *out = (char *)v[3].buf + row * width;
        Py_ssize_t used = (last - first) * item < width ? (last - first) * item : width;
        memcpy(out, (const char *)v[0].buf + first * item, used);
        if (uniform) memset(out + used, fill[0], width - used);
        else for (; used < width; used += item) memcpy(out + used, fill, item);
        first = last;
    }
    return finish(1, v, 4);
}

static PyMethodDef methods[] = {
    {"permute", permute, METH_VARARGS, NULL},
    {"locate", locate, METH_VARARGS, NULL},
    {"take", take, METH_VARARGS, NULL},
    {"take_spans", take_spans, METH_VARARGS, NULL},
    {"pad", pad, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_rows", NULL, 0, methods};

PyMODINIT_FUNC PyInit__rows(void) { return PyModuleDef_Init(&module); }
