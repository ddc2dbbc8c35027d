package edge_test

import (
	"testing"

	"github.com/simdc/deviceflow/sim/edge"
)

func benchmark(b *testing.B, s *edge.Scenario, o edge.Overrides) {
	if err := s.Override(o); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.Run(b.Context(), edge.Options{}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkCity(b *testing.B) {
	benchmark(b, example(b, "city"), edge.Overrides{Devices: []int{1000}, Architectures: []string{"two_tier_with_eo"}, AsPublished: true})
}

func BenchmarkHundredCities(b *testing.B) {
	s := example(b, "city")
	for _, site := range s.Offload.Sites {
		*site.Count *= 100
	}
	s.Offload.Cloud[0].Count = new(100)
	benchmark(b, s, edge.Overrides{Devices: []int{100_000}, Architectures: []string{"two_tier_with_eo"}})
}

func BenchmarkVRGame(b *testing.B) {
	for _, placement := range []string{"edge_ward", "cloud_only"} {
		b.Run(placement, func(b *testing.B) {
			benchmark(b, example(b, "vr-game"), edge.Overrides{Counts: map[string]int{"gateway": 16}, Policies: []string{placement}})
		})
	}
}
