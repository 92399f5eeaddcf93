// Package report turns measurements into the benchmark's table.
package report

import (
	"math"
	"slices"
	"time"
)

// Samples is one measure taken several times.
type Samples []float64

// Add appends a sample.
func (s *Samples) Add(value float64) { *s = append(*s, value) }

// AddDuration appends a time, in milliseconds.
func (s *Samples) AddDuration(d time.Duration) { s.Add(d.Seconds() * 1000) }

// AddRate appends a count of things a second.
func (s *Samples) AddRate(count int, d time.Duration) { s.Add(float64(count) / d.Seconds()) }

// AddSize appends a count of bytes, in MiB.
func (s *Samples) AddSize(bytes int64) { s.Add(float64(bytes) / (1 << 20)) }

// Median is the middle sample, or the mean of the middle two. There must be a sample.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// P99 is the least sample that 99% of them do not exceed. There must be a sample.
func (s Samples) P99() float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(float64(len(s)*99)/100))-1]
}
