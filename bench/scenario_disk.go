//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

func init() { register(scenario{name: "disk", run: measureDisk}) }

// measureDisk gives the ceiling for `ack` with large bodies.
func measureDisk(ctx context.Context, l *lab, _ scenario) error {
	var rates []float64
	for range l.repeats {
		dir, err := l.folder(nil)
		if err != nil {
			return err
		}
		rate, err := appendAndSync(ctx, filepath.Join(dir, "log"), time.Duration(l.seconds)*time.Second)
		discard(dir)
		if err != nil {
			return err
		}
		rates = append(rates, rate)
	}
	l.report.heading("The disk")
	l.report.paragraph("Appending %s at a time to one file, with a sync after each, stores %s a second (%s to %s).",
		megabytes(shelf.MaxBatch), megabytes(median(rates)), megabytes(slices.Min(rates)), megabytes(slices.Max(rates)))
	return nil
}

// appendAndSync returns bytes a second.
func appendAndSync(ctx context.Context, path string, span time.Duration) (float64, error) {
	f, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	batch := make([]byte, shelf.MaxBatch)
	rand.Read(batch)
	began, written := time.Now(), 0
	for err == nil && time.Since(began) < span {
		_, err = f.Write(batch)
		err = errors.Join(err, f.Sync(), ctx.Err())
		written += len(batch)
	}
	return float64(written) / time.Since(began).Seconds(), err
}
