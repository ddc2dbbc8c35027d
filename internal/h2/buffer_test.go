package h2

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestABufferIsAQueueOfBytes(t *testing.T) {
	sizes := rapid.OneOf(rapid.IntRange(0, 600), rapid.IntRange(0, 3*frameSize), rapid.SampledFrom(chunkSizes[:]))
	rapid.Check(t, func(t *rapid.T) {
		var from, to Buffer
		var inFrom, inTo, kept []byte
		var next byte
		keeping := rapid.Bool().Draw(t, "keeping")
		if keeping {
			to.Keep()
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				p := make([]byte, sizes.Draw(t, "size"))
				for i := range p {
					p[i], next = next, (next+1)%251
				}
				_, _ = from.Write(p)
				inFrom = append(inFrom, p...)
			},
			"move": func(t *rapid.T) {
				n := min(sizes.Draw(t, "size"), len(inFrom))
				to.Move(&from, n)
				inTo, inFrom = append(inTo, inFrom[:n]...), inFrom[n:]
			},
			"take": func(t *rapid.T) {
				n := sizes.Draw(t, "size")
				want := inTo[:min(n, len(inTo))]
				if got := to.Take(nil, n); !bytes.Equal(got, want) {
					t.Fatalf("took %d bytes that are not the next %d", len(got), len(want))
				}
				kept, inTo = append(kept, want...), inTo[len(want):]
			},
			"rewind": func(t *rapid.T) {
				if to.Rewind() != keeping {
					t.Fatalf("Rewind does not say %v", keeping)
				}
				if keeping {
					inTo, kept = append(kept, inTo...), nil
				}
			},
			"forget": func(*rapid.T) {
				to.Forget()
				keeping = false
			},
			"": func(t *rapid.T) {
				if from.Len() != len(inFrom) || to.Len() != len(inTo) || Buffered() < int64(len(inFrom)+len(inTo)) {
					t.Fatalf("the buffers have %d and %d bytes, and %d are counted", from.Len(), to.Len(), Buffered())
				}
			},
		})
		from.Release()
		to.Release()
		if Buffered() != 0 {
			t.Fatalf("%d bytes are still counted", Buffered())
		}
	})
}

func TestBytesThatComeSinglyShareTheirChunks(t *testing.T) {
	var from, to Buffer
	defer to.Release()
	for range 10_000 {
		_, _ = from.Write([]byte{1})
		to.Move(&from, 1)
	}
	if Buffered() > 11_000 {
		t.Errorf("10,000 bytes take %d", Buffered())
	}
}
