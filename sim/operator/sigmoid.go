package operator

import "math"

// The sigmoid is tabled from -sigmoidReach to sigmoidReach, in steps of 1/sigmoidSteps.
const (
	sigmoidReach = 8
	sigmoidSteps = 32
)

// sigmoidTable has the first terms of the Taylor series about the middle of each step.
var sigmoidTable = func() (table [2 * sigmoidReach * sigmoidSteps][4]float64) {
	for i := range table {
		s := exactSigmoid(sigmoidNode(i))
		slope := s * (1 - s)
		table[i] = [4]float64{s, slope, slope * (1 - 2*s) / 2, slope * (1 - 6*slope) / 6}
	}
	return table
}()

// sigmoidNode returns the logit in the middle of step i.
func sigmoidNode(i int) float64 {
	return (float64(i) - (sigmoidReach*sigmoidSteps - 0.5)) / sigmoidSteps
}

func exactSigmoid(logit float64) float64 { return 1 / (1 + math.Exp(-logit)) }

// Sigmoid turns a logit into a probability, to within 1e-9. Each step of training waits for it,
// and the table is several times as fast as an exponential. With math.Exp, a large round took about 40% longer.
func Sigmoid(logit float64) float64 {
	if !(logit > -sigmoidReach && logit < sigmoidReach-1.0/sigmoidSteps) {
		return exactSigmoid(logit)
	}
	i := int(logit*sigmoidSteps + sigmoidReach*sigmoidSteps)
	c, d := &sigmoidTable[i], logit-sigmoidNode(i)
	return c[0] + c[1]*d + d*d*(c[2]+c[3]*d)
}
