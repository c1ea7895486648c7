/* Cutting UTF-8 text into tokens, and tokens into subwords. subwords.py is the specification.
 *
 * Text may come from a damaged file, so nothing here relies on it being valid UTF-8.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__SSE2__) && defined(__GNUC__)
#include <emmintrin.h>
#define WIDE 1
#endif

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif

enum {
    SPACE_MARK = 0xFF, /* a token's following space; UTF-8 never uses this byte */
    CODE_POINTS = 0x110000,
    KEY = 16, /* a cached token has at most 15 bytes, and then its length */
    WINDOW = 64,
    CACHED_IDS = 4,
    CACHE_BITS = 16,
    WORTH_UNLOCKING = 16384 /* below this many bytes, winning the GIL back costs more than the work */
};

static const char ESCAPE[] = "\\&undsc";
typedef const uint8_t *Text;

/* A trie whose edges share one hash table. A node is the slot of the edge that leads to it, plus one. */
typedef struct {
    uint32_t edge;
    int32_t value;
} Slot;

typedef struct {
    Slot *slots;
    int bits;
} Trie;

static inline uint32_t slot_of(const Trie *trie, uint32_t node, uint8_t byte, uint32_t *edge) {
    *edge = (node << 8 | byte) + 1;
    uint32_t at = *edge * 0x9E3779B1u >> (32 - trie->bits);
    while (trie->slots[at].edge && trie->slots[at].edge != *edge) at = (at + 1) & ((1u << trie->bits) - 1);
    return at;
}

/* Entry i gets the value i + 1. An empty entry is never matched, and of equal entries the later wins. */
static int plant(Trie *trie, PyObject *entries) {
    Py_ssize_t count = PyList_Size(entries), total = 0, size;
    char *bytes;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (PyBytes_AsStringAndSize(PyList_GetItem(entries, i), &bytes, &size) < 0) return 0;
        total += size;
    }
    if (total > 6000000) return PyErr_SetString(PyExc_ValueError, "vocabulary too large"), 0;
    for (trie->bits = 8; (1 << trie->bits) < total + total / 3;) trie->bits++;
    if (!(trie->slots = calloc((size_t)1 << trie->bits, sizeof(Slot)))) return PyErr_NoMemory(), 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyBytes_AsStringAndSize(PyList_GetItem(entries, i), &bytes, &size);
        uint32_t node = 0, edge;
        for (Py_ssize_t k = 0; k < size; k++) {
            node = slot_of(trie, node, (uint8_t)bytes[k], &edge) + 1;
            trie->slots[node - 1].edge = edge;
        }
        if (node) trie->slots[node - 1].value = (int32_t)i + 1;
    }
    return 1;
}

/* The length of the longest entry at the start of text[0:size], followed by SPACE_MARK if `spaced`. */
static inline Py_ssize_t longest(const Trie *trie, Text text, Py_ssize_t size, int spaced, int32_t *value) {
    Py_ssize_t found = 0;
    uint32_t node = 0, edge;
    for (Py_ssize_t k = 0; k < size + spaced; k++) {
        const Slot *slot = &trie->slots[node = slot_of(trie, node, k < size ? text[k] : SPACE_MARK, &edge)];
        if (!slot->edge) break;
        if (slot->value) found = k + 1, *value = slot->value;
        node++;
    }
    return found;
}

typedef struct {
    uint64_t key[2];
    int32_t ids[CACHED_IDS];
} Entry;

typedef struct Cache {
    Entry recent[1 << CACHE_BITS];
    struct Cache *next;
} Cache;

typedef struct {
    Trie pieces, reserved;
    int32_t first_byte_id;
    uint8_t is_word[CODE_POINTS / 8];
    uint8_t triggers[256]; /* every reserved token holds one of these bytes */
    Py_ssize_t trigger_count;
    Cache *idle; /* touched only under the GIL */
} Vocabulary;

typedef struct {
    Text text;
    Py_ssize_t size, count;
    int spaced;
} Tally;

typedef struct {
    Vocabulary *vocabulary;
    Cache *cache; /* encoding fills `out`, with at most one id for each byte of text */
    int32_t *out;
    Tally *tallies; /* counting fills these instead */
    size_t mask, used;
    int failed;
} Job;

