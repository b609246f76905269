// Package tokens estimates how much of a model's context a text takes.
package tokens

// Bytes is the length of one token, as every limit and estimate counts it.
const Bytes = 4

// In returns the tokens in a text of that many bytes. A part of one counts whole.
func In(length int) int { return (length + Bytes - 1) / Bytes }
