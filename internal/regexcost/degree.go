package regexcost

import "math"

// Growth is how the work of a pattern can grow with a text: Steps times its length to the power Degree.
type Growth struct {
	Steps  float64
	Degree int
}

// GrowthOf returns the worst case of a pattern.
func GrowthOf(source, options string) Growth {
	var e estimator
	cost := e.whole(newParser(source, options).pattern())
	return Growth{Steps: cost.steps / math.Pow(nominalLength, float64(cost.degree)), Degree: cost.degree}
}
