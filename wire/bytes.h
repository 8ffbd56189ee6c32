/* Reads and writes big-endian fields at any alignment. */
#ifndef WIRE_BYTES_H
#define WIRE_BYTES_H

#include <stdint.h>

/* Read the 16-bit field at @at. */
static inline uint16_t sn_get16(const uint8_t *at)
{
	return (uint16_t)(at[0] << 8 | at[1]);
}

/* Read the 24-bit field at @at. */
static inline uint32_t sn_get24(const uint8_t *at)
{
	return (uint32_t)at[0] << 16 | sn_get16(at + 1);
}

/* Read the 32-bit field at @at. */
static inline uint32_t sn_get32(const uint8_t *at)
{
	return (uint32_t)at[0] << 24 | sn_get24(at + 1);
}

/* Read the 64-bit field at @at. */
static inline uint64_t sn_get64(const uint8_t *at)
{
	return (uint64_t)sn_get32(at) << 32 | sn_get32(at + 4);
}

/* Write the low 16 bits of @value at @at. */
static inline void sn_put16(uint8_t *at, uint32_t value)
{
	at[0] = (uint8_t)(value >> 8);
	at[1] = (uint8_t)value;
}

/* Write the low 24 bits of @value at @at. */
static inline void sn_put24(uint8_t *at, uint32_t value)
{
	at[0] = (uint8_t)(value >> 16);
	sn_put16(at + 1, value);
}

/* Write the 32 bits of @value at @at. */
static inline void sn_put32(uint8_t *at, uint32_t value)
{
	at[0] = (uint8_t)(value >> 24);
	sn_put24(at + 1, value);
}

/* Write the 64 bits of @value at @at. */
static inline void sn_put64(uint8_t *at, uint64_t value)
{
	sn_put32(at, (uint32_t)(value >> 32));
	sn_put32(at + 4, (uint32_t)value);
}

#endif
