package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	storeFormat = "2"
	// earlierFormat needs no conversion, but the builds that wrote it cannot read what this one writes.
	earlierFormat = "1"
	// renewalWait is longer than a running replica goes without renewing its lease.
	renewalWait = time.Second
)

// checkFormat makes sure that this version can use the keys under the prefix, and marks them as having its format.
func (s *Store) checkFormat(ctx context.Context) error {
	settle := func(replaced string) (string, error) {
		return s.run(ctx, storeScript, []string{s.key("format")}, "settle", storeFormat, replaced).Text()
	}
	format, err := settle("")
	if format == earlierFormat {
		var inUse bool
		if inUse, err = s.leasesAreRenewed(ctx); err != nil {
			return err
		}
		if inUse {
			format, err = settle("") // Those replicas may be of this version, and have only just started.
		} else {
			format, err = settle(earlierFormat)
		}
	}
	switch {
	case err != nil || format == storeFormat:
		return err
	case format == earlierFormat:
		return errors.New("replicas of an earlier version are using it, and could not read what this one stores; stop them all first")
	default:
		return fmt.Errorf("it has format %s, and this version reads up to %s", format, storeFormat)
	}
}

// leasesAreRenewed reports whether any replica is running. One that was killed has left a lease too, so this looks twice.
func (s *Store) leasesAreRenewed(ctx context.Context) (bool, error) {
	before, err := s.client.ZRangeWithScores(ctx, s.key("living"), 0, -1).Result()
	if err != nil || len(before) == 0 {
		return false, err
	}
	select {
	case <-time.After(renewalWait):
	case <-ctx.Done():
		return false, ctx.Err()
	}
	after, err := s.client.ZRangeWithScores(ctx, s.key("living"), 0, -1).Result()
	return len(after) > 0 && !slices.Equal(before, after), err
}
