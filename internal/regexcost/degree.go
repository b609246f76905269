package regexcost

// Degree returns the power of a text's length by which the work of a pattern can grow.
func Degree(source, options string) int {
	var e estimator
	return e.whole(newParser(source, options).pattern()).degree
}