static int32_t *split(const Vocabulary *vocabulary, Text text, Py_ssize_t size, int spaced, int32_t *out) {
    for (Py_ssize_t at = 0; at < size + spaced; out++) {
        Py_ssize_t found = longest(&vocabulary->pieces, text + at, size - at, spaced, out);
        if (!found) *out = vocabulary->first_byte_id + (at < size && text[at] != SPACE_MARK ? text[at] : ' ');
        at += found ? found : 1;
    }
    return out;
}

static Tally *tally_of(Tally *tallies, size_t mask, Text text, Py_ssize_t size, int spaced) {
    uint64_t hash = spaced;
    for (Py_ssize_t k = 0; k < size; k++) hash = (hash + text[k] + 1) * 0x9E3779B97F4A7C15u;
    for (size_t at = (size_t)(hash >> 32);; at++) {
        Tally *it = &tallies[at & mask];
        if (!it->count || (it->size == size && it->spaced == spaced && !memcmp(it->text, text, size))) return it;
    }
}

static void emit(Job *job, Text text, Py_ssize_t size, int spaced) {
    if (!job->tallies) {
        job->out = split(job->vocabulary, text, size, spaced, job->out);
        return;
    }
    if (job->used > job->mask / 2) {
        Tally *larger = calloc(4 * (job->mask + 1), sizeof(Tally));
        if (!larger) {
            job->failed = 1;
            return;
        }
        for (Tally *old = job->tallies; old <= job->tallies + job->mask; old++)
            if (old->count) *tally_of(larger, 4 * job->mask + 3, old->text, old->size, old->spaced) = *old;
        free(job->tallies);
        job->tallies = larger, job->mask = 4 * job->mask + 3;
    }
    Tally *it = tally_of(job->tallies, job->mask, text, size, spaced);
    if (!it->count++) it->text = text, it->size = size, it->spaced = spaced, job->used++;
}

/* Whether the character at `at` is a word character. `*next` is where the one after it starts. */
static inline int word_at(const Vocabulary *vocabulary, Text at, Text end, Text *next) {
    uint32_t point = *at++;
    if (point >= 0xC0) {
        int more = point >= 0xF0 ? 3 : point >= 0xE0 ? 2 : 1;
        for (point &= 0x3F >> more; more && at < end; more--) point = point << 6 | (*at++ & 0x3F);
    }
    *next = at;
    return point < CODE_POINTS && vocabulary->is_word[point >> 3] >> (point & 7) & 1;
}

static inline int single_space(const Vocabulary *vocabulary, Text at, Text end) {
    Text next;
    return at < end && *at == ' ' && (at + 1 == end || word_at(vocabulary, at + 1, end, &next));
}

/* A bit for each byte of a window: whether it is an ASCII word character, a space, or not ASCII. */
typedef struct {
    uint64_t word, space, high;
} Kinds;

static inline Kinds classify(const Vocabulary *vocabulary, Text at) {
    Kinds kinds = {0};
#ifdef WIDE
    for (int k = 0; k < WINDOW; k += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(at + k)), folded = _mm_or_si128(bytes, _mm_set1_epi8(0x20));
        __m128i letter = _mm_cmplt_epi8(_mm_add_epi8(folded, _mm_set1_epi8(128 - 'a')), _mm_set1_epi8(-128 + 26));
        __m128i digit = _mm_cmplt_epi8(_mm_add_epi8(bytes, _mm_set1_epi8(128 - '0')), _mm_set1_epi8(-128 + 10));
        __m128i word = _mm_or_si128(_mm_or_si128(letter, digit), _mm_cmpeq_epi8(bytes, _mm_set1_epi8('_')));
        kinds.word |= (uint64_t)_mm_movemask_epi8(word) << k;
        kinds.space |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(' '))) << k;
        kinds.high |= (uint64_t)_mm_movemask_epi8(bytes) << k;
    }
#else
    for (int k = 0; k < WINDOW; k++) {
        kinds.word |= (uint64_t)(at[k] < 0x80 && vocabulary->is_word[at[k] >> 3] >> (at[k] & 7) & 1) << k;
        kinds.space |= (uint64_t)(at[k] == ' ') << k;
        kinds.high |= (uint64_t)(at[k] >> 7) << k;
    }
#endif
    return kinds;
}

static inline int lowest_bit(uint64_t bits) {
#ifdef __GNUC__
    return __builtin_ctzll(bits);
#else
    int place = 0;
    while (!(bits >> place & 1)) place++;
    return place;
#endif
}

typedef struct {
    uint64_t key[2];
    Entry *entry;
    Text text;
    int size, spaced;
} Token;

