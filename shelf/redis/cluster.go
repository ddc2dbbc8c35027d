package redis

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// eachMaster calls do for every server that holds shelves, concurrently in a Cluster.
func (s *Store) eachMaster(ctx context.Context, do func(context.Context, *redis.Client) error) error {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, do)
	}
	return do(ctx, s.client.(*redis.Client))
}

func (s *Store) masterForKey(ctx context.Context, key string) (*redis.Client, error) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return s.client.(*redis.Client), nil
}

// reloadCluster has a Cluster's client find out, in the background, whether its masters have changed.
func (s *Store) reloadCluster(ctx context.Context) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
}

// hideEmptyShards keeps masters that own no slots from a Cluster's client. After a failover, Redis 7.0
// goes on listing the dead master as such a shard, and the store would count as away until it returned.
func (s *Store) hideEmptyShards() {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		cluster.OnNewNode(func(node *redis.Client) { node.AddHook(shardFilter{}) })
	}
}

type shardFilter struct{}

func (shardFilter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (shardFilter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (shardFilter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if shards, ok := cmd.(*redis.ClusterShardsCmd); ok {
			isEmpty := func(shard redis.ClusterShard) bool { return len(shard.Slots) == 0 }
			shards.SetVal(slices.DeleteFunc(shards.Val(), isEmpty))
		}
		return err
	}
}
