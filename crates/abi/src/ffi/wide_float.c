/* Arithmetic on the floating-point types that Rust lacks. Operands have any alignment.
 * wide_float.rs has the same numbers for formats, shapes and operators. */
#include <stddef.h>
#include <string.h>

enum { HALF, LONG_DOUBLE, QUAD };
enum { REAL, COMPLEX, LOCATED };
enum { SUM, PRODUCT, MIN, MAX };

/* right = left (operator) right. As in the core, NaN wins a comparison. */
#define DEFINE_COMBINE(name, T)                                                                   \
    static void name(int shape, int operator, const char *left, char *right, size_t bytes) {      \
        size_t values = (shape == COMPLEX ? 2 : 1) * sizeof(T);                                   \
        size_t step = values + (shape == LOCATED ? sizeof(int) : 0);                              \
        for (size_t at = 0; at < bytes; at += step) {                                             \
            T a[2] = {0, 0}, b[2] = {0, 0};                                                       \
            memcpy(a, left + at, values), memcpy(b, right + at, values);                          \
            if (operator == MIN || operator == MAX) {                                             \
                int left_wins = a[0] != a[0] || (operator == MIN ? a[0] < b[0] : a[0] > b[0]);    \
                if (shape == LOCATED && a[0] == b[0]) {                                           \
                    int i, j;                                                                     \
                    memcpy(&i, left + at + values, sizeof i);                                     \
                    memcpy(&j, right + at + values, sizeof j);                                    \
                    left_wins = i < j;                                                            \
                }                                                                                 \
                if (left_wins) memcpy(right + at, left + at, step);                               \
                continue;                                                                         \
            }                                                                                     \
            T re = operator == SUM ? a[0] + b[0] : a[0] * b[0] - a[1] * b[1];                     \
            b[1] = operator == SUM ? a[1] + b[1] : a[0] * b[1] + a[1] * b[0];                     \
            b[0] = re;                                                                            \
            memcpy(right + at, b, values);                                                        \
        }                                                                                         \
    }

_Static_assert(sizeof(long double) == 16, "long double is taken to have 16 bytes");
DEFINE_COMBINE(combine_long_double, long double)

#ifdef __SIZEOF_FLOAT128__
typedef __float128 Quad;
#else
_Static_assert(__LDBL_MANT_DIG__ == 113, "no type has quadruple precision");
typedef long double Quad;
#endif
DEFINE_COMBINE(combine_quad, Quad)

#ifdef __FLT16_MANT_DIG__
DEFINE_COMBINE(combine_half, _Float16)
#endif

/* Returns 0 if the compiler lacks the format. */
int rmpi_combine(int format, int shape, int operator, const char *left, char *right, size_t bytes) {
    switch (format) {
    case LONG_DOUBLE: combine_long_double(shape, operator, left, right, bytes); return 1;
    case QUAD: combine_quad(shape, operator, left, right, bytes); return 1;
#ifdef __FLT16_MANT_DIG__
    case HALF: combine_half(shape, operator, left, right, bytes); return 1;
#endif
    }
    return 0;
}

void rmpi_long_double_to_quad(char *value) {
    long double narrow;
    memcpy(&narrow, value, sizeof narrow);
    Quad wide = narrow;
    memcpy(value, &wide, sizeof wide);
}

void rmpi_quad_to_long_double(char *value) {
    Quad wide;
    memcpy(&wide, value, sizeof wide);
    union { long double narrow; char bytes[16]; } result = {.bytes = {0}};
    result.narrow = wide;
    memcpy(value, result.bytes, sizeof result.bytes);
}
