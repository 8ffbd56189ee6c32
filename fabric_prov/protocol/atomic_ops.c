#include "fabric_prov/protocol/atomic_ops.h"

#include <complex.h>
#include <rdma/fi_atomic.h>

#include "fabric_prov/common/base.h"

#define BIT(op) (1U << (op))
#define COMPLEX_OPS                                                               \
	(BIT(FI_SUM) | BIT(FI_PROD) | BIT(FI_LOR) | BIT(FI_LAND) | BIT(FI_LXOR) | \
	 BIT(FI_ATOMIC_READ) | BIT(FI_ATOMIC_WRITE) | BIT(FI_CSWAP) | BIT(FI_CSWAP_NE))
#define REAL_OPS                                                                         \
	(COMPLEX_OPS | BIT(FI_MIN) | BIT(FI_MAX) | BIT(FI_CSWAP_LE) | BIT(FI_CSWAP_LT) | \
	 BIT(FI_CSWAP_GE) | BIT(FI_CSWAP_GT))
#define INTEGER_OPS (REAL_OPS | BIT(FI_BOR) | BIT(FI_BAND) | BIT(FI_BXOR) | BIT(FI_MSWAP))

/*
 * In these cases, v is the target's value, x is the operand and c is the value to compare. Integers
 * are added and multiplied in the unsigned type @wide, so that an overflow wraps.
 */
#define COMPLEX_CASES(wide)               \
	case FI_SUM:                      \
		v = (wide)v + (wide)x;    \
		break;                    \
	case FI_PROD:                     \
		v = (wide)v * (wide)x;    \
		break;                    \
	case FI_LOR:                      \
		v = v != 0 || x != 0;     \
		break;                    \
	case FI_LAND:                     \
		v = v != 0 && x != 0;     \
		break;                    \
	case FI_LXOR:                     \
		v = (v != 0) != (x != 0); \
		break;                    \
	case FI_ATOMIC_WRITE:             \
		v = x;                    \
		break;                    \
	case FI_CSWAP:                    \
		v = c == v ? x : v;       \
		break;                    \
	case FI_CSWAP_NE:                 \
		v = c != v ? x : v;       \
		break;

#define REAL_CASES(wide)            \
	COMPLEX_CASES(wide)         \
	case FI_MIN:                \
		v = x < v ? x : v;  \
		break;              \
	case FI_MAX:                \
		v = x > v ? x : v;  \
		break;              \
	case FI_CSWAP_LE:           \
		v = c <= v ? x : v; \
		break;              \
	case FI_CSWAP_LT:           \
		v = c < v ? x : v;  \
		break;              \
	case FI_CSWAP_GE:           \
		v = c >= v ? x : v; \
		break;              \
	case FI_CSWAP_GT:           \
		v = c > v ? x : v;  \
		break;

#define INTEGER_CASES(wide)             \
	REAL_CASES(wide)                \
	case FI_BOR:                    \
		v |= x;                 \
		break;                  \
	case FI_BAND:                   \
		v &= x;                 \
		break;                  \
	case FI_BXOR:                   \
		v ^= x;                 \
		break;                  \
	case FI_MSWAP:                  \
		v = (x & c) | (v & ~c); \
		break;

/* clang-format off */
#define TYPES(each) \
	each(FI_INT8, int8_t, INTEGER, uint64_t) \
	each(FI_UINT8, uint8_t, INTEGER, uint64_t) \
	each(FI_INT16, int16_t, INTEGER, uint64_t) \
	each(FI_UINT16, uint16_t, INTEGER, uint64_t) \
	each(FI_INT32, int32_t, INTEGER, uint64_t) \
	each(FI_UINT32, uint32_t, INTEGER, uint64_t) \
	each(FI_INT64, int64_t, INTEGER, uint64_t) \
	each(FI_UINT64, uint64_t, INTEGER, uint64_t) \
	each(FI_FLOAT, float, REAL, float) \
	each(FI_DOUBLE, double, REAL, double) \
	each(FI_LONG_DOUBLE, long double, REAL, long double) \
	each(FI_FLOAT_COMPLEX, float complex, COMPLEX, float complex) \
	each(FI_DOUBLE_COMPLEX, double complex, COMPLEX, double complex) \
	each(FI_LONG_DOUBLE_COMPLEX, long double complex, COMPLEX, long double complex)
/* clang-format on */

/* Define the function for one datatype. It uses memcpy(), because no pointer has to be aligned. */
#define DEFINE(name, type, family, wide)                                        \
	static void apply_##name(unsigned op, char *value, const char *operand, \
				 const char *compare)                           \
	{                                                                       \
		type v, x, c;                                                   \
		memcpy(&v, value, sizeof(v));                                   \
		memcpy(&x, operand, sizeof(x));                                 \
		memcpy(&c, compare, sizeof(c));                                 \
		switch (op) {                                                   \
			family##_CASES(wide)                                    \
		}                                                               \
		memcpy(value, &v, sizeof(v));                                   \
	}
TYPES(DEFINE)

#define ROW(name, type, family, wide) [name] = { sizeof(type), family##_OPS, apply_##name },

static const struct {
	size_t size;
	uint32_t ops;
	void (*apply)(unsigned op, char *value, const char *operand, const char *compare);
} types[] = { TYPES(ROW) };

size_t sf_atomic_size(unsigned datatype, unsigned op)
{
	if (datatype >= SF_ARRAY_SIZE(types) || op > FI_MSWAP || !(types[datatype].ops & BIT(op)))
		return 0;
	return types[datatype].size;
}

size_t sf_atomic_operands(unsigned op)
{
	return op == FI_ATOMIC_READ ? 0 : op >= FI_CSWAP ? 2 : 1;
}

void sf_atomic_apply(unsigned datatype, unsigned op, char *values, const char *operands, size_t len)
{
	const char *compares = operands + (op >= FI_CSWAP ? len : 0);

	for (size_t at = 0; at < len; at += types[datatype].size)
		types[datatype].apply(op, values + at, operands + at, compares + at);
}