/* Finds the short ASCII tokens that a window starts with, and sends for their cache entries. Gives their length. */
static inline int find_tokens(Job *job, Text at, Text window, Token **next) {
    static const uint8_t ones[2 * KEY] = {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
    static const union {
        uint8_t bytes[8];
        uint64_t word;
    } last = {{0, 0, 0, 0, 0, 0, 0, 1}};
    Kinds kinds = classify(job->vocabulary, window);
    uint64_t joined = kinds.space & kinds.word << 1 & kinds.word >> 1; /* single spaces, which a word takes in */
    uint64_t unsure = kinds.high | kinds.high >> 1 | 1ULL << (WINDOW - 1);
    uint64_t starts = (kinds.word ^ kinds.word << 1) & ~joined & ~1ULL & ((unsure & (0 - unsure)) - 1);
    int start = 0;
    for (int stop; starts && (stop = lowest_bit(starts)) - start < KEY; starts &= starts - 1, start = stop) {
        Token *token = (*next)++;
        uint64_t key[2], keep[2];
        /* A word keeps its space in the key. No other token mixes the two kinds of character. */
        memcpy(key, window + start, KEY), memcpy(keep, ones + KEY - (stop - start), KEY);
        key[0] &= keep[0], key[1] = (key[1] & keep[1]) | last.word * (stop - start);
        uint64_t slot = (key[0] ^ key[1] * 0xD6E8FEB86659FD93u) * 0x9E3779B97F4A7C15u >> (64 - CACHE_BITS);
        *token = (Token){{key[0], key[1]}, &job->cache->recent[slot], at + start, stop - start, joined >> (stop - 1) & 1};
        PREFETCH(token->entry);
    }
    return start;
}

/* Encodes short ASCII tokens through the cache, and returns the start of the first that is anything else.
 * Many are found before any is looked up, so that the waits for memory overlap. */
static Text encode_common(Job *job, Text at, Text end) {
    Token tokens[4 * WINDOW];
    int32_t *out = job->out;
    for (int found = at < end && *at < 0x80; found;) {
        Token *next = tokens;
        for (; found && next <= tokens + 3 * WINDOW; at += found) {
            uint8_t padded[WINDOW + KEY];
            int near_end = end - at < (Py_ssize_t)sizeof padded;
            if (near_end) memcpy(memset(padded, 0x80, sizeof padded), at, end - at);
            found = find_tokens(job, at, near_end ? padded : at, &next);
        }
        for (const Token *token = tokens; token < next; token++) {
            Entry *entry = token->entry;
            if (!((entry->key[0] ^ token->key[0]) | (entry->key[1] ^ token->key[1]))) {
                memcpy(out, entry->ids, sizeof entry->ids);
                out += 1 + (entry->ids[1] != 0) + (entry->ids[2] != 0) + (entry->ids[3] != 0);
                continue;
            }
            int32_t *first = out;
            out = split(job->vocabulary, token->text, token->size - token->spaced, token->spaced, out);
            if (out - first <= CACHED_IDS) {
                memcpy(entry->key, token->key, KEY);
                for (int k = 0; k < CACHED_IDS; k++) entry->ids[k] = first + k < out ? first[k] : 0;
            }
        }
    }
    job->out = out;
    return at;
}

static void walk_runs(Job *job, Text at, Text end) {
    while ((at = job->cache ? encode_common(job, at, end) : at) < end) {
        Text stop, next;
        int word = word_at(job->vocabulary, at, end, &stop);
        while (stop < end && word_at(job->vocabulary, stop, end, &next) == word) stop = next;
        int spaced = single_space(job->vocabulary, stop, end);
        emit(job, at, stop - at, spaced);
        at = stop + spaced;
    }
}

static void walk(Job *job, Text text, Py_ssize_t size) {
    const Vocabulary *vocabulary = job->vocabulary;
    Text end = text + size, cut = end, held = NULL;
    for (Py_ssize_t k = 0; k < vocabulary->trigger_count && cut == end && size; k++)
        if (memchr(text, vocabulary->triggers[k], size)) cut = text;
    for (;;) {
        Py_ssize_t found = 0;
        int32_t unused;
        while (cut < end && !(found = longest(&vocabulary->reserved, cut, end - cut, 0, &unused))) cut++;
        if (held) { /* a reserved token waits for the next, which decides whether a single space follows it */
            int spaced = single_space(vocabulary, text, cut);
            if (text - held == sizeof ESCAPE - 1 && !memcmp(held, ESCAPE, text - held)) emit(job, held, 2, 0), held += 2;
            emit(job, held, text - held, spaced);
            text += spaced;
        }
        walk_runs(job, text, cut);
        if (!found) return;
        held = cut, text = cut += found;
    }
}

/* The Python face. */

static void release(PyObject *capsule) {
    Vocabulary *vocabulary = PyCapsule_GetPointer(capsule, "nock.vocabulary");
    for (Cache *cache = vocabulary->idle, *next; cache; cache = next) next = cache->next, free(cache);
    free(vocabulary->pieces.slots), free(vocabulary->reserved.slots), free(vocabulary);
}

static PyObject *build(PyObject *self, PyObject *args) {
    PyObject *pieces, *reserved;
    const char *triggers, *is_word;
    Py_ssize_t trigger_count, word_bytes;
    if (!PyArg_ParseTuple(args, "O!O!y#y#", &PyList_Type, &pieces, &PyList_Type, &reserved, &triggers, &trigger_count,
                          &is_word, &word_bytes))
        return NULL;
    if (trigger_count > 256 || word_bytes != CODE_POINTS / 8) return PyErr_Format(PyExc_ValueError, "bad tables");
    Vocabulary *vocabulary = calloc(1, sizeof *vocabulary);
    PyObject *capsule = vocabulary ? PyCapsule_New(vocabulary, "nock.vocabulary", release) : PyErr_NoMemory();
    if (!capsule) return free(vocabulary), NULL;
    memcpy(vocabulary->is_word, is_word, word_bytes);
    memcpy(vocabulary->triggers, triggers, vocabulary->trigger_count = trigger_count);
    vocabulary->first_byte_id = (int32_t)PyList_Size(pieces) + 1;
    if (!plant(&vocabulary->pieces, pieces) || !plant(&vocabulary->reserved, reserved)) Py_CLEAR(capsule);
    return capsule;
}

typedef struct {
    Text text;
    Py_ssize_t size;
} Span;

/* The bytes of each text in a tuple of `str` or `bytes`, or of each row of a buffer cut at `offsets`. */
typedef struct {
    Span *spans;
    Py_ssize_t count, total;
    Py_buffer data, offsets;
} Texts;

static void close_texts(Texts *texts) {
    free(texts->spans), PyBuffer_Release(&texts->data), PyBuffer_Release(&texts->offsets);
}

static int open_texts(Texts *texts, PyObject *source, PyObject *offsets) {
    *texts = (Texts){0};
    if (offsets == Py_None) texts->count = PyTuple_Size(source);
    else if (!PyObject_GetBuffer(source, &texts->data, PyBUF_SIMPLE) && !PyObject_GetBuffer(offsets, &texts->offsets, PyBUF_SIMPLE))
        texts->count = texts->offsets.len < 8 ? 0 : texts->offsets.len / 8 - 1;
    if (!PyErr_Occurred() && !(texts->spans = malloc((texts->count + 1) * sizeof(Span)))) PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < texts->count && !PyErr_Occurred(); i++) {
        Span *span = &texts->spans[i];
        span->size = 0;
        if (offsets == Py_None) {
            PyObject *item = PyTuple_GetItem(source, i);
            if (PyUnicode_Check(item)) span->text = (Text)PyUnicode_AsUTF8AndSize(item, &span->size);
            else PyBytes_AsStringAndSize(item, (char **)&span->text, &span->size);
        } else {
            int64_t first = ((const int64_t *)texts->offsets.buf)[i], last = ((const int64_t *)texts->offsets.buf)[i + 1];
            if (first < 0 || last < first || last > texts->data.len) PyErr_SetString(PyExc_IndexError, "offsets out of range");
            else *span = (Span){(Text)texts->data.buf + first, (Py_ssize_t)(last - first)};
        }
        texts->total += span->size;
    }
    if (PyErr_Occurred()) return close_texts(texts), 0;
    return 1;
}

