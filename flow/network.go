package flow

import (
	"github.com/simdc/deviceflow/internal/distribution"
	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/strategy"
)

// These are the parts of a [Network]. The distributions of a latency are those of a delay, such as [strategy.Uniform].

type (
	// Rate is a link's rate, in bytes a second.
	Rate = profile.Rate
	// RateSpec names one distribution of rates.
	RateSpec = distribution.Spec[Rate]
	// LatencySpec names one distribution of latencies.
	LatencySpec = distribution.Spec[strategy.Duration]
	// Distribution is a compiled RateSpec or LatencySpec.
	Distribution = distribution.Distribution
	// UniformRate is a uniform distribution of rates.
	UniformRate = distribution.Uniform[Rate]
	// NormalRate is a normal distribution of rates.
	NormalRate = distribution.Normal[Rate]
	// LognormalRate is a log-normal distribution of rates.
	LognormalRate = distribution.Lognormal[Rate]
	// ExponentialRate is an exponential distribution of rates.
	ExponentialRate = distribution.Exponential[Rate]
	// ParetoRate is a Pareto distribution of rates.
	ParetoRate = distribution.Pareto[Rate]
)
