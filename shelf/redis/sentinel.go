package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// sentinelTimeout leaves a probe time to finish when a Sentinel is silent.
const sentinelTimeout = probeTimeout / 2

// newSentinels returns a client for each Sentinel in the address. They connect when first used.
func newSentinels(o *Options) (sentinels []*redis.SentinelClient) {
	if o.client.MasterName == "" {
		return nil
	}
	for _, address := range o.client.Addrs {
		options := o.client.Simple()
		options.Addr, options.DB = address, 0
		options.Username, options.Password = o.client.SentinelUsername, o.client.SentinelPassword
		sentinels = append(sentinels, redis.NewSentinelClient(options))
	}
	return sentinels
}

// confirmMaster returns nil if a Sentinel vouches that the server with runID is the master.
// A master without replicas may be cut off from them, and then the Sentinels on their side promote
// one without its knowledge. All that it has taken since is discarded when the network heals.
func (s *Store) confirmMaster(ctx context.Context, runID string) error {
	ctx, cancel := context.WithTimeout(ctx, sentinelTimeout)
	defer cancel()
	errs := make([]error, len(s.sentinels))
	var asking sync.WaitGroup
	for i, sentinel := range s.sentinels {
		asking.Go(func() { errs[i] = askSentinel(ctx, sentinel, s.options.client.MasterName, runID) })
	}
	asking.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return fmt.Errorf("the master has no replica, and no Sentinel confirms that it is still the master: %w", errs[0])
}

func askSentinel(ctx context.Context, sentinel *redis.SentinelClient, name, runID string) error {
	// Only a Sentinel that reaches the majority is sure to hear of a failover.
	if err := sentinel.CkQuorum(ctx, name).Err(); err != nil {
		return err
	}
	master, err := sentinel.Master(ctx, name).Result()
	switch {
	case err != nil:
		return err
	case master["flags"] != "master":
		return fmt.Errorf("its state is %s", master["flags"])
	case master["runid"] != runID:
		return errors.New("the Sentinel knows another server as the master")
	}
	return nil
}