enum Mode { TEXTS, TOKENS, PARTS };

/* Returns the ids in a new buffer, and writes where each text's ids end. */
static int32_t *encode_texts(Vocabulary *vocabulary, const Texts *texts, enum Mode mode, int64_t *ends) {
    Job job = {vocabulary, vocabulary->idle};
    if (job.cache) vocabulary->idle = job.cache->next;
    else job.cache = calloc(1, sizeof(Cache));
    int32_t *ids = job.out = job.cache ? malloc((texts->total + CACHED_IDS) * sizeof(int32_t)) : NULL;
    if (!ids) return free(job.cache), PyErr_NoMemory(), NULL;
    PyThreadState *unlocked = texts->total >= WORTH_UNLOCKING ? PyEval_SaveThread() : NULL;
    for (Py_ssize_t i = 0; i < texts->count; i++) {
        Span span = texts->spans[i];
        if (mode == PARTS && span.size > 1) {
            Py_ssize_t found = longest(&vocabulary->pieces, span.text, span.size - 1, 0, job.out);
            if (found) job.out++;
            else emit(&job, span.text, found = 1, 0);
            span.text += found, span.size -= found;
        }
        if (mode == TEXTS) walk(&job, span.text, span.size);
        else emit(&job, span.text, span.size, 0);
        ends[i] = job.out - ids;
    }
    if (unlocked) PyEval_RestoreThread(unlocked);
    job.cache->next = vocabulary->idle, vocabulary->idle = job.cache;
    return ids;
}

static Vocabulary *vocabulary_of(PyObject *capsule) { return PyCapsule_GetPointer(capsule, "nock.vocabulary"); }

static PyObject *encode_many(PyObject *self, PyObject *args) {
    PyObject *capsule, *source, *offsets, *result = NULL;
    int mode;
    Texts texts;
    if (!PyArg_ParseTuple(args, "OOOi", &capsule, &source, &offsets, &mode)) return NULL;
    if (!vocabulary_of(capsule) || !open_texts(&texts, source, offsets)) return NULL;
    int64_t *bounds = calloc(texts.count + 1, sizeof(int64_t));
    int32_t *ids = bounds ? encode_texts(vocabulary_of(capsule), &texts, mode, bounds + 1) : (void *)PyErr_NoMemory();
    if (ids) result = Py_BuildValue("y#y#", ids, (Py_ssize_t)bounds[texts.count] * 4, bounds, (texts.count + 1) * 8);
    free(ids), free(bounds), close_texts(&texts);
    return result;
}

static PyObject *encode(PyObject *self, PyObject *args) {
    PyObject *capsule, *text, *numbers;
    Span span;
    int64_t count;
    if (!PyArg_ParseTuple(args, "OUO!", &capsule, &text, &PyTuple_Type, &numbers) || !vocabulary_of(capsule)) return NULL;
    if (!(span.text = (Text)PyUnicode_AsUTF8AndSize(text, &span.size))) return NULL;
    int32_t *ids = encode_texts(vocabulary_of(capsule), &(Texts){&span, 1, span.size}, TEXTS, &count);
    PyObject *list = ids ? PyList_New((Py_ssize_t)count) : NULL;
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *number = PyTuple_GetItem(numbers, ids[i]); /* cheaper than making an int */
        if (number) PyList_SetItem(list, i, Py_NewRef(number));
        else Py_CLEAR(list);
    }
    free(ids);
    return list;
}

static PyObject *count(PyObject *self, PyObject *args) {
    PyObject *capsule, *source;
    Texts texts;
    if (!PyArg_ParseTuple(args, "OO", &capsule, &source)) return NULL;
    if (!vocabulary_of(capsule) || !open_texts(&texts, source, Py_None)) return NULL;
    Job job = {vocabulary_of(capsule), .tallies = calloc(1024, sizeof(Tally)), .mask = 1023};
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; job.tallies && i < texts.count; i++) walk(&job, texts.spans[i].text, texts.spans[i].size);
    Py_END_ALLOW_THREADS
    PyObject *counts = job.tallies && !job.failed ? PyDict_New() : PyErr_NoMemory();
    for (size_t at = 0; counts && at <= job.mask; at++) {
        const Tally *it = &job.tallies[at];
        if (!it->count) continue;
        PyObject *token = PyBytes_FromStringAndSize(NULL, it->size + it->spaced), *number = PyLong_FromSsize_t(it->count);
        if (token) memset((char *)memcpy(PyBytes_AsString(token), it->text, it->size) + it->size, SPACE_MARK, it->spaced);
        if (!token || !number || PyDict_SetItem(counts, token, number) < 0) Py_CLEAR(counts);
        Py_XDECREF(token);
        Py_XDECREF(number);
    }
    free(job.tallies), close_texts(&texts);
    return counts;
}

static PyMethodDef methods[] = {
    {"build", build, METH_VARARGS, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {"encode_many", encode_many, METH_VARARGS, NULL},
    {"count", count, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_subwords", NULL, 0, methods};

PyMODINIT_FUNC PyInit__subwords(void) { return PyModuleDef_Init(&module); }
